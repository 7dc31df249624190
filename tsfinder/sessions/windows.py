"""The stretches of time in which sessions must be rebuilt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Window:
    """Both ends are included. A session belongs to a window if any moment of it lies inside."""

    start: datetime
    end: datetime


ALL_TIME = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2250, 1, 1, tzinfo=UTC))

Windows = Mapping[str, list[Window]]
"""By site."""


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def affected_by(days: Iterable[date], gap: timedelta, days_after: int) -> list[Window]:
    """Where requests added to or removed from `days` can change a session or its label.

    Such a request can join or split only sessions that come within `gap` of it.
    """
    return merged(Window(midnight(day) - gap, midnight(day) + DAY * (1 + days_after) + gap) for day in days)


def whole_days(windows: Windows, days_before: int = 0) -> Windows:
    return {
        site: merged(
            Window(midnight(w.start.date()) - days_before * DAY, midnight(w.end.date()) + DAY - DAY.resolution)
            for w in spans
        )
        for site, spans in windows.items()
    }


def merged(windows: Iterable[Window]) -> list[Window]:
    joined: list[Window] = []
    for window in sorted(windows, key=lambda window: window.start):
        if joined and window.start <= joined[-1].end:
            window = Window(joined[-1].start, max(joined.pop().end, window.end))
        joined.append(window)
    return joined


def recent_days(days: Iterable[date], count: int, as_of: date | None) -> tuple[date, date]:
    """The first and last of the `count` days that end at `as_of`, else at the newest of `days`.

    The clock serves only to disbelieve: one line dated in the future must not make all others old.
    """
    days = list(days)
    tomorrow = datetime.now(UTC).date() + DAY
    last = as_of or max((day for day in days if day <= tomorrow), default=max(days))
    return date.fromordinal(max(last.toordinal() - count + 1, date(1970, 1, 1).toordinal())), last
