"""Rows of the features table as the network's input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Floats, Ints
from tsfinder.feature_set import FEATURES, MAX_STEPS

UNKNOWN = -1.0
"""Stands for a feature that the log cannot show. Known values are never negative."""

# Fixed, because statistics pooled over sites would be data that leaves them. Each brings log1p(value) near 0 to 1.
_LOG_SCALES = {"count": 5.0, "seconds": 7.5, "bytes": 15.0}


@dataclass(frozen=True)
class Inputs:
    """Scaled input for N sessions, without padding."""

    features: Floats
    """[N, len(FEATURES)]"""
    steps: Floats
    """[sum(lengths), 1]: every session's gaps, one after another."""
    lengths: Ints
    """[N]"""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        columns = [_scaled(np.asarray(rows[feature.name].cast(pa.float64())), feature.unit) for feature in FEATURES]
        gaps = pc.list_slice(rows["gaps"], 0, MAX_STEPS)
        return cls(
            features=np.stack(columns, axis=1),
            steps=_scaled(np.asarray(pc.list_flatten(gaps), np.float64), "seconds")[:, None],
            lengths=np.asarray(pc.list_value_length(gaps), np.int64),
        )

    @cached_property
    def starts(self) -> Ints:
        """[N]: where each session's steps begin."""
        return np.cumsum(self.lengths) - self.lengths


def _scaled(values: Floats, unit: str) -> Floats:
    scaled = values if unit == "share" else np.log1p(values) / _LOG_SCALES[unit]
    return np.where(np.isnan(scaled), UNKNOWN, scaled).astype(np.float32)
