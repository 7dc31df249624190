"""Rows of the features table as the network's input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.columns import Floats, Ints, with_columns
from tsfinder.feature_set import ADDED_FEATURES, FEATURES, MAX_STEPS, PAPER_FEATURES, STEP_TRAITS, Feature

UNKNOWN = -1.0
"""Stands for a feature that the log cannot show. Known values are never negative."""

# Dividing log1p(value) by these brings it roughly between 0 and 1. They are constants, because scales computed from the
# data would need statistics to leave each site.
LOG_SCALES = {"count": 5.0, "seconds": 7.5, "bytes": 15.0}


def _step_vectors() -> Floats:
    """For each value of `steps`, one flag for each kind, method and class of status, and two for the referrer.

    A referrer from another site is encoded like no referrer, because it is the easiest thing to forge.
    """
    kind, method, status, origin = np.indices(tuple(STEP_TRAITS.values())).reshape(len(STEP_TRAITS), -1)
    flags = [np.eye(trait.max() + 1)[trait] for trait in (kind, method, status)]
    return np.hstack([*flags, np.eye(4)[origin, 2:]]).astype(np.float32)


STEP_VECTORS = _step_vectors()


def features_for(settings: config.Model) -> tuple[Feature, ...]:
    """The features that this network takes. They are always a prefix of FEATURES."""
    return FEATURES[: len(PAPER_FEATURES) + 2 * settings.referrer_shares] if settings.profile == "paper" else FEATURES


def step_width(profile: str) -> int:
    return 1 if profile == "paper" else 1 + STEP_VECTORS.shape[1]


@dataclass(frozen=True)
class Inputs:
    """Scaled input for N sessions of S steps in all, without padding."""

    features: Floats
    """[N, len(FEATURES)]"""
    gaps: Floats
    """[S]: the gaps of all sessions, concatenated."""
    steps: Ints
    """[S]: rows of STEP_VECTORS."""
    lengths: Ints
    """[N]"""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        rows = with_columns(
            rows, {f.name: pa.nulls(len(rows)) for f in ADDED_FEATURES if f.name not in rows.column_names}
        )
        columns = [_scaled(np.asarray(rows[feature.name].cast(pa.float64())), feature.unit) for feature in FEATURES]
        gaps, steps = (pc.list_slice(rows[name], 0, MAX_STEPS) for name in ("gaps", "steps"))
        return cls(
            features=np.ascontiguousarray(np.array(columns).T),
            gaps=_scaled(np.asarray(pc.list_flatten(gaps), np.float64), "seconds"),
            steps=np.asarray(pc.list_flatten(steps)).astype(np.int64),
            lengths=np.asarray(pc.list_value_length(gaps), np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def unscaled(self, name: str, rows: Ints | slice = slice(None)) -> Floats:
        [(index, unit)] = [(index, feature.unit) for index, feature in enumerate(FEATURES) if feature.name == name]
        values = self.features[rows, index].astype(np.float64)
        return values if unit == "share" else np.expm1(values * LOG_SCALES[unit])

    @cached_property
    def starts(self) -> Ints:
        """[N]: where each session's steps begin."""
        return np.cumsum(self.lengths) - self.lengths


def _scaled(values: Floats, unit: str) -> Floats:
    scaled = values if unit == "share" else np.log1p(values) / LOG_SCALES[unit]
    return np.where(np.isnan(scaled), UNKNOWN, scaled).astype(np.float32)
