"""The Elman network in PyTorch. Shapes are in the names: T windows in a row, B runs of them, H hidden units."""

import numpy as np
import torch
from torch import Tensor, nn

from tsfinder.columns import Bools
from tsfinder.model.adam import Adam
from tsfinder.model.stored import Weights
from tsfinder.prefetch.elman import INPUTS, OFFSETS
from tsfinder.prefetch.samples import Samples
from tsfinder.resources import TYPES

RUN = 8
"""Consecutive windows that the gradient passes through."""

RUNS_A_STEP = 32
DECAY = 2.0
"""The penalty on squared weights, relative to the loss summed over all of a client's windows."""


class Elman(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.window = nn.Linear(INPUTS, hidden_size)
        self.context = nn.Linear(hidden_size, hidden_size, bias=False)
        self.output = nn.Linear(hidden_size, len(TYPES))

    def forward(self, inputs_TBI: Tensor, opens_TB: Tensor) -> Tensor:
        sums_TBH, states = self.window(inputs_TBI), []
        state_BH = torch.zeros_like(sums_TBH[0])
        for sums_BH, opens_B in zip(sums_TBH, opens_TB, strict=True):
            state_BH = torch.sigmoid(sums_BH + self.context(state_BH.masked_fill(opens_B[:, None], 0)))
            states.append(state_BH)
        return self.output(torch.stack(states))


def initial_weights(hidden_size: int, seed: int) -> Weights:
    torch.manual_seed(seed)
    return _weights_of(Elman(hidden_size))


def fit(
    start: Weights, samples: Samples, known: Bools, steps: int, rate: float, seed: int, device: str
) -> tuple[Weights, float]:
    """Trains on the `known` windows. Returns the weights and the mean loss."""
    network = Elman(len(start["window.bias"])).to(device)
    network.load_state_dict({name: torch.tensor(value) for name, value in start.items()})
    rows = np.flatnonzero(known)
    # A run wraps from the last window to the first, so that every window is equally likely to be drawn.
    drawn = rows[
        (np.random.default_rng(seed).integers(len(rows), size=(steps, 1, RUNS_A_STEP)) + np.arange(RUN)[:, None])
        % len(rows)
    ]
    batches = (samples.windows[drawn] + OFFSETS, samples.opens[drawn], samples.targets[drawn].astype(np.int64))
    optimizer, total = Adam(network.parameters(), rate), torch.zeros((), device=device)
    for places, opens_TB, targets_TB in zip(*(torch.tensor(array, device=device) for array in batches), strict=True):
        inputs_TBI = torch.zeros(RUN, RUNS_A_STEP, INPUTS, device=device).scatter_(2, places, 1)
        loss = nn.functional.cross_entropy(network(inputs_TBI, opens_TB).flatten(0, 1), targets_TB.flatten())
        squares = sum(layer.weight.square().sum() for layer in (network.window, network.context, network.output))
        optimizer.descend(loss + DECAY / len(rows) * squares)
        total += loss.detach()
    return _weights_of(network), total.item() / steps


def _weights_of(network: Elman) -> Weights:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}
