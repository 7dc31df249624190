"""Requests with their sessions' verdicts, and the report's summaries of verdicts."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from tsfinder.config import Settings
from tsfinder.report import groups, habits
from tsfinder.report.habits import Habits
from tsfinder.report.overview import Overview
from tsfinder.schemas import REQUESTS, VERDICTS
from tsfinder.sessions.windows import Windows
from tsfinder.spark import arrow
from tsfinder.spark.tables import Tables
from tsfinder.storage.parts import site_of
from tsfinder.storage.periods import Period, during
from tsfinder.storage.reader import totals

_SESSION_DAYS = "explode(sequence(date, date_from_unix_date(int(unix_seconds(`end`) div 86400))))"


def judged_requests(
    tables: Tables, windows: Windows, told_apart_by: str, columns: Sequence[str], of_verdict: Sequence[str]
) -> DataFrame:
    """`site`, `ts`, `visitor` and `columns` of the requests, and `of_verdict` of their sessions' verdicts."""
    names = ["client_ip"] if told_apart_by == "address" else ["client_ip", "user_agent"]
    visitor = sql.xxhash64(sql.concat_ws(" ", *(sql.coalesce(name, sql.lit("")) for name in names)))  # as with_visitor
    requests = tables.read(REQUESTS, during(windows)).withColumn("visitor", visitor)
    # With the day in the key, a request meets only a few of its visitor's sessions.
    sessions = tables.read(VERDICTS, Period(windows)).withColumn("day", sql.expr(_SESSION_DAYS))
    sessions = sessions.select(*{"site", "visitor", "start", "end", *of_verdict}, sql.col("day").alias("date"))
    joined = requests.join(sessions.hint("merge"), ["site", "visitor", "date"], "inner")
    wanted = dict.fromkeys(["site", "ts", "visitor", *columns, *of_verdict])
    return joined.where("ts BETWEEN start AND `end`").select(*wanted)


def overviews(tables: Tables) -> dict[str, Overview]:
    verdicts = tables.read(VERDICTS)
    buckets = arrow.task_count(verdicts.count(), arrow.BUCKET_ROWS // 2, 1)
    parcels = arrow.from_groups(verdicts, sql.xxhash64("client_ip"), buckets, arrow.summarising(Overview.of))
    return totals(arrow.by_site_summaries(parcels), Overview)


def habits_by_site(tables: Tables, windows: Windows, settings: Settings) -> dict[str, Habits]:
    requests = judged_requests(tables, windows, settings.sessions.visitor, habits.COLUMNS, groups.COLUMNS)
    summarise = arrow.summarising(lambda part: Habits.of(part, settings.of_site(site_of(part)).sessions.timezone))
    return totals(arrow.by_site_summaries(arrow.from_parts(requests, summarise)), Habits)
