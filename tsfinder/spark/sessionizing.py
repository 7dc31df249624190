"""Building sessions from requests, with one shuffle of the requests."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tsfinder.config import Settings
from tsfinder.labels.label import CRAWLER, ROBOTS_TXT, UNLISTED
from tsfinder.labels.labeller import Labeller
from tsfinder.resources import EXTENSIONS
from tsfinder.resources import ROBOTS_TXT as ROBOTS_PATH
from tsfinder.schemas import DESCRIBED_SESSION, FEATURES
from tsfinder.sessions import table, urls
from tsfinder.sessions.windows import DAY, Window, Windows, merged, midnight
from tsfinder.spark.buckets import bucketed
from tsfinder.spark.contextualizing import add_context
from tsfinder.spark.predicates import during, overlapping
from tsfinder.spark.tables import spark_schema


@dataclass(frozen=True)
class _Overview:
    requests: Counter[str]
    hosts: dict[tuple[str, date], frozenset[str]]


@contextmanager
def build_sessions(
    requests: DataFrame, existing: DataFrame | None, windows: Windows, settings: Settings, labeller: Labeller
) -> Iterator[DataFrame]:
    """Every session that meets a window, as FINISHED_SESSION rows that are cached while the block runs.

    A session that reaches out of a window is found among the `existing` ones, since nothing outside has changed.
    """
    requests = requests.withColumn("visitor", _visitor(settings))
    selected, reach = requests.where(during(windows)), _whole_days(windows)
    if existing is not None and len(straddling := _straddling(existing, windows)):
        spans = straddling.group_by("site").aggregate([("start", "min"), ("end", "max")]).to_pylist()
        extra = {span["site"]: Window(span["start_min"], span["end_max"]) for span in spans}
        reach = _whole_days({site: [*own, extra.get(site, own[0])] for site, own in windows.items()})
        visitors = F.broadcast(requests.sparkSession.createDataFrame(straddling.select(["site", "visitor"])))
        outside = requests.where(during(reach)).where(f"NOT ({during(windows)})")
        selected = selected.unionByName(outside.join(visitors, ["site", "visitor"], "left_semi"))
    overview = _overview(requests.where(during(reach)))
    sessions = _describe(selected, overview, settings, labeller).where(overlapping(windows))
    past = _whole_days(reach, settings.sessions.history_days)
    if existing is not None:
        existing = existing.where(overlapping(past, end="start")).where(f"NOT ({overlapping(windows)})")
    described = _mark_robots(sessions, requests.where(during(past)), settings).persist()
    try:
        finished = add_context(described, existing, windows, settings).persist()
        try:
            yield finished
        finally:
            finished.unpersist()
    finally:
        described.unpersist()


def feature_rows(sessions: DataFrame) -> DataFrame:
    return sessions.where("features IS NOT NULL").select(*FEATURES.schema.names[:5], "features.*")


def _visitor(settings: Settings) -> Column:
    keys = ["client_ip"] if settings.sessions.visitor == "address" else ["client_ip", "user_agent"]
    return F.xxhash64(F.concat_ws(" ", *(F.coalesce(key, F.lit("")) for key in keys)))


def _straddling(sessions: DataFrame, windows: Windows) -> pa.Table:
    edges = {site: [Window(edge, edge) for w in own for edge in (w.start, w.end)] for site, own in windows.items()}
    return sessions.where(overlapping(edges)).select("site", "visitor", "start", "end").toArrow()


def _whole_days(windows: Windows, days_before: int = 0) -> Windows:
    last_moment = DAY - timedelta(microseconds=1)
    return {
        site: merged(
            Window(midnight(w.start.date()) - days_before * DAY, midnight(w.end.date()) + last_moment) for w in own
        )
        for site, own in windows.items()
    }


def _overview(requests: DataFrame) -> _Overview:
    """How many requests each site has, and its own hosts on each day."""

    def named(*kinds: str) -> Column:
        return F.col("path").rlike(rf"(?i)\.(?:{'|'.join(name for kind in kinds for name in EXTENSIONS[kind])})$")

    served = F.col("referrer").isNotNull() & (F.col("status") < 400) & (F.col("path") != ROBOTS_PATH)
    from_deep_path = F.col("referrer").rlike(r"^[^/]*//[^/?#]*/[^?#]")
    evidence = F.when(served, F.when(named("style", "script"), "style").when(named("image") | from_deep_path, "link"))
    origin = F.when(evidence.isNotNull(), F.substring_index("referrer", "/", 3))
    counts = requests.groupBy("site", "date", evidence.alias("evidence"), origin.alias("origin")).count()

    totals = Counter[str]()
    votes: dict[tuple[str, date], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row in counts.toArrow().to_pylist():
        totals[row["site"]] += row["count"]
        if referrer := urls.split_referrer(row["origin"]):
            votes[row["site"], row["date"]][row["evidence"]][referrer[0]] += row["count"]
    return _Overview(totals, {key: urls.own_hosts(own["style"], own["link"]) for key, own in votes.items()})


def _describe(requests: DataFrame, overview: _Overview, settings: Settings, labeller: Labeller) -> DataFrame:
    context = requests.sparkSession.sparkContext
    shared = context.broadcast((labeller, overview.hosts))

    def describe_bucket(bucket: pa.Table) -> pa.Table:
        labeller, inferred = shared.value
        site = bucket["site"][0].as_py()
        own = settings.of_site(site).sessions
        given = frozenset(map(urls.bare_host, own.hosts))
        sessions = table.sessions_of(bucket, own)
        columns = table.describe(sessions) | labeller.of_sessions(sessions)
        columns |= table.features_of(
            sessions, lambda day: given or inferred.get((site, day), frozenset()), own.timezone
        )
        columns["campaign"] = pa.nulls(len(sessions.first), pa.string())
        return pa.table(columns).select(DESCRIBED_SESSION.names).cast(DESCRIBED_SESSION)

    grouped = bucketed(requests.select(*table.REQUEST_COLUMNS), F.col("visitor"), overview.requests)
    return grouped.applyInArrow(describe_bucket, spark_schema(DESCRIBED_SESSION))


def _mark_robots(sessions: DataFrame, requests: DataFrame, settings: Settings) -> DataFrame:
    """Labels the unlisted sessions of whoever asked for /robots.txt on their days or shortly before."""
    if settings.labels.robots_txt == "off":
        return sessions
    key = ["site", "visitor" if settings.labels.robots_txt == "visitor" else "client_ip"]
    asking = requests.where(F.col("path") == ROBOTS_PATH)
    asked_on = asking.groupBy(*key).agg(F.collect_set("date").alias("asked_on"))
    earliest, latest = F.date_sub("date", settings.sessions.history_days), F.to_date("end")
    asked = F.exists("asked_on", lambda day: day.between(earliest, latest))
    marked = asked & (F.col("label_source").isNull() | (F.col("label_source") == UNLISTED))
    return sessions.join(F.broadcast(asked_on), key, "left").withColumns(
        {
            "label": F.when(marked, CRAWLER).otherwise(F.col("label")),
            "label_source": F.when(marked, ROBOTS_TXT).otherwise(F.col("label_source")),
        }
    )
