"""Aggregates and exports of the verdicts, for the driver."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from tsfinder.feature_set import FEATURES
from tsfinder.report.exports import SESSION_COLUMNS
from tsfinder.sessions.windows import Windows
from tsfinder.spark.predicates import any_of, of_site, overlapping


def daily_verdicts(verdicts: DataFrame) -> pa.Table:
    """Sessions and requests by site, date, verdict and basis."""
    totals = F.count("*").alias("sessions"), F.sum("requests").alias("requests")
    return verdicts.groupBy("site", "date", "verdict", "basis").agg(*totals).toArrow()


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


def feature_moments(features: DataFrame, windows: Windows, newest: Mapping[str, date]) -> pa.Table:
    """Each feature's mean and variance by site, for its `newest` day and for the rest of its window.

    Counts, times and sizes are taken as log(1 + x), as the model takes them.
    """
    is_newest = F.expr(any_of(f"{of_site(site)} AND date = '{day}'" for site, day in newest.items()))
    values = {f.name: f.name if f.unit == "share" else f"log1p({f.name})" for f in FEATURES}
    moments = [F.expr(f"array(avg({value}), var_pop({value}))").alias(name) for name, value in values.items()]
    recent = features.where(overlapping(windows, end="start"))
    return recent.groupBy("site", is_newest.alias("newest")).agg(*moments).toArrow()


def session_batches(sessions: DataFrame, verdicts: DataFrame) -> Iterator[pa.RecordBatch]:
    """The export's rows in order, a partition at a time."""
    decided = verdicts.select("session_id", "score", "verdict", "basis", "identity", "model_version")
    rows = sessions.join(decided, "session_id", "inner").select(SESSION_COLUMNS.names)

    def serialise(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch({"batch": [batch.cast(SESSION_COLUMNS).serialize().to_pybytes()]})

    for row in rows.orderBy("site", "start", "session_id").mapInArrow(serialise, "batch binary").toLocalIterator():
        yield pa.ipc.read_record_batch(pa.py_buffer(row.batch), SESSION_COLUMNS)
