"""Features with labels: the rows that clients are made of."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from tsfinder.federated.dataset import Split
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.sessions.windows import Windows
from tsfinder.spark.predicates import any_of, moment, of_site, overlapping

POOL_SPLIT = Split(datetime.fromtimestamp(1, UTC), datetime.fromtimestamp(1, UTC))


def rows(features: DataFrame, sessions: DataFrame, windows: Windows) -> DataFrame:
    recent = overlapping(windows, end="start")
    labels = sessions.where(recent).where("label IS NOT NULL")
    labels = labels.select("session_id", "visitor", "label", "label_source", "crawler_name")
    return features.where(recent).join(labels, "session_id", "inner")


def by_lists(sessions: DataFrame) -> DataFrame:
    """Labelled as in the paper: a crawler if a list names its agent or its visitor ever asked for /robots.txt."""
    source = F.col("label_source")
    asked = F.bool_or(source == ROBOTS_TXT).over(Window.partitionBy("site", "visitor"))
    label = F.when(source == OVERRIDE, F.col("label")).when(source.isin(*AGENT_LISTS) | asked, CRAWLER)
    return sessions.withColumn("label", label.when(source.isNotNull(), HUMAN))


def pooled(labelled: DataFrame, splits: Mapping[str, Split]) -> DataFrame:
    """Every site's training sessions as those of one site, to be split by POOL_SPLIT."""
    training = any_of(
        f"{of_site(site)} AND unix_seconds(start) <= unix_seconds({moment(own.train_until)})"
        for site, own in splits.items()
    )
    return labelled.where(training).withColumns(
        {"site": F.lit("pooled"), "start": F.expr(moment(POOL_SPLIT.train_until))}
    )
