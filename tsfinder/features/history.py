"""Sums over the trailing days, and how much each URL is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Ints, distinct, factorised, flags
from tsfinder.features.traces import hashed

DAYS = 1 << 20
"""More than any day's number, so that a key's rank and a day make one sortable number."""

WHOLE_SITE = -1
"""A key that every session has, and no URL."""


def trailing(keys: Ints, days: Ints, values: Ints, window: int) -> Ints:
    """For each row, the sums of `values` [N, K] over its key's rows on its day and the `window` days before."""
    place = factorised(pa.array(keys))[1] * DAYS + days
    order = np.argsort(place)
    place = place[order]
    running = np.concatenate([np.zeros((1, values.shape[1]), np.int64), np.cumsum(values[order], axis=0)])
    sums = np.empty_like(running[1:])
    sums[order] = running[np.searchsorted(place, place, "right")] - running[np.searchsorted(place, place - window)]
    return sums


def day_numbers(sessions: pa.Table) -> Ints:
    return np.asarray(sessions["date"].cast(pa.int32()), np.int64)


def wanted(sessions: pa.Table, field: str) -> tuple[Ints, Ints]:
    """The keys in a list of the sessions' traces, each with its session's row."""
    lists = pc.struct_field(sessions["trace"], field)
    return np.asarray(pc.list_flatten(lists)), np.asarray(pc.list_parent_indices(lists), np.int64)


def interest(sessions: pa.Table) -> Ints:
    """[N, 3]: for each session 1, whether it rendered a page, and whether it came from a search engine."""
    signs = (flags(pc.struct_field(sessions["trace"], name)) for name in ("rendered", "searched"))
    return np.stack([np.ones(len(sessions), np.int64), *signs], axis=1)


@dataclass(frozen=True)
class Demand:
    """One site's sessions by URL or path, and day, in that order."""

    keys: Ints
    days: Ints
    interest: Ints
    addresses: Ints
    """One of 64 bits for the address of each unlisted visitor. The bits set are at most the addresses seen."""

    @classmethod
    def of(cls, sessions: pa.Table, unlisted: Bools) -> Self:
        (urls, url_rows), (paths, path_rows) = wanted(sessions, "urls"), wanted(sessions, "paths")
        keys = np.concatenate([urls, paths, np.full(len(sessions), WHOLE_SITE)])
        rows = np.concatenate([url_rows, path_rows, np.arange(len(sessions))])
        clients, codes = distinct(sessions["client_ip"])
        bit = unlisted.astype(np.int64) << np.array([hashed(client) % 64 for client in clients], np.int64)[codes]
        return cls.merged([cls(keys, day_numbers(sessions)[rows], interest(sessions)[rows], bit[rows])])

    @classmethod
    def merged(cls, parts: Sequence["Demand"]) -> Self:
        keys, days, counts, bits = (
            np.concatenate(each) for each in zip(*(vars(p).values() for p in parts), strict=True)
        )
        order = np.lexsort((days, keys))
        keys, days = keys[order], days[order]
        first = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (days[1:] != days[:-1])))
        return cls(
            keys[first], days[first], np.add.reduceat(counts[order], first), np.bitwise_or.reduceat(bits[order], first)
        )

    def over(self, window: int) -> "Demand":
        """Each day together with the `window` days before it."""
        bits = self.addresses.copy()
        for lag in range(1, window + 1):
            inside = (self.keys[lag:] == self.keys[:-lag]) & (self.days[lag:] - self.days[:-lag] <= window)
            bits[lag:] |= self.addresses[:-lag] * inside
        return Demand(self.keys, self.days, trailing(self.keys, self.days, self.interest, window), bits)

    def rows(self, keys: Ints, days: Ints) -> Ints:
        """Of keys and days that it has."""
        return np.searchsorted(self._places, np.searchsorted(self.keys, keys) * DAYS + days)

    @cached_property
    def _places(self) -> Ints:
        return np.searchsorted(self.keys, self.keys) * DAYS + self.days
