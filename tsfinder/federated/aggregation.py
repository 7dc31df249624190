"""The aggregator's arithmetic."""

from collections.abc import Sequence

import numpy as np

from tsfinder.model.stored import Weights


def mean(updates: Sequence[Weights], shares: Sequence[float] | None = None) -> Weights:
    """Equation 9, or with `shares` a weighted mean."""
    return {
        name: np.average([update[name] for update in updates], axis=0, weights=shares).astype(np.float32)
        for name in updates[0]
    }


def personalised(shared: Weights, own: Weights | None, global_share: float) -> Weights:
    """Equation 10: where a client starts its next round."""
    return shared if own is None else mean([shared, own], [global_share, 1 - global_share])


def fault_in(update: Weights, like: Weights) -> str | None:
    """Why the update must be refused, if it must."""
    if {name: value.shape for name, value in update.items()} != {name: value.shape for name, value in like.items()}:
        return "its update has the wrong shapes"
    if not all(np.isfinite(value).all() for value in update.values()):
        return "its update is not finite"
    return None


def byte_size(weights: Weights) -> int:
    return sum(value.nbytes for value in weights.values())
