"""Features with labels: the rows that clients are made of."""

from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from tsfinder.config import Settings, Training
from tsfinder.federated.dataset import Split
from tsfinder.labels.corrections import Corrections
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.schemas import FEATURES, SESSIONS
from tsfinder.sessions.windows import Windows
from tsfinder.spark import arrow
from tsfinder.spark.tables import Tables
from tsfinder.spark.timelines import Timeline, of_site, timelines
from tsfinder.storage.periods import starting

_EARLIEST = datetime.fromtimestamp(1, UTC)
"""A start that falls into every training period."""

POOL = "pooled"
POOL_SPLIT = Split(_EARLIEST, _EARLIEST)

_LABELS = ("session_id", "visitor", "label", "label_source", "crawler_name")
_CORRECTED = pa.schema([*map(SESSIONS.schema.field, ("site", "start", *_LABELS)), ("corrected", pa.bool_())])


def labelled_rows(
    tables: Tables, windows: Windows, settings: Settings, corrections: Corrections | None
) -> tuple[DataFrame, dict[str, Split]]:
    """Each site's rows, sampled down to `training.max_sessions` for each client, and where its periods end.

    Without `corrections`, the labels are the paper's.
    """
    labels = tables.read(SESSIONS, starting(windows)).withColumn("corrected", sql.lit(False))
    labels = labels if corrections else labels.withColumn("label", _by_lists())
    labels = labels.where("trace.pages IS NOT NULL")  # only these have features
    if corrections and corrections.columns:
        labels = arrow.mapped(labels.select(*_LABELS, *corrections.columns), corrections.applied, _CORRECTED)
    labels = labels.where("label IS NOT NULL")
    lines = timelines(labels, "start")
    most = settings.training.max_sessions * settings.federated.clients_per_site
    lot = sql.conv(sql.substring("session_id", 1, 8), 16, 10).cast("long") / 16**8  # the id is a hash
    sampled = lot < of_site({site: most / line.rows for site, line in lines.items()})
    features = tables.read(FEATURES, starting(windows)).where(sampled)
    rows = features.join(labels.where(sampled).select(*_LABELS, "corrected"), "session_id", "inner")
    # A correction is there to be learned from, so it never falls into the periods that are held out.
    rows = rows.withColumn("start", sql.when(sql.col("corrected"), sql.lit(_EARLIEST)).otherwise(sql.col("start")))
    return rows, {site: _split(line, settings.training) for site, line in lines.items()}


def pooled(rows: DataFrame, splits: Mapping[str, Split]) -> DataFrame:
    """Every site's training sessions as those of the site POOL, to be split by POOL_SPLIT."""
    ends = of_site({site: split.train_until.timestamp() for site, split in splits.items()})
    return rows.where(sql.unix_seconds("start") <= ends).withColumns(
        {"site": sql.lit(POOL), "start": sql.lit(_EARLIEST)}
    )


def _by_lists() -> Column:
    """A session is a crawler's if a list names its agent, or its visitor ever asked for /robots.txt."""
    source = sql.col("label_source")
    asked = sql.bool_or(source == ROBOTS_TXT).over(Window.partitionBy("site", "visitor"))
    label = sql.when(source == OVERRIDE, sql.col("label")).when(source.isin(*AGENT_LISTS) | asked, CRAWLER)
    return label.when(source.isNotNull(), HUMAN)


def _split(timeline: Timeline, training: Training) -> Split:
    cuts = timeline.at(np.array([1 - training.test_share - training.validation_share, 1 - training.test_share]))
    return Split(*(datetime.fromtimestamp(cut, UTC) for cut in cuts.tolist()))
