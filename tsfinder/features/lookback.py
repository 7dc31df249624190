"""Which stored sessions the new ones look back on: those of their own regions, in the days before them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Ints
from tsfinder.features.history import day_numbers


@dataclass(frozen=True)
class Lookback:
    """Regions in order, each with the first day that it needs. Sessions must have traces."""

    regions: Ints
    days: Ints

    @classmethod
    def of(cls, sessions: pa.Table, window: int) -> Self:
        return cls.merged([cls(_regions(sessions), day_numbers(sessions) - window)])

    @classmethod
    def merged(cls, parts: Iterable["Lookback"]) -> Self:
        regions, days = np.concatenate([np.stack([part.regions, part.days]) for part in parts], axis=1)
        order = np.argsort(days)
        regions, first = np.unique(regions[order], return_index=True)
        return cls(regions, days[order][first])

    def holds(self, sessions: pa.Table) -> Bools:
        regions = _regions(sessions)
        rows = np.minimum(np.searchsorted(self.regions, regions), len(self.regions) - 1)
        return (self.regions[rows] == regions) & (self.days[rows] <= day_numbers(sessions))


def _regions(sessions: pa.Table) -> Ints:
    return np.asarray(pc.struct_field(sessions["trace"], "region"))
