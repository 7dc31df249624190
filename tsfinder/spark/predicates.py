"""SQL conditions. Delta takes them as text, and keeps that text in its log: no personal value may enter one."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from tsfinder.sessions.windows import Windows


def of_site(site: str) -> str:
    escaped = "".join(c if c.isascii() and (c.isalnum() or c in " .-_") else f"\\U{ord(c):08x}" for c in site)
    return f"site = '{escaped}'"


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or "false"


def overlapping(windows: Windows, start: str = "start", end: str = "end") -> str:
    """Rows whose time from `start` to `end` meets a window of their site."""
    return any_of(
        f"{of_site(site)} AND `{end}` >= {moment(window.start)} AND `{start}` <= {moment(window.end)}"
        for site, own in windows.items()
        for window in own
    )


def during(windows: Windows) -> str:
    """Requests inside a window of their site."""
    return overlapping(windows, "ts", "ts")


def from_offsets(replaced: Iterable[tuple[str, int, int]], column: str) -> str:
    """Rows of each site and source, from an offset on."""
    sources = defaultdict(list)
    for site, source, offset in replaced:
        sources[site, offset].append(f"{source}L")
    return any_of(
        f"{of_site(site)} AND source IN ({', '.join(ids)}) AND `{column}` >= {offset}"
        for (site, offset), ids in sources.items()
    )


def moment(time: datetime) -> str:
    return f"TIMESTAMP '{time.isoformat(' ')}'"
