"""The tasks that a client runs on its windows. The Elman network trains by the same rounds as the detector."""

from dataclasses import dataclass

from tsfinder import config
from tsfinder.columns import Ints
from tsfinder.federated.client import Update
from tsfinder.federated.dataset import Split
from tsfinder.model.metrics import ScoreCounts
from tsfinder.model.stored import Weights
from tsfinder.prefetch.baselines import baseline_scores
from tsfinder.prefetch.elman import probabilities
from tsfinder.prefetch.outcomes import Outcome, pairs
from tsfinder.prefetch.samples import Samples


@dataclass(frozen=True)
class Count:
    def run(self, data: Samples, split: Split, gpu: str | None) -> tuple[int, int, Ints]:
        """Training windows, test windows, and all transitions from a window's last type to its target."""
        known = int(data.known(split).sum())
        return known, len(data.targets) - known, pairs(data.windows[:, -1], data.targets)


@dataclass(frozen=True)
class Initialise:
    hidden_size: int
    seed: int

    def run(self, data: Samples, split: Split, gpu: str | None) -> Weights:
        from tsfinder.prefetch.training import initial_weights

        return initial_weights(self.hidden_size, self.seed)


@dataclass(frozen=True)
class Train:
    prefetch: config.Prefetch
    device: str
    start: Weights
    shared: Weights
    learning_rate: float
    seed: int

    def run(self, data: Samples, split: Split, gpu: str | None) -> Update:
        from tsfinder.model.fitting import device_for
        from tsfinder.prefetch.training import fit

        device, known = device_for(self.device, gpu), data.known(split)
        weights, loss = fit(self.start, data, known, self.prefetch.local_steps, self.learning_rate, self.seed, device)
        return Update(weights, int(known.sum()), loss, ScoreCounts(), ScoreCounts(), gpu, device)


@dataclass(frozen=True)
class Compare:
    """Tests the predictors on the latest windows. The baselines train on this client's earlier windows alone."""

    weights: Weights
    baselines: bool
    seed: int

    def run(self, data: Samples, split: Split, gpu: str | None) -> dict[str, Outcome]:
        known = data.known(split)
        windows, targets = data.windows[~known], data.targets[~known]
        if not len(targets):
            return {}
        scores = {"elman": probabilities(self.weights, data.windows, data.opens)[~known]}
        if self.baselines:
            scores.update(baseline_scores(data.windows[known], data.targets[known], windows, self.seed))
        return {name: Outcome.of(predicted, windows, targets) for name, predicted in scores.items()}
