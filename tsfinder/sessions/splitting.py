"""Cutting visitors' requests into sessions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tsfinder.columns import Bools, Floats, Ints


@dataclass(frozen=True)
class Sessions:
    """Requests in session order, and where each session starts."""

    requests: pa.Table
    opens: Bools
    """For each request, whether it is the first of its session."""

    @cached_property
    def first(self) -> Ints:
        return np.flatnonzero(self.opens)

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.first, append=len(self.opens))

    @cached_property
    def last(self) -> Ints:
        return self.first + self.sizes - 1

    @cached_property
    def number(self) -> Ints:
        """For each request, its session."""
        return np.cumsum(self.opens) - 1

    @cached_property
    def micros(self) -> Ints:
        return np.asarray(self.requests["ts"].cast(pa.int64()))

    def total(self, values: Bools | Ints | Floats) -> Floats:
        """Sums a value for each request into one for each session."""
        return np.bincount(self.number, values, len(self.first)).astype(np.float64)

    def only(self, kept: Bools) -> tuple["Sessions", Ints]:
        """These sessions with fewer requests, and the numbers of those that still have any."""
        numbers = self.number[kept]
        opens = np.diff(numbers, prepend=-1) != 0
        return Sessions(self.requests.filter(kept), opens), numbers[opens]


def split_sessions(requests: pa.Table, gap_seconds: float) -> Sessions:
    """`requests` are of one site, in any order. Equal times keep the order of the log."""
    keys = [np.asarray(requests[name].cast(pa.int64())) for name in ("offset", "source", "ts", "visitor")]
    order = np.lexsort(keys)
    micros, visitor = keys[2][order], keys[3][order]
    opens = np.ones(len(order), bool)
    opens[1:] = (visitor[1:] != visitor[:-1]) | (np.diff(micros) > gap_seconds * 1e6)
    return Sessions(requests.take(order).combine_chunks(), opens)


def find_sessions(requests: pa.Table, sessions: pa.Table) -> Ints:
    """For each request the row of its session, or -1. Both are of one site, with `visitor`."""

    def column(table: pa.Table, name: str) -> Ints:
        return np.asarray(table[name].cast(pa.int64()))

    count, asker, time = len(sessions), column(requests, "visitor"), column(requests, "ts")
    visitor, end = column(sessions, "visitor"), column(sessions, "end")
    # The sort is stable, so a session comes before its first request.
    order = np.lexsort((np.concatenate([column(sessions, "start"), time]), np.concatenate([visitor, asker])))
    latest = np.empty_like(order)
    latest[order] = order[np.maximum.accumulate(np.where(order < count, np.arange(len(order)), 0))]
    row = latest[count:].clip(max=count - 1)
    return np.where((latest[count:] < count) & (visitor[row] == asker) & (time <= end[row]), row, -1)
