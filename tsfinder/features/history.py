"""Daily counts of sessions by visitor, network and URL, and their sums over the trailing days.

Each is a key in one space of 64-bit hashes, so one shuffle serves them all. Days are numbered from 1970.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import DAY_MICROS, Bools, Ints, constant, factorised, flags, with_columns
from tsfinder.schemas import COUNTS, TIME

INTEREST = ("sessions", "rendered", "searched")
"""What is counted under every key: sessions, those that rendered a page, and those that came from a search engine."""

OF_VISITOR = ("pages", "assets", "errors", "followed", "outside")
"""The requests that are counted under a visitor's key. Under a ring's key, the sessions that have any are."""

_DAYS = 1 << 20
"""More than any day's number, so that a rank and a day make one number."""

_ODD = 0x1E3779B97F4A7C15
_RINGS = {"address": 1, "network": 2, "region": 3}
"""A host name can be its own network, so each ring has its own bit pattern to tell their keys apart."""


def day_numbers(times: pa.Array) -> Ints:
    return np.asarray(times.cast(pa.int64())) // DAY_MICROS


def keys_of(sessions: pa.Table, kind: str) -> tuple[Ints, Ints]:
    """Keys of one kind, each with the row of its session. `own urls` are a visitor's requests for those URLs."""
    rows = np.arange(len(sessions))
    if kind == "site":
        return np.full(len(rows), -1), rows
    if kind == "visitor":
        return np.asarray(sessions[kind]), rows
    if kind in _RINGS:
        ring = pc.struct_field(sessions["trace"], kind) if kind == "region" else sessions[kind]
        return np.asarray(ring) ^ _RINGS[kind], rows
    lists = pc.struct_field(sessions["trace"], kind.removeprefix("own "))
    keys, rows = np.asarray(pc.list_flatten(lists)), np.asarray(pc.list_parent_indices(lists), np.int64)
    return keys ^ np.asarray(sessions["visitor"])[rows] if kind.startswith("own ") else keys, rows


def count_sessions(sessions: pa.Table, counted: Bools, unlisted: Bools) -> pa.Table:
    """A row for each key and day that DESCRIBED_SESSION rows have. Only the `counted` sessions add to it."""
    traced = flags(sessions["trace"].is_valid())
    sessions = sessions.select(["start", "counted_on", "visitor", "address", "network", "trace"]).filter(traced)
    trace = pa.Table.from_struct_array(sessions["trace"])
    interest = {"sessions": np.ones(len(trace), bool)} | {name: flags(trace[name]) for name in INTEREST[1:]}
    of_visitor = {name: np.asarray(trace[name]) for name in OF_VISITOR}
    # One of 64 bits for each address. The bits that are set in a sum are at most the addresses seen.
    bit = unlisted[traced].astype(np.int64) << np.asarray(sessions["address"]) % 64
    more = {"visitor": of_visitor | {"with_pages": of_visitor["pages"] > 0}, "paths": {"addresses": bit}}
    more |= {ring: {name: requests > 0 for name, requests in of_visitor.items()} for ring in _RINGS}
    days, counted_on, counted = day_numbers(sessions["start"]), day_numbers(sessions["counted_on"]), counted[traced]

    def of_kind(kind: str) -> pa.Table:
        keys, rows = keys_of(sessions, kind)
        values = {name: (column * counted)[rows] for name, column in (interest | more.get(kind, {})).items()}
        return daily(keys, days[rows], counted_on[rows], values)

    return pa.concat_tables(map(of_kind, ("site", "visitor", *_RINGS, "urls", "paths", "own urls", "own paths")))


def daily(keys: Ints, days: Ints, counted_on: Ints, values: Mapping[str, Ints | Bools]) -> pa.Table:
    """Adds up the rows that agree in the first three. A count that `values` lacks is 0."""
    distinct, group = factorised(pa.array(_places(keys, days * _DAYS + counted_on)))
    first = np.empty(len(distinct), np.int64)
    first[group] = np.arange(len(group))
    sums = {name: np.zeros(len(first), np.int32) for name in COUNTS} | {"addresses": np.zeros(len(first), np.int64)}
    for name, column in values.items():
        (np.bitwise_or if name == "addresses" else np.add).at(sums[name], group, column.astype(sums[name].dtype))
    times = {
        "day": pa.array(days[first] * DAY_MICROS, TIME),
        "counted_on": pa.array(counted_on[first] * DAY_MICROS, TIME),
    }
    return pa.table({"key": keys[first], **times, **sums})


def as_stored(site: str, counts: pa.Table) -> pa.Table:
    """Rows of the daily counts table. Most counts are 0, and are stored as nulls, which Spark writes faster."""
    counts = counts.filter((pc.field("sessions") > 0) | (pc.field("robots_txt") > 0))
    values = {name: np.asarray(counts[name]) for name in (*COUNTS, "addresses")}
    rows = daily(np.asarray(counts["key"]), day_numbers(counts["day"]), day_numbers(counts["counted_on"]), values)
    sparse = {name: pc.if_else(pc.equal(rows[name], 0), None, rows[name]) for name in values}
    rest = {"site": constant(site, len(rows)), "groups": pa.nulls(len(rows), pa.binary())}
    return with_columns(rows, sparse | rest)


def trailing(new: pa.Table, stored: pa.Table | None, window: int) -> pa.Table:
    """For each new row, its key's counts over its day and the `window` days before. `days` counts those with pages."""
    names = ["key", "day", *COUNTS, "addresses"]
    rows = pa.concat_tables(table.select(names) for table in (new, stored) if table is not None)
    days = day_numbers(rows["day"])
    places, place = np.unique(factorised(rows["key"])[1] * _DAYS + days, return_inverse=True)
    asked = place[: len(new)]
    earliest = np.searchsorted(places, places - window)

    def sums() -> Iterator[tuple[str, Ints]]:
        for name in (*COUNTS, "days"):
            each_day = np.bincount(
                place, np.asarray(rows["with_pages" if name == "days" else name].fill_null(0))
            ).astype(np.int64)
            running = np.append(0, np.cumsum(each_day > 0 if name == "days" else each_day))
            yield name, (running[1:] - running[earliest])[asked]

    daily_bits = np.zeros(len(places), np.int64)
    np.bitwise_or.at(daily_bits, place, np.asarray(rows["addresses"].fill_null(0)))
    bits, behind = daily_bits.copy(), np.arange(len(places))
    for lag in range(1, window + 1):
        behind = behind[behind - lag >= earliest[behind]]
        bits[behind] |= daily_bits[behind - lag]
    found = {
        "place": _places(np.asarray(new["key"]), days[: len(new)]),
        "addresses": np.bitwise_count(bits.view(np.uint64))[asked],
    }
    return pa.table(found | dict(sums()))


class History:
    """Looks up what `trailing` returned."""

    def __init__(self, sums: pa.Table) -> None:
        places = np.asarray(sums["place"])
        self._order = np.argsort(places)
        self._sums, self._places = sums.combine_chunks(), places[self._order]

    def at(self, keys: Ints, days: Ints, *names: str) -> Ints:
        """[len(names), len(keys)]. Each key and day must have been among the new counts."""
        places = _places(keys, days)
        order, rows = np.argsort(places), np.empty(len(places), np.int64)
        rows[order] = self._order[np.searchsorted(self._places, places[order])]
        return np.stack([np.asarray(self._sums[name])[rows].astype(np.int64) for name in names])

    def of(self, sessions: pa.Table, kind: str, *names: str) -> Ints:
        """For each of the sessions' keys of that kind, on the session's first day."""
        keys, rows = keys_of(sessions, kind)
        return self.at(keys, day_numbers(sessions["start"])[rows], *names)


def _places(keys: Ints, days: Ints) -> Ints:
    """A hash of both. It wraps around."""
    return keys + days * _ODD
