"""Which sessions one run of `features` builds, and what it must read for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Self

import pyarrow as pa

from tsfinder import config
from tsfinder.features.long_sessions import summary_ends
from tsfinder.schemas import SESSIONS
from tsfinder.sessions.windows import ALL_TIME, DAY, Window, Windows, midnight, whole_days
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import Reader

_STRADDLER = ("session_id", "visitor", "client_ip", "start", "end")


@dataclass(frozen=True)
class Scope:
    windows: Windows
    """Every session that meets one of these is built."""
    straddling: Mapping[str, pa.Table]
    """By site, the stored sessions that reach out of a window. Nothing outside the windows has changed."""
    resumed: list[str]
    """The ids of those that go on from their summaries, and are not read from their starts."""
    cut_short: Mapping[str, list[int]]
    """By site, the visitors whose straddling session has lost its first requests to `expire`."""
    read: Windows
    """The whole days whose requests are needed."""
    history: Windows
    """The days whose stored counts the sessions look back on."""

    @classmethod
    def of(
        cls, windows: Windows, expired_before: Mapping[str, date], reader: Reader, settings: config.Sessions
    ) -> Self:
        partial = {site: spans for site, spans in windows.items() if spans != [ALL_TIME]}
        found = reader.summaries(SESSIONS, [*_STRADDLER, "summary"], _straddlers, _edges(partial)) if partial else {}
        straddling = {site: pa.concat_tables(parts) for site, parts in found.items()}
        read = {site: [*spans] for site, spans in windows.items()}
        starts: dict[str, list[Window]] = {site: [] for site in partial}
        resumed, cut_short = [], {site: list[int]() for site in windows}
        for site, sessions in straddling.items():
            first_kept = midnight(expired_before.get(site, date.min))
            for row in sessions.to_pylist():
                # A summary is dropped with the first request that it covers, so that it outlives no retention.
                resumes = row["start"] >= first_kept and _can_resume(row, windows[site])
                resumed += [row["session_id"]] * resumes
                read[site].append(Window(summary_ends(row["end"]) if resumes else row["start"], row["end"]))
                starts[site].append(Window(row["start"], row["start"]))
                if row["start"] < first_kept + timedelta(minutes=settings.gap_minutes):
                    cut_short[site].append(row["visitor"])
        history = whole_days({site: read[site] + starts[site] for site in partial}, settings.history_days)
        return cls(windows, straddling, resumed, cut_short, whole_days(read), history)

    @property
    def edges(self) -> Period:
        return _edges(self.windows)

    @property
    def recounted_days(self) -> Windows:
        """The days that lie wholly inside a window."""
        return {site: [w for w in map(_days_inside, spans) if w.start <= w.end] for site, spans in self.windows.items()}

    @property
    def recounted(self) -> Period:
        """The daily counts that are replaced: all of their sessions are built again."""
        return Period(self.recounted_days, ("day", "counted_on"))


def _edges(windows: Windows) -> Period:
    return Period({site: [Window(t, t) for w in spans for t in (w.start, w.end)] for site, spans in windows.items()})


def _straddlers(sessions: pa.Table) -> pa.Table:
    return sessions.select(_STRADDLER).append_column("has_summary", sessions["summary"].is_valid())


def _can_resume(session: dict[str, Any], windows: list[Window]) -> bool:
    cut: datetime = summary_ends(session["end"])
    return session["has_summary"] and not any(w.start <= cut and w.end >= session["start"] for w in windows)


def _days_inside(window: Window) -> Window:
    if window == ALL_TIME:
        return window
    return Window(midnight((window.start - DAY.resolution).date()) + DAY, midnight(window.end.date()) - DAY.resolution)
