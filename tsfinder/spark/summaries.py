"""Aggregates of the tables, for the driver."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import reduce
from operator import iadd
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Floats, Ints, decoded, flags, map_distinct
from tsfinder.config import Settings
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.features.traces import hashed
from tsfinder.report import groups, habits
from tsfinder.report.drift import moments
from tsfinder.report.habits import Habits
from tsfinder.report.overview import Overview, Row, latest, latest_people
from tsfinder.schemas import FEATURES, REJECTS, VERDICTS
from tsfinder.sessions.windows import Windows
from tsfinder.spark.judged import judged_requests
from tsfinder.spark.parts import Buckets, Parts, shuffled, site_of, summaries_by_site
from tsfinder.spark.predicates import starting
from tsfinder.spark.tables import Tables

Sum = TypeVar("Sum", bound=Any)


def daily_verdicts(tables: Tables) -> list[Row]:
    """Sessions and requests by site, date, verdict and basis. A key can come more than once."""
    keys = ["site", "date", "verdict", "basis"]

    def count(part: pa.Table) -> list[Row]:
        totals = part.group_by(keys).aggregate([([], "count_all"), ("requests", "sum")])
        return decoded(totals).rename_columns({"count_all": "sessions", "requests_sum": "requests"}).to_pylist()

    return tables.scan(VERDICTS, [*keys, "requests"]).flatMap(count).collect()


def feature_moments(tables: Tables, windows: Windows, newest: Mapping[str, date]) -> dict[tuple[str, bool], Floats]:
    """By site, for its `newest` day and for the rest of its window."""

    def measure(part: pa.Table) -> Iterator[tuple[tuple[str, bool], Floats]]:
        site = site_of(part)
        is_newest = flags(pc.equal(part["date"], newest[site]))
        return (((site, bool(side)), moments(part, is_newest == side)) for side in np.unique(is_newest))

    totals: dict[tuple[str, bool], Floats] = {}
    for key, own in tables.scan(FEATURES, ["date", *FEATURE_NAMES], starting(windows)).flatMap(measure).collect():
        totals[key] = totals.get(key, 0) + own
    return totals


def overviews(tables: Tables) -> dict[str, Overview]:
    buckets = Buckets.sized(tables.sizes(VERDICTS), tables.parallelism)
    return _by_site(
        shuffled([tables.scan(VERDICTS, VERDICTS.schema.names)], by_address, buckets), Overview.of, Overview
    )


def habits_by_site(tables: Tables, windows: Windows, settings: Settings) -> dict[str, Habits]:
    requests = judged_requests(tables, windows, settings.sessions.visitor, habits.COLUMNS, groups.COLUMNS)
    return _by_site(requests, lambda part: Habits.of(part, settings.of_site(site_of(part)).sessions.timezone), Habits)


def reject_reasons(tables: Tables) -> dict[str, Counter[str]]:
    return _by_site(tables.scan(REJECTS, ["reason"]), lambda part: Counter(part["reason"].to_pylist()), Counter)


def sessions_and_people(tables: Tables, address: str) -> tuple[list[Row], dict[str, list[Row]]]:
    """An address's verdicts in order, and those that stand for each site's people."""

    def pick(part: pa.Table) -> tuple[str, list[Row], list[Row]]:
        return site_of(part), part.filter(pc.field("client_ip") == address).to_pylist(), latest_people(part)

    sessions, people = [], defaultdict[str, list[Row]](list)
    for site, own, others in tables.scan(VERDICTS, VERDICTS.schema.names).map(pick).collect():
        sessions += own
        people[site] = latest(people[site] + others)
    return sorted(sessions, key=lambda row: (row["site"], row["start"], row["session_id"])), people


def by_address(part: pa.Table) -> Ints:
    return np.asarray(map_distinct(part["client_ip"], hashed, pa.int64()))


def _by_site(parts: Parts, summarise: Callable[[pa.Table], Sum], nothing: Callable[[], Sum]) -> dict[str, Sum]:
    totals = {site: reduce(iadd, own, nothing()) for site, own in summaries_by_site(parts, summarise).items()}
    return defaultdict(nothing, totals)
