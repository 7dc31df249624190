"""The aggregator's arithmetic."""

import math
from collections.abc import Sequence

import numpy as np

from tsfinder.columns import Floats
from tsfinder.federated.privacy import distance
from tsfinder.model.stored import Weights

QUANTUM = 2.0**-16
"""Changes to weights are rounded to multiples of this, so that secure aggregation and a plain sum give exactly the same
result: further training would magnify any difference. Secure aggregation adds integers, and represents these multiples
exactly for up to 32 sites."""

_LARGEST_STATISTIC = 1e7


def mean(updates: Sequence[Weights], shares: Sequence[float] | None = None) -> Weights:
    """Weighted by `shares`, if there are any."""
    parts = np.asarray(shares or [1] * len(updates)) / (sum(shares) if shares else len(updates))
    return {
        name: (parts @ np.array([update[name] for update in updates]).reshape(len(updates), -1))
        .astype(np.float32)
        .reshape(first.shape)
        for name, first in updates[0].items()
    }


def change(update: Weights, shared: Weights) -> Weights:
    return {name: _rounded(update[name].astype(np.float64) - tensor) for name, tensor in shared.items()}


def moved(shared: Weights, by: Weights) -> Weights:
    return {name: (tensor + _rounded(by[name])).astype(np.float32) for name, tensor in shared.items()}


def plain_mean(updates: Sequence[Weights], shared: Weights) -> Weights:
    """Equation 9, to within a QUANTUM."""
    if len(updates) == 1:
        return updates[0]
    changes, share = [change(update, shared) for update in updates], 1 / len(updates)
    return moved(shared, {name: np.sum([delta[name] for delta in changes], axis=0) * share for name in shared})


def personalised(shared: Weights, personal: Weights | None, global_share: float) -> Weights:
    """Equation 10: where a client starts its next round."""
    return shared if personal is None else mean([shared, personal], [global_share, 1 - global_share])


def robust_mean(updates: Sequence[Weights], median: bool) -> Weights:
    """For each weight, the mean of its middle values. Of three or more updates, at least one at each end is dropped."""
    count = len(updates)
    cut = (count - 1) // 2 if median else min(math.ceil(count / 5), (count - 1) // 2)
    return {
        name: np.sort([update[name] for update in updates], axis=0)[cut : count - cut].mean(axis=0)
        for name in updates[0]
    }


def fault_in(update: Weights, shared: Weights, largest_norm: float) -> str | None:
    """The reason to refuse the update, or None if it is acceptable."""
    if _layout(update) != _layout(shared):
        return "its update has the wrong shapes"
    if not all(np.isfinite(value).all() for value in update.values()):
        return "its update is not finite"
    statistics = {name: update[name] for name in shared if ".running_" in name}
    parameters = {name: tensor for name, tensor in shared.items() if name not in statistics}
    if (norm := distance(update, parameters)) > largest_norm:
        return f"its update has a norm of {norm:.3g}, over federated.max_update_norm"
    if any(
        abs(tensor).max() > _LARGEST_STATISTIC or (name.endswith("var") and tensor.min() < 0)
        for name, tensor in statistics.items()
    ):
        return "its batch-norm statistics are out of range"
    return None


def byte_size(weights: Weights) -> int:
    return sum(value.nbytes for value in weights.values())


def _layout(weights: Weights) -> dict[str, object]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in weights.items()}


def _rounded(values: Floats) -> Floats:
    return np.rint(values / QUANTUM) * QUANTUM
