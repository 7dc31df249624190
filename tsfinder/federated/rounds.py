"""The aggregator's loop: draw clients, have them train, average, and stop when validation stops improving."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from tsfinder.config import Federated, Privacy, Settings
from tsfinder.errors import UserError
from tsfinder.federated.aggregation import byte_size, fault_in, mean, personalised, plain_mean, robust_mean
from tsfinder.federated.client import Answer, Clients, Failure, Step, Task, Update
from tsfinder.federated.dataset import Client
from tsfinder.federated.privacy import noisy_mean
from tsfinder.federated.state import Snapshot, State, TrainingProgress
from tsfinder.model.stored import Weights


@dataclass(frozen=True)
class Round:
    state: State
    """After the round."""
    learning_rate: float
    updates: dict[Client, Update]
    left_out: dict[Client, str]


def fresh_start(clients: Clients, members: Sequence[Client], first: Task[Weights], federated: Federated) -> Snapshot:
    """Gets the initial weights from a client. The task `first` gives the same ones on every client."""
    return Snapshot(next(iter(gather(clients, dict.fromkeys(members[:2], first), federated)[0].values())))


def run_rounds(
    clients: Clients, members: Sequence[Client], step: Step, settings: Settings, state: State
) -> Iterator[Round]:
    """Continues from `state`. Each round depends only on it and the seed, so a resumed run ends the same."""
    # Validation losses get no noise, so under differential privacy they must not be used for early stopping.
    federated = settings.federated.model_copy(update={"patience": 0} if settings.privacy.noise else {})
    while not _finished(state.progress, federated):
        number, latest = state.progress.round + 1, state.latest
        rate = federated.learning_rate * federated.learning_rate_decay ** (number - 1)
        tasks = {
            client: step(
                personalised(latest.shared, latest.personal.get(client.name), federated.global_share),
                latest.shared,
                rate,
                zlib.crc32(f"{federated.seed} {number} {client.name}".encode()),
            )
            for client in _drawn(members, federated, number)
        }
        updates, left_out = gather(clients, tasks, federated, lambda update: _fault(update, latest.shared, federated))  # noqa: B023
        state = _advanced(state, updates, len(tasks), federated, settings.privacy)
        yield Round(state, rate, updates, left_out)


def gather(
    clients: Clients,
    tasks: Mapping[Client, Task[Answer]],
    settings: Federated,
    fault: Callable[[Answer], str | None] = lambda _: None,
) -> tuple[dict[Client, Answer], dict[Client, str]]:
    """The good answers in the order of `tasks`, and why the other clients were left out."""
    answers: dict[Client, Answer] = {}
    reasons: dict[Client, str] = {}
    waiting = dict(tasks)
    for _ in range(settings.retries + 1):
        for client, answer in clients.run(waiting).items():
            if isinstance(answer, Failure):
                reasons[client] = answer.reason
                continue
            del waiting[client]  # a refused answer is not retried: it would be the same again
            if reason := fault(answer):
                reasons[client] = reason
            else:
                answers[client] = answer
                reasons.pop(client, None)
        if not waiting:
            break
    if len(answers) < settings.quorum * len(tasks):
        client, reason = next(iter(reasons.items()))
        raise UserError(
            f"Only {len(answers)} of {len(tasks)} clients succeeded, fewer than federated.quorum asks for. "
            f"Client {client.name}: {reason}. Run it again to resume."
        )
    return {client: answers[client] for client in tasks if client in answers}, reasons


def site_weights(snapshot: Snapshot, members: Sequence[Client], global_share: float) -> dict[str, Weights]:
    """For each site, the mean of its clients' personal weights, mixed with `global_share` of the global ones."""
    by_site: dict[str, list[Weights]] = {}
    for client in members:
        if client.name in snapshot.personal:
            by_site.setdefault(client.site, []).append(snapshot.personal[client.name])
    return {site: personalised(snapshot.shared, mean(weights), global_share) for site, weights in by_site.items()}


def scoring_weights(snapshot: Snapshot, members: Sequence[Client], settings: Settings) -> dict[str, Weights]:
    """Few people have evidence, so a site's own weights overfit them. Two more steps of equation 10 reduce that."""
    share = 1 - (1 - settings.federated.global_share) ** 2 if settings.model.profile == "default" else 0
    return site_weights(snapshot, members, share)


def _finished(progress: TrainingProgress, settings: Federated) -> bool:
    return progress.round >= settings.rounds or 0 < settings.patience <= progress.round - progress.best_round


def _drawn(members: Sequence[Client], settings: Federated, number: int) -> list[Client]:
    order = np.random.default_rng([settings.seed, number]).permutation(len(members))
    return [members[index] for index in sorted(order[: settings.clients_per_round])]


def _fault(update: Update, shared: Weights, settings: Federated) -> str | None:
    finite = math.isfinite(update.loss + update.personal.total_loss)
    return fault_in(update.weights, shared, settings.max_update_norm) or (None if finite else "its loss is not finite")


def _combined(updates: list[Update], shared: Weights, drawn: int, settings: Federated, privacy: Privacy) -> Weights:
    weights = [update.weights for update in updates]
    if privacy.clip:
        return noisy_mean(weights, shared, drawn, privacy)
    if settings.aggregate != "mean":
        return robust_mean(weights, settings.aggregate == "median")
    if settings.weighting == "samples":
        return mean(weights, [float(update.samples) for update in updates])
    return plain_mean(weights, shared)


def _advanced(state: State, updates: dict[Client, Update], drawn: int, settings: Federated, privacy: Privacy) -> State:
    latest = Snapshot(
        _combined(list(updates.values()), state.latest.shared, drawn, settings, privacy),
        state.latest.personal | {client.name: update.weights for client, update in updates.items()},
    )
    progress = state.progress.model_copy(deep=True)
    progress.round += 1
    # Each drawn client receives the global weights and its starting weights, and each that succeeds sends an update.
    progress.bytes_exchanged += byte_size(latest.shared) * (2 * drawn + len(updates))
    validated = {client.name: update.personal for client, update in updates.items() if update.personal.sessions}
    newcomers = validated.keys() - progress.losses.keys()
    progress.losses.update({name: counts.summary()["loss"] for name, counts in validated.items()})
    loss = (fmean if settings.aggregate == "mean" else median)(progress.losses.values()) if progress.losses else None
    # The latest round counts as the best when the losses cannot be compared: a new client has joined the mean,
    # or there is nothing to validate on.
    may_stop = settings.patience and progress.round > settings.min_rounds
    if may_stop and not newcomers and loss is not None and progress.best_loss and loss >= progress.best_loss:
        return State(progress, latest, state.best)
    progress.best_round, progress.best_loss = progress.round, loss
    return State(progress, latest, latest)
