"""Aggregates and exports of the verdicts, for the driver."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from tsfinder.columns import Floats, decoded, flags
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.report.drift import moments
from tsfinder.report.exports import SESSION_COLUMNS
from tsfinder.schemas import FEATURES, VERDICTS
from tsfinder.sessions.windows import Windows
from tsfinder.spark.parts import site_of
from tsfinder.spark.predicates import starting
from tsfinder.spark.tables import Tables


def daily_verdicts(tables: Tables) -> list[dict[str, Any]]:
    """Sessions and requests by site, date, verdict and basis. A key can come more than once."""
    keys = ["site", "date", "verdict", "basis"]

    def count(part: pa.Table) -> list[dict[str, Any]]:
        totals = part.group_by(keys).aggregate([([], "count_all"), ("requests", "sum")])
        return decoded(totals).rename_columns({"count_all": "sessions", "requests_sum": "requests"}).to_pylist()

    return tables.scan(VERDICTS, [*keys, "requests"]).flatMap(count).collect()


def heaviest_undeclared(verdicts: DataFrame, count: int) -> pa.Table:
    """For each site, the visitors with most requests that behaviour alone showed to be crawlers."""
    undeclared = verdicts.where("verdict = 'crawler' AND basis = 'behaviour'")
    visitors = undeclared.groupBy("site", "client_ip", "user_agent").agg(
        F.count("*").alias("sessions"), F.sum("requests").alias("requests"), F.avg("score").alias("score")
    )
    rank = F.row_number().over(Window.partitionBy("site").orderBy(F.desc("requests"), "client_ip", "user_agent"))
    return visitors.withColumn("rank", rank).where(F.col("rank") <= count).toArrow().sort_by("rank")


def campaigns(verdicts: DataFrame, count: int) -> pa.Table:
    """Each site's largest campaigns, by addresses."""
    sizes = F.count_distinct("client_ip").alias("addresses"), F.count_distinct("user_agent").alias("agents")
    span = F.count("*").alias("sessions"), F.min("start").alias("start"), F.max("end").alias("end")
    found = verdicts.where("basis = 'campaign'").groupBy("site", "campaign").agg(*sizes, *span)
    rank = F.row_number().over(Window.partitionBy("site").orderBy(F.desc("addresses"), "campaign"))
    return found.withColumn("rank", rank).where(F.col("rank") <= count).toArrow().sort_by("rank")


def feature_moments(tables: Tables, windows: Windows, newest: Mapping[str, date]) -> dict[tuple[str, bool], Floats]:
    """By site, for its `newest` day and for the rest of its window."""

    def measure(part: pa.Table) -> Iterator[tuple[tuple[str, bool], Floats]]:
        site = site_of(part)
        is_newest = flags(pc.equal(part["date"], newest[site]))
        return (((site, side), moments(part.filter(is_newest == side))) for side in set(is_newest.tolist()))

    totals: dict[tuple[str, bool], Floats] = {}
    for key, own in tables.scan(FEATURES, ["date", *FEATURE_NAMES], starting(windows)).flatMap(measure).collect():
        totals[key] = totals.get(key, 0) + own
    return totals


def session_batches(sessions: DataFrame, verdicts: DataFrame) -> Iterator[pa.RecordBatch]:
    """The export's rows in order, a partition at a time."""
    decided = verdicts.select("session_id", "score", "verdict", "basis", "identity", "model_version")
    rows = sessions.join(decided, "session_id", "inner").select(SESSION_COLUMNS.names)

    def serialise(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch({"batch": [batch.cast(SESSION_COLUMNS).serialize().to_pybytes()]})

    for row in rows.orderBy("site", "start", "session_id").mapInArrow(serialise, "batch binary").toLocalIterator():
        yield pa.ipc.read_record_batch(pa.py_buffer(row.batch), SESSION_COLUMNS)
