"""The hub's end of Flower: its Fleet API over TLS, and a grid that reaches the sites through it.

Flower's own SuperLink also serves its Control API on that port, without a login, and that API sends code to the
sites. So only the Fleet API is served here, from this process.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from fastapi import Response
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid.inmemory_grid import InMemoryGrid
from flwr.superlink.main import create_app

from tsfinder.errors import UserError
from tsfinder.federated.remote.keys import HubKeys

_POLL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 30


class Link(InMemoryGrid):
    def __init__(self, factory: Any, keys: HubKeys) -> None:
        super().__init__(factory)
        self._keys, self._lock = keys, threading.Lock()
        self._nodes: dict[tuple[str, bytes], int] = {}
        self.arrivals = Counter[int]()
        """How often each node has connected."""
        self._overdue: set[int] = set()
        """Nodes that missed a deadline, and have not asked for work since. No round waits for them."""
        self.bytes_exchanged = 0
        run_id = self.state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self.set_run(self.state.get_run_info(run_ids=[run_id])[0])
        self._task = cast(int, self.run.primary_task_id)
        self.state.claim_task(self._task)
        self.state.activate_task(self._task)
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run_id, self._task, SUPERLINK_NODE_ID
        self._activate, self.state.activate_node = self.state.activate_node, self._arrive  # type: ignore[method-assign]
        self._hand_out, self.state.get_message_ins = self.state.get_message_ins, self._poll  # type: ignore[method-assign]
        self.keep_up()

    def online(self) -> dict[str, int]:
        """The node of each site that is connected."""
        with self._lock:
            nodes = set(self.get_node_ids()) - self._overdue
            return {name: node for (name, _), node in self._nodes.items() if node in nodes}

    def knows(self, name: str) -> bool:
        return name in self._keys.enrolled()

    def keep_up(self) -> None:
        """Keeps Flower's run alive, and its nodes the same as the enrolled sites."""
        self.state.acknowledge_task_heartbeat(self._task)
        enrolled = set(self._keys.enrolled().items())
        with self._lock:
            for name, key in self._nodes.keys() - enrolled:
                self.state.delete_node(NOOP_FLWR_AID, self._nodes.pop((name, key)))
                del cast(Any, self.state).node_public_key_to_node_id[key]  # else it could not be enrolled again
            for name, key in enrolled - self._nodes.keys():
                self._nodes[name, key] = self.state.create_node(
                    NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, _HEARTBEAT_SECONDS
                )

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        """It stops waiting for a site that goes away, or that comes back and so has lost its message."""
        waiting = {self._push(message): message.metadata.dst_node_id for message in messages}
        sent, arrivals, deadline = set(waiting), self.arrivals.copy(), time.monotonic() + (timeout or float("inf"))
        announced: dict[str, str] = {}
        replies: list[Message] = []
        while waiting and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            online = set(self.get_node_ids())
            for reply in self.state.get_message_res(waiting.keys() - announced.keys(), self.run.run_id):
                if reply.has_error():
                    del waiting[reply.metadata.reply_to_message_id]
                else:
                    announced[reply.metadata.reply_to_message_id] = reply.metadata.message_id
            for key, node in list(waiting.items()):
                whole = self._whole(announced[key], node) if key in announced else None
                replies += [whole] if whole else []
                if whole or node not in online or self.arrivals[node] != arrivals[node]:
                    del waiting[key]
        self._overdue.update(waiting.values())
        self.state.delete_messages(sent)
        for key in (*sent, *announced.values()):
            self.state.object_store.delete(key)
        return replies

    def _arrive(self, node_id: int, heartbeat_interval: float) -> bool:
        """Flower would turn a site away after a crash, until it had missed its heartbeats."""
        self.state.deactivate_node(node_id)
        self.arrivals[node_id] += 1
        return self._activate(node_id, heartbeat_interval)

    def _poll(self, node_id: int, *arguments: Any, **options: Any) -> list[Message]:
        self._overdue.discard(node_id)
        return self._hand_out(node_id, *arguments, **options)

    def _push(self, message: Message) -> str:
        store, key = self.state.object_store, message.object_id
        message.metadata.__dict__["_message_id"] = key
        store.preregister(self.run.run_id, get_object_tree(message))
        for object_id, part in get_all_nested_objects(message).items():
            store.put(object_id, content := part.deflate())
            self.bytes_exchanged += len(content)
        self.state.store_message_ins(remove_content_from_message(message))
        return key

    def _whole(self, key: str, node: int) -> Message | None:
        """A reply is announced first, and its parts follow. One that is malformed counts as none."""
        store = self.state.object_store
        try:
            parts = {
                part.object_id: store.get(part.object_id) or b""
                for part in iterate_object_tree(store.get_object_tree(key))
            }
            reply = inflate_object_from_contents(key, dict(parts)) if all(parts.values()) else None
        except Exception:
            return None
        if not isinstance(reply, Message) or reply.metadata.src_node_id != node or not reply.has_content():
            return None
        self.bytes_exchanged += sum(map(len, parts.values()))
        return reply


@contextmanager
def serving(keys: HubKeys, host: str, port: int) -> Iterator[Link]:
    app = create_app()
    app.state.enable_supernode_auth = True
    link, stopping = Link(app.state.linkstate_factory, keys), threading.Event()

    async def fleet_only(scope: Any, receive: Any, send: Any) -> None:
        await (app if scope["path"].startswith("/v1/fleet/") else Response(status_code=404))(scope, receive, send)

    def keep_up() -> None:
        while not stopping.wait(0.5):
            link.keep_up()

    config = uvicorn.Config(
        fleet_only,
        ssl_certfile=keys.certificate,
        ssl_keyfile=keys.key,
        lifespan="off",
        ws="none",
        log_level="critical",
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise UserError(f"Cannot use {keys.certificate} with {keys.key}: {error}.") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(f"Cannot listen on {host} port {port}: {reason}. Check --host and --port.") from None
    server = uvicorn.Server(config)
    threads = [
        threading.Thread(target=server.run, args=([listener],), daemon=True),
        threading.Thread(target=keep_up, daemon=True),
    ]
    for thread in threads:
        thread.start()
    try:
        yield link
    finally:
        server.should_exit = True
        stopping.set()
        threads[0].join(5)
