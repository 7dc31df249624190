"""Client-level differential privacy: each update is clipped, and noise is added to their sum."""

from collections.abc import Sequence

import numpy as np

from tsfinder.config import Privacy
from tsfinder.errors import UserError
from tsfinder.model.stored import Weights

_LEAST_VARIANCE = 1e-3


def distance(weights: Weights, shared: Weights) -> float:
    return float(np.sqrt(sum(np.square(weights[name] - shared[name], dtype=np.float64).sum() for name in shared)))


def clipped(weights: Weights, shared: Weights, clip: float | None) -> Weights:
    """Moved to within `clip` of the global weights."""
    if clip is None or (length := distance(weights, shared)) <= clip:
        return weights
    return {name: (own + (weights[name] - own) * (clip / length)).astype(np.float32) for name, own in shared.items()}


def noisy_mean(updates: Sequence[Weights], shared: Weights, drawn: int, privacy: Privacy) -> Weights:
    """The sum is divided by the clients that were `drawn`, so that one's absence changes no other's share."""
    assert privacy.clip is not None
    random = np.random.default_rng()  # from the system: a seed that is logged would let anyone take the noise off
    bounded, result = [clipped(update, shared, privacy.clip) for update in updates], {}
    for name, own in shared.items():
        noise = random.normal(0, privacy.noise * privacy.clip, own.shape)
        result[name] = (own + (sum(update[name] - own for update in bounded) + noise) / drawn).astype(np.float32)
        if name.endswith("running_var"):
            result[name] = result[name].clip(_LEAST_VARIANCE)
    return result


def epsilon(privacy: Privacy, rounds: int) -> float | None:
    """For one client's whole data in one training, by Rényi accounting. No credit is taken for sampling clients."""
    if not privacy.noise:
        return None
    try:
        import dp_accounting
    except ImportError:
        raise UserError("privacy.noise needs an accountant: pip install '.[privacy]' in the checkout.") from None
    accountant = dp_accounting.rdp.RdpAccountant().compose(dp_accounting.GaussianDpEvent(privacy.noise), rounds)
    return float(accountant.get_epsilon(privacy.delta))
