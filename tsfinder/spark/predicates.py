"""Conditions on rows. Delta takes them as SQL, and keeps that text in its log: no personal value may enter one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, flags
from tsfinder.sessions.windows import Window, Windows

Span = Callable[[str], Window]
"""The earliest and latest value of a column, in some rows."""


@dataclass(frozen=True)
class Period:
    """Rows whose time from the first of `columns` to the last meets a window of their site."""

    windows: Windows
    columns: tuple[str, ...] = ("start", "end")
    """With none, all rows of those sites."""

    @classmethod
    def of_sites(cls, sites: Iterable[str]) -> Self:
        return cls({site: [] for site in sites}, ())

    @property
    def sql(self) -> str:
        if not self.columns:
            return any_of(map(of_site, self.windows))
        return any_of(
            f"{of_site(site)} AND `{self.columns[-1]}` >= {moment(w.start)} AND `{self.columns[0]}` <= {moment(w.end)}"
            for site, own in self.windows.items()
            for w in own
        )

    def holds(self, part: pa.Table) -> Bools:
        """`part` is of one site."""
        site = part["site"][0].as_py()
        found = np.full(len(part), site in self.windows and not self.columns)
        for window in self.windows.get(site, ()):
            late_enough = pc.greater_equal(part[self.columns[-1]], window.start)
            found |= flags(pc.and_(late_enough, pc.less_equal(part[self.columns[0]], window.end)))
        return found

    def inside(self, part: pa.Table) -> pa.Table:
        kept = self.holds(part)
        return part if kept.all() else part.filter(kept)

    def outside(self, part: pa.Table) -> pa.Table:
        return part.filter(~self.holds(part))

    def may_meet(self, site: str, span: Span) -> bool:
        if not self.columns or site not in self.windows:
            return site in self.windows
        first, last = span(self.columns[0]), span(self.columns[-1])
        return any(last.end >= window.start and first.start <= window.end for window in self.windows[site])

    def covers(self, site: str, span: Span) -> bool:
        if not self.columns or site not in self.windows:
            return site in self.windows
        first, last = span(self.columns[0]), span(self.columns[-1])
        return any(last.start >= window.start and first.end <= window.end for window in self.windows[site])


def during(windows: Windows) -> Period:
    """Requests inside a window of their site."""
    return Period(windows, ("ts",))


def starting(windows: Windows) -> Period:
    """Sessions that start inside one."""
    return Period(windows, ("start",))


def of_site(site: str) -> str:
    escaped = "".join(c if c.isascii() and (c.isalnum() or c in " .-_") else f"\\U{ord(c):08x}" for c in site)
    return f"site = '{escaped}'"


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or "false"


def from_offsets(replaced: Iterable[tuple[str, int, int]]) -> str:
    """Lines of each site and source, from an offset on."""
    sources = defaultdict(list)
    for site, source, offset in replaced:
        sources[site, offset].append(f"{source}L")
    return any_of(
        f"{of_site(site)} AND source IN ({', '.join(ids)}) AND `offset` >= {offset}"
        for (site, offset), ids in sources.items()
    )


def moment(time: datetime) -> str:
    return f"TIMESTAMP '{time.isoformat(' ')}'"
