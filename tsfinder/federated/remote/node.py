"""A site's end of Flower: it connects outwards, takes messages and sends replies. It listens on no port."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2, node_pb2
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from tsfinder.errors import UserError

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 10
"""The hub gives a site up after twice as long."""

_POLL_SECONDS = 0.25

Answer = Callable[[Message], tuple[Message, bool]]
"""The reply to a message, and whether it is the last."""


def take_part(
    address: str, certificate: Path, key: ec.EllipticCurvePrivateKey, answer: Answer, wait_seconds: float
) -> None:
    """Until the last reply is sent. It connects again whenever the hub has been away for less than `wait_seconds`."""
    interceptors = [NodeAuthHttpInterceptor(key, key.public_key())]
    client = FleetHttpClient.from_server_address(address, False, certificate.read_bytes(), interceptors)
    deadline, warned = time.monotonic() + wait_seconds, False
    with client:
        while True:
            try:
                with _connected(client, key) as node:
                    log.info("Connected to %s", address)
                    try:
                        return _serve(client, node, answer)
                    finally:
                        deadline, warned = time.monotonic() + wait_seconds, False
            except httpx.HTTPError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    reason = str(error).rpartition("failed: ")[2].partition(" (_ssl")[0].rstrip(".")
                    raise UserError(
                        f"{address} is not the hub of {certificate}, or not by that name: {reason}. "
                        "Use the hub's own hub.crt, and a name that it gave `federation init`."
                    ) from None
                if time.monotonic() > deadline:
                    raise UserError(
                        f"The hub at {address} has not answered for {wait_seconds:g} seconds: {error}. "
                        "Check the address, and that it runs with a --host that this site can reach."
                    ) from None
                if not warned:
                    log.info("Waiting for the hub at %s", address)
                warned = True
                time.sleep(1)


@contextmanager
def _connected(client: FleetHttpClient, key: ec.EllipticCurvePrivateKey) -> Iterator[node_pb2.Node]:
    request = fleet_pb2.ActivateNodeRequest(
        public_key=public_key_to_bytes(key.public_key()), heartbeat_interval=_HEARTBEAT_SECONDS
    )
    try:
        node, stopping = node_pb2.Node(node_id=client.ActivateNode(request).node_id), threading.Event()
    except httpx.HTTPStatusError as error:
        if error.response.status_code == httpx.codes.UNAUTHORIZED:
            raise UserError("The hub refused this site's signature. Check that both clocks are right.") from None
        if not error.response.is_client_error:
            raise
        raise UserError("The hub refused this site's key: it is not enrolled there, or it was revoked.") from None

    def beat() -> None:
        while not stopping.wait(_HEARTBEAT_SECONDS / 3):
            with suppress(httpx.HTTPError, RuntimeError):
                client.SendNodeHeartbeat(
                    heartbeat_pb2.SendNodeHeartbeatRequest(node=node, heartbeat_interval=_HEARTBEAT_SECONDS)
                )

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield node
    except BaseException:
        # Not after the last reply: Flower drops the replies of a node that has left.
        with suppress(httpx.HTTPError):
            client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))
        raise
    finally:
        stopping.set()


def _serve(client: FleetHttpClient, node: node_pb2.Node, answer: Answer) -> None:
    while True:
        if not (message := _pull(client, node)):
            time.sleep(_POLL_SECONDS)
            continue
        reply, last = answer(message)
        try:
            _push(client, node, reply)
        except httpx.HTTPError:
            if not last:
                raise
        if last:
            return


def _pull(client: FleetHttpClient, node: node_pb2.Node) -> Message | None:
    pulled = client.PullMessages(fleet_pb2.PullMessagesRequest(node=node))
    if not pulled.messages_list:
        return None
    run_id, tree, parts = pulled.messages_list[0].metadata.run_id, pulled.message_object_trees[0], {}
    for part in iterate_object_tree(tree):
        request = message_pb2.PullObjectRequest(node=node, run_id=run_id, object_id=part.object_id)
        parts[part.object_id] = client.PullObject(request).object_content
    if not all(parts.values()):  # the hub has stopped waiting for this one
        return None
    message = cast(Message, inflate_object_from_contents(tree.object_id, parts))
    message.metadata.__dict__["_message_id"] = tree.object_id
    return message


def _push(client: FleetHttpClient, node: node_pb2.Node, reply: Message) -> None:
    reply.metadata.__dict__["_message_id"] = reply.object_id
    outline = message_to_proto(remove_content_from_message(reply))
    pushed = client.PushMessages(
        fleet_pb2.PushMessagesRequest(node=node, messages_list=[outline], message_object_trees=[get_object_tree(reply)])
    )
    for object_id, part in get_all_nested_objects(reply).items():
        if object_id in pushed.objects_to_push:
            where = {"run_id": reply.metadata.run_id, "session_id": pushed.session_id, "object_id": object_id}
            client.PushObject(message_pb2.PushObjectRequest(node=node, object_content=part.deflate(), **where))  # type: ignore[arg-type]
