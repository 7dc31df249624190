"""The enrolled sites as federated clients. The rounds are the same code as on Spark."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

from flwr.app import ConfigRecord, Message, MessageType, RecordDict

from tsfinder import config
from tsfinder.errors import UserError
from tsfinder.federated.client import Failure, Update
from tsfinder.federated.dataset import Client
from tsfinder.federated.remote import messages
from tsfinder.federated.remote.link import Link
from tsfinder.federated.remote.messages import Form, Hello, Packed, Plan, pack
from tsfinder.federated.remote.secure import DROPPED_OUT, SecureSum, SecureSumError
from tsfinder.model.stored import Weights

log = logging.getLogger(__name__)


class Sites:
    def __init__(self, link: Link, plan: Plan, feature_hash: str, settings: config.Federation) -> None:
        self._link, self._plan, self._feature_hash, self._settings = link, plan, feature_hash, settings
        self._greeted: dict[str, tuple[int, int]] = {}
        self._hellos: dict[str, Hello] = {}
        self._warned_of: set[str] = set()
        self.refused: set[str] = set()
        self.round = 1
        """The number of the round that `run` runs next."""

    @property
    def trainers(self) -> set[str]:
        """The sites that are connected, and can train."""
        return {name for name in self._present() if self._hellos[name].can_train}

    @property
    def sitting_out(self) -> set[str]:
        return self.refused | {name for name, hello in self._hellos.items() if not hello.can_train}

    def wait_until(self, enough: Callable[[], bool]) -> None:
        """Greets sites as they connect, until there are `enough()` or `federation.wait_seconds` have passed."""
        deadline = time.monotonic() + self._settings.wait_seconds
        self._greet()
        while not enough() and time.monotonic() < deadline:
            time.sleep(0.2)
            self._greet()

    def run(self, tasks: Mapping[Client, Any]) -> dict[Client, Any]:
        """The tasks are the detector's steps. Only their global weights are sent: a site mixes in its own."""
        if not tasks:
            raise UserError("No site that can train is enrolled any more. Enrol one, and run it again to resume.")
        self._greet()
        present, by_name = self.trainers, {client.name: client for client in tasks}
        requests = {
            client.name: pack(
                messages.Train(plan=self._plan, round=self.round, learning_rate=task.learning_rate, seed=task.seed),
                task.shared,
            )
            for client, task in tasks.items()
            if client.name in present
        }
        secure = self._plan.privacy.secure_aggregation
        answers = self._summed(requests, next(iter(tasks.values())).shared) if secure else self._updates(requests)
        answers |= {name: Failure("it was revoked") for name in by_name if not self._link.knows(name)}
        return {client: answers.get(name, Failure("it is not connected")) for name, client in by_name.items()}

    def finish(self, number: int, shared: Weights) -> list[str]:
        """Sends every site the model. Returns those that took it."""
        self._greet()
        replies = self._ask(
            dict.fromkeys(self._present(), pack(messages.Finish(plan=self._plan, round=number), shared))
        )
        return sorted(name for name, (form, _) in replies.items() if isinstance(form, messages.Done))

    def dismiss(self) -> None:
        """Tells the sites that the hub has given up, so that they stop waiting."""
        self._ask(dict.fromkeys(self._present(), pack(messages.Stop())))

    def _present(self) -> dict[str, int]:
        return {
            name: node
            for name, node in self._link.online().items()
            if name in self._hellos and name not in self.refused
        }

    def _greet(self) -> None:
        arrivals = {name: (node, self._link.arrivals[node]) for name, node in self._link.online().items()}
        new = [name for name, arrival in arrivals.items() if self._greeted.get(name) != arrival]
        for name in new:
            self._hellos.pop(name, None)
        for name, (form, _) in self._ask(dict.fromkeys(new, pack(messages.Greet()))).items():
            self._greeted[name] = arrivals[name]
            if reason := self._objection(form):
                log.warning("Refused %s: %s.", name, reason)
                self.refused.add(name)
                self._ask({name: pack(messages.Refuse(reason=reason))})
            else:
                self._hellos[name] = cast(Hello, form)
                self.refused.discard(name)
                log.info(
                    "%s has joined%s", name, "" if self._hellos[name].can_train else ", with too few labels to train"
                )

    def _objection(self, hello: Form) -> str | None:
        if not isinstance(hello, Hello) or hello.protocol != messages.PROTOCOL:
            return "it speaks another version of the protocol. Use the same TS-Finder on both sides"
        if (hello.feature_hash, hello.profile) != (self._feature_hash, self._plan.model.profile):
            return (
                "its features are of another version than the hub's. Use the same TS-Finder, model.profile and "
                "sessions settings on both sides, and run `tsfinder features` again"
            )
        if hello.needs_secure_aggregation and not self._plan.privacy.secure_aggregation:
            return "it insists on privacy.secure_aggregation, which the hub has not set"
        if (
            self._plan.privacy.secure_aggregation
            and hello.can_train
            and not (hello.strong_masks or self._settings.allow_weak_masks)
        ):
            return "it has only weak masks, which the hub's federation.allow_weak_masks forbids. Upgrade its TS-Finder"
        return None

    def _ask(self, requests: Mapping[str, Packed]) -> dict[str, tuple[Form, Weights]]:
        online = self._link.online()
        names = {online[name]: name for name in requests if name in online}
        sent = [
            Message(RecordDict({messages.RECORD: ConfigRecord(dict(requests[name]))}), node, MessageType.QUERY)
            for node, name in names.items()
        ]
        replies = {}
        for reply in self._link.send_and_receive(sent, timeout=self._settings.timeout_seconds):
            try:
                answer = messages.unpack(cast(Packed, reply.content.config_records.get(messages.RECORD, {})))
            except ValueError:
                answer = messages.Failed(error="a malformed or non-finite reply"), {}
            replies[names[reply.metadata.src_node_id]] = answer
        return replies

    def _updates(self, requests: Mapping[str, Packed]) -> dict[str, Update | Failure]:
        answers: dict[str, Update | Failure] = dict.fromkeys(requests, Failure(DROPPED_OUT))
        for name, (form, arrays) in self._ask(requests).items():
            try:
                if not isinstance(form, messages.Trained):
                    raise ValueError(
                        f"it failed with {form.error if isinstance(form, messages.Failed) else 'a wrong reply'}"
                    )
                answers[name] = messages.unpack_update(form, arrays)
            except ValueError as error:
                answers[name] = Failure(str(error))
        return answers

    def _summed(self, requests: Mapping[str, Packed], shared: Weights) -> dict[str, Update | Failure]:
        nodes = {name: node for name, node in self._present().items() if name in requests}
        if len(nodes) < 2:
            here = f"only {next(iter(nodes))} is" if nodes else "none is"
            raise UserError(
                f"Secure aggregation needs two sites that can train, and {here} here. A sum of one hides nothing."
            )
        weak = [name for name in nodes if not self._hellos[name].strong_masks]
        if set(weak) - self._warned_of:
            log.warning(
                "Secure aggregation uses weak masks, which a hub could break, until these sites upgrade TS-Finder: %s. "
                "To refuse such sites, set federation.allow_weak_masks = false.",
                ", ".join(sorted(weak)),
            )
            self._warned_of.update(weak)
        by_node, length = {node: requests[name] for name, node in nodes.items()}, messages.summand_length(shared)
        secure_sum = SecureSum(self._link, by_node, length, not weak, self._settings.timeout_seconds)
        try:
            update = messages.from_mean(secure_sum.mean(), shared)
        except SecureSumError as error:
            left_out = secure_sum.left_out
            causes = "".join(f" Site {name}: {left_out[node]}." for name, node in nodes.items() if node in left_out)
            raise UserError(
                f"Secure aggregation failed in round {self.round}: {error}.{causes} Run it again to resume."
            ) from None
        return {
            name: Failure(secure_sum.left_out[node]) if node in secure_sum.left_out else update
            for name, node in nodes.items()
        }
