"""Training and running the network on one device."""

import logging
import os
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from tsfinder import config
from tsfinder.columns import Bools, Floats, Ints
from tsfinder.model.adam import Adam
from tsfinder.model.augmentation import Augmentation
from tsfinder.model.gpu_learner import GpuLearner
from tsfinder.model.inputs import STEP_VECTORS, Inputs, features_for, step_width
from tsfinder.model.network import Batch, Detector
from tsfinder.model.schedule import Schedule
from tsfinder.model.stored import Weights

log = logging.getLogger(__name__)

_SCORING_BATCH = 8192
_PATH_POINTS = 100


def choose_device(assigned: str | None, gpus: int) -> str:
    """`assigned` is the address that a scheduler gave this task, and `gpus` how many CUDA sees."""
    if not gpus:
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    if assigned and assigned in visible:
        return f"cuda:{visible.index(assigned)}"
    # A container that is given only its own GPU sees it as number 0, whatever its address.
    return f"cuda:{assigned if assigned and assigned.isdigit() and int(assigned) < gpus else 0}"


def device_for(setting: str, assigned: str | None) -> str:
    return "cpu" if gpu_warning(setting, assigned) else _wanted_device(setting, assigned)


def gpu_warning(setting: str, assigned: str | None) -> str | None:
    """Why `device_for` passes over a GPU, if it does."""
    device = _wanted_device(setting, assigned)
    return None if device == "cpu" else _missing_kernels(device)


def _wanted_device(setting: str, assigned: str | None) -> str:
    return choose_device(assigned, torch.cuda.device_count() if setting == "auto" and torch.cuda.is_available() else 0)


@cache
def _missing_kernels(device: str) -> str | None:
    """CUDA calls a card available even if torch was not built for it, so this launches a kernel to find out."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        warning = (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}, so the CPU is "
            "used. Install a build of torch for that card, or set training.device=cpu."
        )
        log.warning(warning)
        return warning
    return None


def initial_weights(settings: config.Model, seed: int) -> Weights:
    torch.manual_seed(seed)
    return _weights_of(Detector(settings))


class Learner:
    """A network and one client's sessions, in packed steps. On a GPU, `GpuLearner` is faster."""

    def __init__(self, settings: config.Model, inputs: Inputs, device: str, forging: bool = False) -> None:
        """With `forging`, training changes referrers at random, to cover kinds of visitor that no label covers.

        It cannot be used with the `paper` profile.
        """
        self._network = Detector(settings).to(device)
        self._inputs, self._device = inputs, device
        features = features_for(settings)
        self._features = torch.as_tensor(inputs.features[:, : len(features)], device=device)
        self._gaps = torch.as_tensor(inputs.gaps[:, None], device=device)
        self._steps = torch.as_tensor(inputs.steps, device=device)
        self._step_vectors = torch.tensor(STEP_VECTORS[:, : step_width(settings.profile) - 1], device=device)
        self._augmentation, self._forging = Augmentation(settings, device), forging

    @property
    def weights(self) -> Weights:
        return _weights_of(self._network)

    def load(self, weights: Weights) -> None:
        state = self._network.state_dict() | {name: torch.tensor(value) for name, value in weights.items()}
        self._network.load_state_dict(state)

    def fit(self, epochs: Sequence[Ints], is_crawler: Bools, batch_size: int, learning_rate: float, seed: int) -> float:
        """Trains with a new Adam optimiser, and returns the mean loss. Each of `epochs` lists two or more rows."""
        torch.manual_seed(seed)
        schedule = Schedule.of(epochs, batch_size, seed)
        labels = torch.tensor(is_crawler, dtype=torch.long, device=self._device)
        optimizer = Adam(self._network.parameters(), learning_rate)
        total = torch.zeros((), device=self._device)
        self._network.train()
        for batches in schedule.epochs:
            for _, chosen, batch in self._batches(batches, augment=True):
                loss = nn.functional.cross_entropy(self._network(batch), labels[chosen])
                optimizer.descend(loss)
                total += loss.detach() * len(chosen)
        [(_, _, batch)] = self._batches([schedule.norm_rows], augment=True)
        self._network.measure_norms(batch)
        return total.item() / sum(map(len, epochs))

    @torch.no_grad()
    def log_odds(self, rows: Ints) -> Floats:
        """The log-odds that each of `rows` is a crawler."""
        self._network.eval()
        odds = np.zeros(len(self._inputs.lengths))
        groups = [rows[start : start + _SCORING_BATCH] for start in range(0, len(rows), _SCORING_BATCH)]
        for ordered, _, batch in self._batches(groups, augment=False):
            logits = self._network(batch)
            odds[ordered] = (logits[:, 1] - logits[:, 0]).cpu().numpy()
        return odds[rows]

    def attributions(self, row: int, others: Ints) -> Floats:
        """How far each input of the head moves a row's log-odds from the mean of the `others`: integrated gradients."""
        self._network.eval()
        with torch.no_grad():
            halves = [self._network.halves(b) for _, _, b in self._batches([np.array([row]), others], augment=False)]
        explained, baselines = (torch.cat(each, dim=1) for each in halves)
        way = torch.linspace(0.5 / _PATH_POINTS, 1 - 0.5 / _PATH_POINTS, _PATH_POINTS, device=self._device)
        points = (baselines + way[:, None, None] * (explained - baselines)).requires_grad_()
        logits = self._network.logits(*points.flatten(0, 1).split([half.shape[1] for half in halves[0]], dim=1))
        [slopes] = torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), points)
        return (slopes.mean(0) * (explained - baselines)).mean(0).cpu().numpy()

    def _batches(self, groups: list[Ints], augment: bool) -> Iterator[tuple[Ints, torch.Tensor, Batch]]:
        """For each group: its rows in batch order, the same rows as a tensor on the device, and its batch."""
        for group in groups:
            ordered, *indices, batch_sizes = self._layout(group)
            chosen, step, session = (torch.as_tensor(each, device=self._device) for each in (ordered, *indices))
            features, traits = self._features[chosen], self._steps[step]
            if augment:
                features, traits = self._augmentation(features, traits, session, self._forging)
            steps = torch.cat([self._gaps[step], self._step_vectors[traits]], dim=1)
            yield (
                ordered,
                chosen,
                Batch(features, PackedSequence(steps, torch.tensor(batch_sizes)), session),
            )

    def _layout(self, rows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The rows longest first; each packed step's index and session; and how many sessions reach each step."""
        ordered = rows[np.argsort(-self._inputs.lengths[rows], kind="stable")]
        alive = np.cumsum(np.bincount(self._inputs.lengths[ordered])[:0:-1])[::-1].copy()
        time = np.repeat(np.arange(len(alive)), alive)
        session = np.arange(len(time)) - (np.cumsum(alive) - alive)[time]
        return ordered, self._inputs.starts[ordered][session] + time, session, alive


def learner_for(settings: config.Model, inputs: Inputs, device: str, forging: bool = False) -> Learner | GpuLearner:
    return (Learner if device == "cpu" else GpuLearner)(settings, inputs, device, forging)


def scores(settings: config.Model, weights: Weights, inputs: Inputs, device: str = "cpu") -> Floats:
    """From 0, human, to 1, crawler."""
    learner = learner_for(settings, inputs, device)
    learner.load(weights)
    return np.exp(-np.logaddexp(0, -learner.log_odds(np.arange(len(inputs.lengths)))))


def _weights_of(network: nn.Module) -> Weights:
    state = network.state_dict()
    return {name: value.cpu().numpy().copy() for name, value in state.items() if value.is_floating_point()}
