"""The paper's network: a recurrent cell with additive attention, joined to a whitening residual network.

Shapes are in the names: B sessions, S steps of all of them, T steps of each with its padding, I inputs of a step,
H hidden units, F features, W layer width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from tsfinder import config
from tsfinder.model.cpu_gru import run_gru
from tsfinder.model.inputs import features_for, step_width
from tsfinder.model.padded import run_padded

TEMPORAL_OUTPUTS = 16
RESIDUAL_LAYERS = 4

KNOTS = (0.0, 0.02, 0.14, 0.25, 0.5, 0.98, 1.98)
"""In the units of scaled features. They separate shares of none, a few and all, and counts of 0, 1, 2 and a dozen."""

_RAMP_HEIGHT = 0.5
_CELLS = {"gru": nn.GRU, "lstm": nn.LSTM, "bilstm": nn.LSTM, "rnn": nn.RNN}


@dataclass(frozen=True)
class Batch:
    """Sessions from the longest to the shortest. Steps are packed, so there is no padding to compute or to mask."""

    features_BF: Tensor
    steps: PackedSequence
    session_S: Tensor
    """The session of each packed step."""


@dataclass(frozen=True)
class PaddedBatch:
    """Sessions in any order. What the padding holds has no effect."""

    features_BF: Tensor
    steps_TBI: Tensor
    lengths_B: Tensor


class TemporalModel(nn.Module):
    """Equations 1 to 5. The last state is the query, and every step's state a key and a value."""

    def __init__(self, cell: str, step_width: int, hidden_size: int) -> None:
        super().__init__()
        self.recurrent = _CELLS[cell](step_width, hidden_size, bidirectional=cell == "bilstm")
        size = hidden_size * (1 + self.recurrent.bidirectional)
        self.query, self.key = nn.Linear(size, size, bias=False), nn.Linear(size, size)
        self.energy = nn.Linear(size, 1, bias=False)
        self.output = nn.Linear(size, TEMPORAL_OUTPUTS)

    def forward(self, batch: Batch | PaddedBatch) -> Tensor:
        return self.output(self._attend_packed(batch) if isinstance(batch, Batch) else self._attend_padded(batch))

    def _attend_padded(self, batch: PaddedBatch) -> Tensor:
        state_TBH, last_BH = run_padded(self.recurrent, batch.steps_TBI, batch.lengths_B)
        energy_BT = self.energy(torch.tanh(self.query(last_BH) + self.key(state_TBH)))[..., 0].T
        is_padding_BT = torch.arange(len(state_TBH), device=state_TBH.device) >= batch.lengths_B[:, None]
        weight_BT = energy_BT.masked_fill(is_padding_BT, -torch.inf).softmax(1)
        return (weight_BT.T[..., None] * state_TBH).sum(0)

    def _attend_packed(self, batch: Batch) -> Tensor:
        (state_SH, last_BH), session_S = self._states(batch), batch.session_S
        energy_S = self.energy(torch.tanh(self.query(last_BH).index_select(0, session_S) + self.key(state_SH)))[:, 0]
        # A softmax within each session.
        zeros_B = energy_S.new_zeros(len(last_BH))
        top_B = zeros_B.scatter_reduce(0, session_S, energy_S.detach(), "amax", include_self=False)
        weight_S = torch.exp(energy_S - top_B[session_S])
        total_BH = torch.zeros_like(last_BH).index_add(0, session_S, weight_S[:, None] * state_SH)
        return total_BH / zeros_B.index_add(0, session_S, weight_S)[:, None]

    def _states(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if isinstance(self.recurrent, nn.GRU) and batch.steps.data.is_cpu:
            return run_gru(self.recurrent, batch.steps)
        states, last = self.recurrent(batch.steps)
        return states.data, torch.cat(tuple(last[0] if isinstance(last, tuple) else last), dim=1)


class WhiteningLayer(nn.Sequential):
    """Equations 6 to 8: batch norm and dropout stand in for ICA, and the input is added back."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(nn.BatchNorm1d(width), nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU())

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Ramps(nn.Module):
    """A piecewise-linear encoding: for each feature and each interval between KNOTS, an input that rises only there.

    A dense layer is slow to learn that the step from 0 to 1 matters more than that from 10 to 50, and a small site
    has few training steps.
    """

    starts: Tensor
    slopes: Tensor

    def __init__(self, knots: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("starts", torch.tensor(knots[:-1]).view(-1, 1), persistent=False)
        self.register_buffer("slopes", _RAMP_HEIGHT / torch.tensor(knots).diff().view(-1, 1), persistent=False)

    def forward(self, features_BF: Tensor) -> Tensor:
        return ((features_BF[:, None] - self.starts) * self.slopes).clamp(0, _RAMP_HEIGHT).flatten(1)


class Detector(nn.Module):
    def __init__(self, settings: config.Model) -> None:
        super().__init__()
        self.parts = settings.parts
        self.ramps = Ramps(KNOTS if settings.profile == "default" else ())
        if self.parts != "residual":
            self.temporal = TemporalModel(settings.cell, step_width(settings.profile), settings.hidden_size)
        if self.parts == "temporal":
            self.head: nn.Module = nn.Linear(TEMPORAL_OUTPUTS, 2)
            return
        inputs = len(features_for(settings)) * (1 + len(self.ramps.starts)) + TEMPORAL_OUTPUTS * (self.parts == "both")
        self.head = nn.Sequential(
            nn.Linear(inputs, settings.width),
            *(WhiteningLayer(settings.width, settings.dropout) for _ in range(RESIDUAL_LAYERS)),
            nn.Linear(settings.width, 2),
        )

    def forward(self, batch: Batch | PaddedBatch) -> Tensor:
        """Logits, [B, 2]: human, then crawler."""
        return self.logits(*self.halves(batch))

    @torch.no_grad()
    def measure_norms(self, batch: Batch | PaddedBatch) -> None:
        """Recomputes batch norm's statistics on the batch, with dropout off.

        The running statistics from a few training steps lag behind the weights, and include dropout's noise.
        """
        self.eval()
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.train().momentum = 1.0
        self(batch)

    def halves(self, batch: Batch | PaddedBatch) -> tuple[Tensor, Tensor]:
        """The features and the temporal outputs. A half that is left out has no columns."""
        nothing = batch.features_BF[:, :0]
        return (
            nothing if self.parts == "temporal" else batch.features_BF,
            nothing if self.parts == "residual" else self.temporal(batch),
        )

    def logits(self, features_BF: Tensor, temporal: Tensor) -> Tensor:
        return self.head(torch.cat([features_BF, temporal, self.ramps(features_BF)], dim=1))
