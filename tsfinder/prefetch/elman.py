"""Running the Elman network, in NumPy: a cache that asks for predictions needs no torch."""

import numpy as np

from tsfinder.columns import Bools, Floats, Ints
from tsfinder.model.stored import Weights
from tsfinder.prefetch.samples import WINDOW
from tsfinder.resources import TYPES

INPUTS = WINDOW * len(TYPES)
OFFSETS = np.arange(WINDOW) * len(TYPES)
"""Where each position's inputs start. A position in the window is one-hot encoded, with an input for each type."""


def probabilities(weights: Weights, windows: Ints, opens: Bools) -> Floats:
    """[N, len(TYPES)]. The hidden units' last values are the context of a session's next window."""
    hidden = np.tile(weights["window.bias"], (len(windows), 1))
    for place in (windows + OFFSETS).T:
        hidden += weights["window.weight"].T[place]
    first = np.flatnonzero(opens)
    lengths = np.diff(first, append=len(opens))
    rows = first[np.argsort(-lengths)]
    context = np.zeros_like(hidden[rows])
    for alive in np.cumsum(np.bincount(lengths)[:0:-1])[::-1]:
        sums = hidden[rows[:alive]] + context[:alive] @ weights["context.weight"].T
        hidden[rows[:alive]] = context = (1 + np.tanh(sums / 2)) / 2
        rows = rows[:alive] + 1
    logits = hidden @ weights["output.weight"].T + weights["output.bias"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
