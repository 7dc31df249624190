"""A recurrent network over padded steps. Shapes are named as in network.py.

For packed input, cuDNN launches several kernels for each time step. For padded input, one kernel runs them all.
"""

import torch
from torch import Tensor, nn


def run_padded(recurrent: nn.RNNBase, steps_TBI: Tensor, lengths_B: Tensor) -> tuple[Tensor, Tensor]:
    """Every step's state, [T, B, H], and each session's last, [B, H]. States past a session's end mean nothing."""
    state_TBH, size = recurrent(steps_TBI)[0], recurrent.hidden_size
    last_BH = _at(state_TBH, lengths_B[None] - 1)[0]
    if not recurrent.bidirectional:
        return state_TBH, last_BH
    # The backward direction must not begin in the padding, so it reads the sessions moved to the end.
    times = len(steps_TBI)
    time_T1 = torch.arange(times, device=lengths_B.device)[:, None]
    moved_TBH = recurrent(_at(steps_TBI, (time_T1 + lengths_B) % times))[0]
    backward_TBH = _at(moved_TBH[..., size:], (time_T1 - lengths_B) % times)
    return (
        torch.cat([state_TBH[..., :size], backward_TBH], dim=2),
        torch.cat([last_BH[:, :size], backward_TBH[0]], dim=1),
    )


def _at(values: Tensor, time_TB: Tensor) -> Tensor:
    return values.gather(0, time_TB[..., None].expand(-1, -1, values.shape[2]))
