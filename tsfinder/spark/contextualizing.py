"""Giving sessions their context features and their final labels, with one shuffle of the sessions."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tsfinder.config import Settings
from tsfinder.labels.evidence import has_unlisted_agent
from tsfinder.labels.finishing import with_context
from tsfinder.schemas import FINISHED_SESSION
from tsfinder.sessions.history import WHOLE_SITE, Demand
from tsfinder.spark.buckets import bucketed
from tsfinder.spark.tables import spark_schema

_HISTORY_COLUMNS = ("site", "date", "visitor", "client_ip", "label_source", "trace")
_REQUESTS_PER_SESSION = 3
"""Makes a bucket of sessions about as large as one of requests."""


def add_context(sessions: DataFrame, earlier: DataFrame | None, sites: Iterable[str], settings: Settings) -> DataFrame:
    """`earlier` are the stored sessions that the new ones can look back on."""
    if earlier is not None:
        history = earlier.where("trace IS NOT NULL").select(*_HISTORY_COLUMNS)
        sessions = sessions.unionByName(history, allowMissingColumns=True)
    daily = _demand(sessions.where("trace IS NOT NULL").select(*_HISTORY_COLUMNS))
    totals = {
        site: _REQUESTS_PER_SESSION * int(own.interest[own.keys == WHOLE_SITE, 0].sum()) for site, own in daily.items()
    }
    window = settings.sessions.history_days
    demand = sessions.sparkSession.sparkContext.broadcast({site: own.over(window) for site, own in daily.items()})

    def finish_bucket(bucket: pa.Table) -> pa.Table:
        return with_context(bucket, demand.value.get(bucket["site"][0].as_py()), settings)

    grouped = bucketed(sessions, F.coalesce("trace.region", "visitor"), dict.fromkeys(sites, 0) | totals)
    return grouped.applyInArrow(finish_bucket, spark_schema(FINISHED_SESSION))


def _demand(sessions: DataFrame) -> dict[str, Demand]:
    """Counts by hashed URL and day, which are few enough for the driver and for every task."""

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = defaultdict(list)
        for table in map(pa.table, batches):
            for site in pc.unique(table["site"]).to_pylist():
                own = table.filter(pc.field("site") == site)
                parts[site].append(Demand.of(own, has_unlisted_agent(own)))
        for site, own in parts.items():
            yield pa.record_batch({"site": [site], "demand": [pickle.dumps(Demand.merged(own))]})

    by_site = defaultdict(list)
    for row in sessions.mapInArrow(count, "site string, demand binary").collect():
        by_site[row.site].append(pickle.loads(row.demand))
    return {site: Demand.merged(parts) for site, parts in by_site.items()}
