"""Which rows a client's training takes in each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tsfinder.columns import Ints

_NORM_SAMPLE = 4096


@dataclass(frozen=True)
class Schedule:
    epochs: list[list[Ints]]
    """The batches of each epoch."""
    norm_rows: Ints
    """The rows on which batch norm's statistics are recomputed afterwards."""

    @classmethod
    def of(cls, epochs: Sequence[Ints], batch_size: int, seed: int) -> Self:
        """An epoch's batches are equal, so that none is a single session, which batch norm cannot take."""
        random = np.random.default_rng(seed)
        batches = [
            np.array_split(random.permutation(rows), min(-(-len(rows) // batch_size), len(rows) // 2))
            for rows in epochs
        ]
        return cls(batches, random.permutation(np.concatenate(epochs))[:_NORM_SAMPLE])
