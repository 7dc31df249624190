"""Conditions on rows. Delta takes them as SQL and keeps that text in its log, so no personal value may enter one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, flags
from tsfinder.sessions.windows import ALL_TIME, Window, Windows


@dataclass(frozen=True)
class Period:
    """The rows whose time, from the first of `columns` to the last, meets a window of their site."""

    windows: Windows
    columns: tuple[str, ...] = ("start", "end")

    @classmethod
    def of_sites(cls, sites: Iterable[str]) -> Self:
        return cls({site: [ALL_TIME] for site in sites}, ())

    @property
    def sql(self) -> str:
        """Sites that share a window share one condition, so that hundreds of sites still make a short one."""
        sharing = defaultdict(list)
        for site, windows in self.windows.items():
            for window in windows:
                sharing[window].append(site)
        return any_of(" AND ".join([of_sites(sites), *self._bounds(window)]) for window, sites in sharing.items())

    def holds(self, part: pa.Table) -> Bools:
        """`part` has rows of one site."""
        found = np.zeros(len(part), bool)
        for window in self.windows.get(part["site"][0].as_py(), ()) if len(part) else ():
            late_enough = pc.greater_equal(part[self.columns[-1]], window.start)
            found |= flags(pc.and_(late_enough, pc.less_equal(part[self.columns[0]], window.end)))
        return found

    def inside(self, part: pa.Table) -> pa.Table:
        kept = self.holds(part)
        return part if kept.all() else part.filter(kept)

    def _bounds(self, window: Window) -> Iterable[str]:
        if window.start > ALL_TIME.start:
            yield f"`{self.columns[-1]}` >= {moment(window.start)}"
        if window.end < ALL_TIME.end:
            yield f"`{self.columns[0]}` <= {moment(window.end)}"


def during(windows: Windows) -> Period:
    """The requests inside a window of their site."""
    return Period(windows, ("ts",))


def starting(windows: Windows) -> Period:
    """The sessions that start inside a window of their site."""
    return Period(windows, ("start",))


def of_sites(sites: Iterable[str]) -> str:
    return f"site IN ({', '.join(map(quoted, sites))})"


def quoted(text: str) -> str:
    escaped = "".join(c if c.isascii() and (c.isalnum() or c in " .-_") else f"\\U{ord(c):08x}" for c in text)
    return f"'{escaped}'"


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or "false"


def from_offsets(replaced: Iterable[tuple[str, int, int]]) -> str:
    """The lines of each site and source, from an offset on."""
    sources = defaultdict(list)
    for site, source, offset in replaced:
        sources[site, offset].append(f"{source}L")
    return any_of(
        f"{of_sites([site])} AND source IN ({', '.join(ids)}) AND `offset` >= {offset}"
        for (site, offset), ids in sources.items()
    )


def moment(time: datetime) -> str:
    return f"TIMESTAMP '{time.isoformat(' ')}'"
