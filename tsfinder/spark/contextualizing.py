"""Giving sessions their context features and their final labels, with one shuffle of the sessions."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints
from tsfinder.config import Settings
from tsfinder.labels.evidence import has_unlisted_agent
from tsfinder.labels.finishing import with_context
from tsfinder.schemas import SESSIONS
from tsfinder.sessions.history import WHOLE_SITE, Demand
from tsfinder.sessions.windows import Windows
from tsfinder.spark.parts import Buckets, Parts, has_rows, shuffled, site_of
from tsfinder.spark.predicates import Period, starting
from tsfinder.spark.tables import Tables

SESSION_WEIGHT = 3
"""Makes a bucket of sessions about as large as one of requests."""

_HISTORY = ["site", "date", "visitor", "client_ip", "label_source", "trace"]


def add_context(
    tables: Tables, described: Parts, windows: Windows, past: Windows, settings: Settings
) -> tuple[Parts, int]:
    """FINISHED_SESSION rows, and their number. It reads `described` twice.

    Stored sessions of the `past` that lie outside the `windows` are history for the new ones.
    """

    def as_history(part: pa.Table) -> pa.Table:
        return (
            _traced(Period(windows).outside(part))
            .select(_HISTORY)
            .cast(pa.schema(map(SESSIONS.schema.field, _HISTORY)))
        )

    history = tables.scan(SESSIONS, [*_HISTORY, "end"], starting(past)).map(as_history).filter(has_rows)
    count, daily = _demand(described.map(lambda part: part.select(_HISTORY)), history)
    window = settings.sessions.history_days
    demand = tables.context.broadcast({site: own.over(window) for site, own in daily.items()})
    totals = {site: SESSION_WEIGHT * int(own.interest[own.keys == WHOLE_SITE, 0].sum()) for site, own in daily.items()}
    buckets = Buckets.sized(dict.fromkeys(windows, 0) | totals, tables.parallelism)

    def region(part: pa.Table) -> Ints:
        return np.asarray(pc.coalesce(pc.struct_field(part["trace"], "region"), part["visitor"]))

    def finish(bucket: pa.Table) -> pa.Table:
        return with_context(bucket, demand.value.get(site_of(bucket)), settings)

    gathered = shuffled([described, history], region, buckets)
    return gathered.filter(lambda bucket: "session_id" in bucket.column_names).map(finish), count


def _traced(sessions: pa.Table) -> pa.Table:
    return sessions.filter(sessions["trace"].is_valid())


def _demand(new: Parts, history: Parts) -> tuple[int, dict[str, Demand]]:
    """The number of new sessions; and counts by hashed URL and day, which are few enough for every task."""

    def summarise(part: pa.Table) -> tuple[str, int, Demand | None]:
        traced = _traced(part)
        return site_of(part), len(part), Demand.of(traced, has_unlisted_agent(traced)) if len(traced) else None

    fresh, by_site = new.map(summarise).collect(), defaultdict[str, list[Demand]](list)
    for site, _, demand in (*fresh, *history.map(summarise).collect()):
        by_site[site] += [demand] if demand else []
    return sum(count for _, count, _ in fresh), {site: Demand.merged(own) for site, own in by_site.items() if own}
