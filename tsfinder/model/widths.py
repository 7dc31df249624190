"""Weights for fewer features than this release has: those of format 1, which federations also send, or later ones."""

import numpy as np

from tsfinder.columns import Bools, Floats
from tsfinder.feature_set import FEATURE_NAMES, REQUIRED_NAMES

_FIRST_LAYER = "head.0.weight"
_RAMPS, _TEMPORAL_OUTPUTS = 6, 16
"""As in format 1."""


def widened(weights: dict[str, Floats]) -> dict[str, Floats]:
    """The inputs that they lack get weights of 0, so every score stays as it was."""
    features = _features_of(weights)
    if not len(REQUIRED_NAMES) <= features < len(FEATURE_NAMES):
        return weights
    known = _inputs(weights, features)
    wide = np.zeros((len(weights[_FIRST_LAYER]), len(known)), np.float32)
    wide[:, known] = weights[_FIRST_LAYER]
    return weights | {_FIRST_LAYER: wide}


def narrowed(weights: dict[str, Floats]) -> dict[str, Floats]:
    """For the features of format 1 alone."""
    if _features_of(weights) != len(FEATURE_NAMES):
        return weights
    required = _inputs(weights, len(REQUIRED_NAMES))
    return weights | {_FIRST_LAYER: np.ascontiguousarray(weights[_FIRST_LAYER][:, required])}


def _features_of(weights: dict[str, Floats]) -> int:
    """How many features the first layer reads, if it has ramps. The paper's network has none, and comes out lower."""
    if _FIRST_LAYER not in weights or weights[_FIRST_LAYER].ndim != 2:
        return 0
    features, rest = divmod(weights[_FIRST_LAYER].shape[1] - _temporal_outputs(weights), 1 + _RAMPS)
    return 0 if rest else int(features)


def _inputs(weights: dict[str, Floats], features: int) -> Bools:
    """Which inputs of a full first layer a network with only the first `features` has."""
    has = np.arange(len(FEATURE_NAMES)) < features
    return np.concatenate([has, np.ones(_temporal_outputs(weights), bool), np.tile(has, _RAMPS)])


def _temporal_outputs(weights: dict[str, Floats]) -> int:
    return _TEMPORAL_OUTPUTS * ("temporal.output.weight" in weights)
