"""How a site's rows are spread over time, to cut them at given shares."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsfinder.columns import Floats, Ints
from tsfinder.spark.parts import Parts, site_of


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

    def count(part: pa.Table) -> tuple[str, Ints]:
        return site_of(part), np.array(np.unique(seconds_of(part, column), return_counts=True))

    counted, found = defaultdict(list), {}
    for site, own in parts.map(count).collect():
        counted[site].append(own)
    for site in sorted(counted):
        seconds, counts = np.concatenate(counted[site], axis=1)
        order = np.argsort(seconds)
        found[site] = Timeline(seconds[order], counts[order].cumsum())
    return found
