"""The recurrence of `torch.nn.GRU` over packed steps, for the CPU.

Most steps of a batch belong to its few longest sessions, so the time goes into calling operations and not into
arithmetic. NumPy's calls cost a tenth of PyTorch's with autograd. Gates are in PyTorch's order: reset, update, new.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


def run_gru(gru: nn.GRU, steps: PackedSequence) -> tuple[Tensor, Tensor]:
    """Every step's state, [S, H], and each session's last, [B, H]."""
    alive = steps.batch_sizes.numpy()
    starts = np.concatenate([[0], np.cumsum(alive)])
    input_weight, state_weight, input_bias, state_bias = gru.parameters()
    gates_in = nn.functional.linear(steps.data, input_weight, input_bias)
    state_SH = _Recurrence.apply(gates_in, state_weight, state_bias, list(pairwise(starts.tolist())))
    sessions = np.arange(alive[0])
    last_time = np.searchsorted(-alive, -sessions) - 1
    return state_SH, state_SH.index_select(0, torch.from_numpy(starts[last_time] + sessions))


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates_in: Tensor, weight: Tensor, bias: Tensor, spans: list[tuple[int, int]]) -> Tensor:
        """`spans` are the rows of each time step. Row i of a step continues row i of the step before."""
        size = weight.shape[1]
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, so the first two gates are halved beforehand.
        scale = np.repeat(np.array([0.5, 0.5, 1], np.float32), size)
        given, weights, biases = gates_in.numpy() * scale, weight.numpy().T * scale, bias.numpy() * scale
        gates, recurrent = np.empty_like(given), np.empty_like(given)
        states, before = np.empty_like(given[:, :size]), np.empty_like(given[:, :size])
        state = np.zeros_like(states[: spans[0][1]])
        for start, end in spans:
            before[start:end] = state = state[: end - start]
            hidden = np.matmul(state, weights, out=recurrent[start:end])
            hidden += biases
            opened = np.tanh(given[start:end, :-size] + hidden[:, :-size])
            opened += 1
            opened *= 0.5
            new = np.tanh(given[start:end, -size:] + opened[:, :size] * hidden[:, -size:])
            gates[start:end, :-size], gates[start:end, -size:] = opened, new
            state = np.add(new, opened[:, size:] * (state - new), out=states[start:end])
        ctx.saved = gates, recurrent[:, -size:], before, weight.numpy(), spans
        return torch.from_numpy(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gates, hidden_new, before, weight, spans = ctx.saved
        reset, update, new = np.split(gates, 3, axis=1)
        # The derivative of the new state by each gate's input, for all steps at once: [S, 3, H].
        by_new = (1 - update) * (1 - new * new)
        by_reset, by_update = by_new * hidden_new * reset * (1 - reset), (before - new) * update * (1 - update)
        by_hidden = np.stack([by_reset, by_update, by_new * reset], axis=1)
        to_state, to_hidden = gradients[0].numpy().copy(), np.empty_like(by_hidden)
        carried = to_state[:0]
        for start, end in reversed(spans):
            gradient = to_state[start:end]
            gradient[: len(carried)] += carried
            through = np.multiply(by_hidden[start:end], gradient[:, None], out=to_hidden[start:end])
            carried = through.reshape(end - start, -1) @ weight + gradient * update[start:end]
        to_input = np.concatenate([to_hidden[:, 0], to_hidden[:, 1], by_new * to_state], axis=1)
        flat = torch.from_numpy(to_hidden.reshape(len(gates), -1))
        return torch.from_numpy(to_input), flat.T @ torch.from_numpy(before), flat.sum(0), None
