"""How a site's rows are spread over time, to cut them at given shares."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsfinder.columns import Floats, Ints
from tsfinder.spark.parts import Parts, summaries_by_site


@dataclass(frozen=True)
class Timeline:
    seconds: Ints
    """In order."""
    running: Ints
    """The rows up to each."""

    @property
    def rows(self) -> int:
        return int(self.running[-1])

    def at(self, shares: Floats) -> Ints:
        """The second of the row that has each share of the others before it."""
        return self.seconds[np.searchsorted(self.running, shares * (self.rows - 1), "right")]


def seconds_of(part: pa.Table, column: str) -> Ints:
    return np.asarray(part[column].cast(pa.int64())) // 1_000_000


def timelines(parts: Parts, column: str) -> dict[str, Timeline]:
    """By site, in order. Only counts by second reach the driver."""

    def count(part: pa.Table) -> Ints:
        return np.array(np.unique(seconds_of(part, column), return_counts=True))

    found = {}
    for site, counted in summaries_by_site(parts, count).items():
        seconds, counts = np.concatenate(counted, axis=1)
        order = np.argsort(seconds)
        found[site] = Timeline(seconds[order], counts[order].cumsum())
    return found
