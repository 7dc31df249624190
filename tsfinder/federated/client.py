"""What a client does beside its data. Only weights and aggregate counts come back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeVar

from tsfinder import config
from tsfinder.federated.dataset import Client, Dataset, Split
from tsfinder.model.metrics import ScoreCounts
from tsfinder.model.stored import Weights

Result = TypeVar("Result", covariant=True)
Answer = TypeVar("Answer")


class Task(Protocol[Result]):
    def run(self, data: Dataset, split: Split, gpu: str | None) -> Result:
        """`gpu` is the address that a scheduler assigned, if one did."""
        ...


@dataclass(frozen=True)
class Failure:
    reason: str


class Clients(Protocol):
    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        """Has each client do its task."""
        ...


@dataclass(frozen=True)
class Update:
    weights: Weights
    samples: int
    loss: float
    personal: ScoreCounts
    """The new weights, on the client's validation sessions."""
    shared: ScoreCounts
    """The global weights that the round began with, on the same."""
    gpu: str | None
    device: str


@dataclass(frozen=True)
class Train:
    network: config.Model
    training: config.Training
    federated: config.Federated
    start: Weights
    shared: Weights
    learning_rate: float
    seed: int

    def run(self, data: Dataset, split: Split, gpu: str | None) -> Update:
        from tsfinder.model.fitting import Learner, device_for

        device = device_for(self.training.device, gpu)
        learner = Learner(self.network, data.inputs, device)
        held_out = data.between(split.train_until, split.validate_until)
        rows = data.balanced(data.between(None, split.train_until), self.training.balance, self.seed)

        def validate() -> ScoreCounts:
            return ScoreCounts.of(learner.log_odds(held_out), data.is_crawler[held_out])

        learner.load(self.shared)
        shared = validate()
        learner.load(self.start)
        epochs, batch_size = self.federated.local_epochs, self.federated.batch_size
        loss = learner.fit(rows, data.is_crawler, epochs, batch_size, self.learning_rate, self.seed)
        return Update(learner.weights, len(rows), loss, validate(), shared, gpu, device)


@dataclass(frozen=True)
class Assess:
    """Scores the client's sessions that start after a time."""

    network: config.Model
    weights: Weights
    after: datetime
    device: str

    def run(self, data: Dataset, split: Split, gpu: str | None) -> ScoreCounts:
        from tsfinder.model.fitting import Learner, device_for

        learner = Learner(self.network, data.inputs, device_for(self.device, gpu))
        learner.load(self.weights)
        rows = data.between(self.after, None)
        return ScoreCounts.of(learner.log_odds(rows), data.is_crawler[rows])
