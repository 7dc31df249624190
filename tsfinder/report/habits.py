"""What crawlers fetch, and when they and people come. Habits of disjoint sets of requests can be added together."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from tsfinder.columns import Ints, distinct
from tsfinder.features.session import local_seconds
from tsfinder.labels.label import HUMAN
from tsfinder.report import groups

COLUMNS = ("path", "bytes", "utc_offset")

_KEPT_PATHS = 1000
"""`Habits.of` keeps this many of the most fetched paths. A path that misses the cut in some calls is undercounted."""

_HOURS_A_WEEK = 7 * 24
_MONDAY = 4 * 24
"""Hours from the start of 1970 to its first Monday."""


def _week() -> Ints:
    return np.zeros(_HOURS_A_WEEK, np.int64)


@dataclass
class Habits:
    crawler_hours: Ints = field(default_factory=_week)
    """Requests by local hour, from Monday at 00:00."""
    people_hours: Ints = field(default_factory=_week)
    requests: Counter[str] = field(default_factory=Counter)
    """Crawlers' requests, by path."""
    unlisted: Counter[str] = field(default_factory=Counter)
    bytes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, requests: pa.Table, timezone: str) -> Self:
        """From COLUMNS, with `ts` and each request's verdict."""
        group, hour = groups.groups_of(requests), (local_seconds(requests, timezone) // 3600 - _MONDAY) % _HOURS_A_WEEK
        crawler = groups.among(group, groups.CRAWLERS)
        hours = (np.bincount(hour[mask], minlength=_HOURS_A_WEEK) for mask in (crawler, groups.among(group, (HUMAN,))))
        habits = cls(next(hours), next(hours))
        paths, codes = distinct(requests["path"])
        weights = crawler, groups.among(group, groups.UNLISTED), crawler * np.asarray(requests["bytes"].fill_null(0))
        totals = [np.bincount(codes, weight) for weight in weights]
        kept = [code for code in np.argsort(-totals[0])[:_KEPT_PATHS] if totals[0][code] and paths[code]]
        for counter, total in zip((habits.requests, habits.unlisted, habits.bytes), totals, strict=True):
            counter.update({paths[code]: int(total[code]) for code in kept})
        return habits

    def __iadd__(self, other: "Habits") -> Self:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        return self

    def most_fetched(self, count: int) -> list[str]:
        return sorted(self.requests, key=lambda path: (-self.requests[path], path))[:count]
