"""Giving sessions their context features and their final labels, with one shuffle of the sessions."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints
from tsfinder.config import Settings
from tsfinder.features.history import Demand
from tsfinder.features.lookback import Lookback
from tsfinder.labels.evidence import has_unlisted_agent
from tsfinder.labels.finishing import with_context
from tsfinder.schemas import SESSIONS
from tsfinder.sessions.windows import Windows
from tsfinder.spark.parts import Buckets, Parts, has_rows, shuffled, site_of, summaries_by_site
from tsfinder.spark.predicates import Period, starting
from tsfinder.spark.tables import Tables

SESSION_WEIGHT = 3
"""Makes a bucket of sessions about as large as one of requests."""

_HISTORY = ["site", "date", "visitor", "client_ip", "label_source", "trace"]


class _Tally(NamedTuple):
    demand: Demand
    """Counts by hashed URL and day, which are few enough for every task."""
    shuffled: int
    """How many of the sessions go into buckets."""


def add_context(
    tables: Tables, described: Parts, windows: Windows, past: Windows, settings: Settings
) -> tuple[Parts, int]:
    """FINISHED_SESSION rows, and their number. It reads `described` twice.

    Stored sessions of the `past` that lie outside the `windows` are history for the new ones. All count towards demand,
    but only those that a new one looks back on are shuffled: one session of many weeks makes the `past` that long.
    """

    def as_history(part: pa.Table) -> pa.Table:
        return (
            _traced(Period(windows).outside(part))
            .select(_HISTORY)
            .cast(pa.schema(map(SESSIONS.schema.field, _HISTORY)))
        )

    def needed(part: pa.Table) -> pa.Table:
        return part.filter(lookbacks.value[site_of(part)].holds(part))

    window = settings.sessions.history_days
    count, fresh = _count_and_survey(described, window)
    lookbacks = tables.context.broadcast({site: Lookback.merged(own for _, own in fresh[site]) for site in fresh})
    stored = tables.scan(SESSIONS, [*_HISTORY, "end"], starting({site: past[site] for site in fresh}))
    history = stored.map(as_history).filter(has_rows)
    earlier = summaries_by_site(history, lambda part: _Tally(_demand(part), len(needed(part))))
    tallies = {site: [*(own for own, _ in fresh[site]), *earlier.get(site, ())] for site in fresh}
    demand = tables.context.broadcast(
        {site: Demand.merged([each.demand for each in own]).over(window) for site, own in tallies.items()}
    )
    totals = {site: SESSION_WEIGHT * sum(each.shuffled for each in own) for site, own in tallies.items()}
    buckets = Buckets.sized(dict.fromkeys(windows, 0) | totals, tables.parallelism)

    def region(part: pa.Table) -> Ints:
        return np.asarray(pc.coalesce(pc.struct_field(part["trace"], "region"), part["visitor"]))

    def finish(bucket: pa.Table) -> pa.Table:
        return with_context(bucket, demand.value.get(site_of(bucket)), settings)

    gathered = shuffled([described, history.map(needed).filter(has_rows)], region, buckets)
    return gathered.filter(lambda bucket: "session_id" in bucket.column_names).map(finish), count


def _traced(sessions: pa.Table) -> pa.Table:
    return sessions.filter(sessions["trace"].is_valid())


def _demand(traced: pa.Table) -> Demand:
    return Demand.of(traced, has_unlisted_agent(traced))


def _count_and_survey(new: Parts, window: int) -> tuple[int, dict[str, list[tuple[_Tally, Lookback]]]]:
    """The number of new sessions; and by site, a summary of each part that has any with a trace."""

    def summarise(part: pa.Table) -> tuple[int, tuple[_Tally, Lookback] | None]:
        if not len(traced := _traced(part.select(_HISTORY))):
            return len(part), None
        return len(part), (_Tally(_demand(traced), len(traced)), Lookback.of(traced, window))

    summaries = summaries_by_site(new, summarise)
    found = {site: [summary for _, summary in own if summary] for site, own in summaries.items()}
    count = sum(size for own in summaries.values() for size, _ in own)
    return count, {site: own for site, own in found.items() if own}
