"""Training and running the network on a GPU. Shapes are named as in network.py.

The network is so small that launching a kernel takes longer than running it. So sessions are padded to fixed shapes,
for which a whole step can be replayed as one CUDA graph.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tsfinder import config
from tsfinder.columns import Bools, Floats, Ints
from tsfinder.feature_set import MAX_STEPS
from tsfinder.model.adam import Adam
from tsfinder.model.augmentation import Augmentation
from tsfinder.model.cuda_graphs import Graphed
from tsfinder.model.inputs import STEP_VECTORS, Inputs, features_for, step_width
from tsfinder.model.network import Detector, PaddedBatch
from tsfinder.model.schedule import Schedule
from tsfinder.model.stored import Weights

_SCORING_BATCHES = {16: 4096, MAX_STEPS: 512}
"""The sessions in a batch, by the steps that they are padded to. Most sessions are short."""

_PADDED_AT_ONCE = 4096
"""Sessions are padded and augmented for several steps at once, which saves launches. This bounds the memory."""


class _Sessions(NamedTuple):
    features_BF: Tensor
    gaps_TB: Tensor
    traits_TB: Tensor
    lengths_B: Tensor

    def split(self, sizes: list[int]) -> list["_Sessions"]:
        parts = (tensor.split(sizes, dim) for tensor, dim in zip(self, (0, 1, 1, 0), strict=True))
        return [_Sessions(*tensors) for tensors in zip(*parts, strict=True)]


class _GraphedNetwork:
    """A network, its optimiser and their graphs. It holds nothing of a client that the next does not overwrite."""

    def __init__(self, settings: config.Model, device: str) -> None:
        self._network = Detector(settings).to(device)
        self._step_vectors = torch.tensor(STEP_VECTORS[:, : step_width(settings.profile) - 1], device=device)
        self._rate = torch.zeros((), device=device)
        self._optimizer = Adam(self._network.parameters(), self._rate)
        state = {name: value for name, value in self._network.state_dict().items() if value.is_floating_point()}
        self._tensors = [value.view(-1) for value in state.values()]
        self.shapes = {name: value.shape for name, value in state.items()}
        self.augmentation = Augmentation(settings, device)
        self.step, self.log_odds = Graphed(self._step), Graphed(self._log_odds)

    def flat_weights(self) -> Tensor:
        return torch.cat(self._tensors)

    def load(self, flat_weights: Tensor) -> None:
        torch.split_with_sizes_copy(flat_weights, [shape.numel() for shape in self.shapes.values()], out=self._tensors)

    def measure_norms(self, sessions: _Sessions) -> None:
        self._network.measure_norms(self._batch(*sessions))

    def reset_optimizer(self, learning_rate: float) -> None:
        self._optimizer.reset()
        self._rate.fill_(learning_rate)

    def _step(self, labels_B: Tensor, *sessions: Tensor) -> Tensor:
        """Returns the sum of the sessions' losses."""
        loss = nn.functional.cross_entropy(self._network.train()(self._batch(*sessions)), labels_B)
        self._optimizer.descend(loss)
        return loss.detach() * len(labels_B)

    @torch.no_grad()
    def _log_odds(self, *sessions: Tensor) -> Tensor:
        logits = self._network.eval()(self._batch(*sessions))
        return logits[:, 1] - logits[:, 0]

    def _batch(self, features_BF: Tensor, gaps_TB: Tensor, traits_TB: Tensor, lengths_B: Tensor) -> PaddedBatch:
        steps_TBI = torch.cat([gaps_TB[..., None], self._step_vectors[traits_TB]], dim=2)
        return PaddedBatch(features_BF, steps_TBI, lengths_B)


@lru_cache(maxsize=1)
def _graphed_network(settings: config.Model, device: str) -> _GraphedNetwork:
    """Recording takes longer than a client's round, so all the tasks of a process share the graphs."""
    return _GraphedNetwork(settings, device)


class GpuLearner:
    """Takes the same steps as `Learner`. Those of one process must not be used from two threads at once."""

    def __init__(self, settings: config.Model, inputs: Inputs, device: str, forging: bool = False) -> None:
        self._network = _graphed_network(settings, device)
        self._inputs, self._device, self._forging = inputs, device, forging
        self._features = self._sent(inputs.features)[:, : len(features_for(settings))]
        self._gaps, self._steps = self._sent(inputs.gaps), self._sent(inputs.steps)
        self._starts, self._lengths = self._sent(inputs.starts), self._sent(inputs.lengths)

    @property
    def weights(self) -> Weights:
        shapes = self._network.shapes
        parts = np.split(self._weights.cpu().numpy(), np.cumsum([shape.numel() for shape in shapes.values()])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}

    def load(self, weights: Weights) -> None:
        flat = np.concatenate([weights[name].ravel() for name in self._network.shapes], dtype=np.float32)
        self._weights = self._sent(flat)

    def fit(self, epochs: Sequence[Ints], is_crawler: Bools, batch_size: int, learning_rate: float, seed: int) -> float:
        torch.manual_seed(seed)
        schedule = Schedule.of(epochs, batch_size, seed)
        batches = [batch for epoch in schedule.epochs for batch in epoch]
        count = max(_PADDED_AT_ONCE // batch_size, 1)
        groups = [batches[start : start + count] for start in range(0, len(batches), count)]
        # A copy to the device waits for it, so all copies come before the first step.
        group_rows = [self._sent(np.concatenate(group)) for group in groups]
        labels, norm_rows = self._sent(is_crawler).long(), self._sent(schedule.norm_rows)
        self._network.reset_optimizer(learning_rate)
        self._network.load(self._weights)
        losses = []
        for group, rows in zip(groups, group_rows, strict=True):
            sizes = [len(batch) for batch in group]
            for labels_B, sessions in zip(labels[rows].split(sizes), self._augmented(rows).split(sizes), strict=True):
                losses.append(self._network.step(labels_B, *sessions))
        self._network.measure_norms(self._augmented(norm_rows))
        self._weights = self._network.flat_weights()
        return torch.stack(losses).sum().item() / sum(map(len, epochs))

    def log_odds(self, rows: Ints) -> Floats:
        self._network.load(self._weights)
        shape_number = np.searchsorted(list(_SCORING_BATCHES), self._inputs.lengths[rows])
        all_rows, odds = self._sent(rows), torch.zeros(len(rows), device=self._device)
        batches = []
        for number, (times, size) in enumerate(_SCORING_BATCHES.items()):
            places = np.flatnonzero(shape_number == number)
            filled = np.resize(places, (-(-len(places) // size), size))  # repeats fill the last batch
            batches += [(times, batch) for batch in self._sent(filled)]
        for times, batch in batches:
            odds[batch] = self._network.log_odds(*self._padded(all_rows[batch], times))
        return odds.cpu().numpy().astype(np.float64)

    def _padded(self, rows: Tensor, times: int) -> _Sessions:
        """The padding repeats a session's last step."""
        lengths_B = self._lengths[rows]
        step_TB = self._starts[rows] + torch.arange(times, device=self._device)[:, None].minimum(lengths_B - 1)
        return _Sessions(self._features[rows], self._gaps[step_TB], self._steps[step_TB], lengths_B)

    def _augmented(self, rows: Tensor) -> _Sessions:
        features_BF, gaps_TB, traits_TB, lengths_B = self._padded(rows, MAX_STEPS)
        session_S = torch.arange(len(rows), device=self._device).repeat(MAX_STEPS)
        features_BF, traits_S = self._network.augmentation(features_BF, traits_TB.flatten(), session_S, self._forging)
        return _Sessions(features_BF, gaps_TB, traits_S.view_as(traits_TB), lengths_B)

    def _sent(self, values: Ints | Floats | Bools) -> Tensor:
        return torch.as_tensor(values, device=self._device)
