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
    """`weights`, moved towards the global weights until their distance is at most `clip`."""
    if clip is None or (length := distance(weights, shared)) <= clip:
        return weights
    return {name: (base + (weights[name] - base) * (clip / length)).astype(np.float32) for name, base in shared.items()}


def noisy_mean(updates: Sequence[Weights], shared: Weights, drawn: int, privacy: Privacy) -> Weights:
    """Divides by the number of clients that were `drawn`, so that a missing one does not change the others' weight."""
    assert privacy.clip is not None
    random = np.random.default_rng()  # unseeded: with a logged seed, anyone could subtract the noise
    bounded, result = [clipped(update, shared, privacy.clip) for update in updates], {}
    for name, base in shared.items():
        noise = random.normal(0, privacy.noise * privacy.clip, base.shape)
        result[name] = (base + (sum(update[name] - base for update in bounded) + noise) / drawn).astype(np.float32)
        if name.endswith("running_var"):
            result[name] = result[name].clip(_LEAST_VARIANCE)
    return result


def epsilon(privacy: Privacy, rounds: int) -> float | None:
    """The privacy loss of one client's whole data in one training, by Rényi accounting.

    It assumes that the client takes part in every round, so sampling clients does not lower it.
    """
    if not privacy.noise:
        return None
    try:
        import dp_accounting
    except ImportError:
        raise UserError("privacy.noise needs an accountant: pip install '.[privacy]' in the checkout.") from None
    accountant = dp_accounting.rdp.RdpAccountant().compose(dp_accounting.GaussianDpEvent(privacy.noise), rounds)
    return float(accountant.get_epsilon(privacy.delta))
