"""Features with labels: the rows that clients are made of."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from tsfinder.columns import with_columns
from tsfinder.config import Settings, Training
from tsfinder.federated.dataset import Split
from tsfinder.labels.corrections import Corrections
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.labels.overrides import SESSION_COLUMNS, Overrides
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
_MARKS = ("corrected", "under_test")
_MARKED = pa.schema([*map(SESSIONS.schema.field, ("site", "start", *_LABELS)), *((n, pa.bool_()) for n in _MARKS)])

_ONE_IN = 5
"""Of the visitors in `labels.file`, one in this many is split by time like any other, to set thresholds on."""


def labelled_rows(
    tables: Tables,
    windows: Windows,
    settings: Settings,
    corrections: Corrections | None,
    under_test: Overrides | None = None,
) -> tuple[DataFrame, dict[str, Split]]:
    """Each site's rows, sampled down to `training.max_sessions` for each client, and where its periods end.

    Without `corrections`, the labels are the paper's. The labels `under_test` win over all others, and are marked.
    """
    labels = tables.read(SESSIONS, starting(windows)).withColumns(dict.fromkeys(_MARKS, sql.lit(False)))
    labels = labels if corrections else labels.withColumn("label", _by_lists())
    labels = labels.where("trace.pages IS NOT NULL")  # only these have features
    if corrections and (corrections.columns or under_test):
        columns = dict.fromkeys([*_LABELS, *_MARKS, *SESSION_COLUMNS, *corrections.columns])
        labels = arrow.mapped(labels.select(*columns), partial(_relabelled, corrections, under_test), _MARKED)
    labels = labels.where("label IS NOT NULL")
    lines = timelines(labels, "start")
    most = settings.training.max_sessions * settings.federated.clients_per_site
    lot = sql.conv(sql.substring("session_id", 1, 8), 16, 10).cast("long") / 16**8  # the id is a hash
    sampled = lot < of_site({site: most / line.rows for site, line in lines.items()})
    features = tables.read(FEATURES, starting(windows)).where(sampled)
    rows = features.join(labels.where(sampled).select(*_LABELS, *_MARKS), "session_id", "inner")
    if corrections:
        # The user's labels are there to be learned from, and are mostly recent, so they skip the held-out periods.
        from_file = (sql.col("label_source") == OVERRIDE) & (sql.pmod(sql.hash("visitor"), sql.lit(_ONE_IN)) > 0)
        learned = sql.col("corrected") | sql.col("under_test") | from_file
        rows = rows.withColumn("start", sql.when(learned, sql.lit(_EARLIEST)).otherwise(sql.col("start")))
    return rows, {site: _split(line, settings.training) for site, line in lines.items()}


def pooled(rows: DataFrame, splits: Mapping[str, Split]) -> DataFrame:
    """Every site's training sessions as those of the site POOL, to be split by POOL_SPLIT."""
    ends = of_site({site: split.train_until.timestamp() for site, split in splits.items()})
    return rows.where(sql.unix_seconds("start") <= ends).withColumns(
        {"site": sql.lit(POOL), "start": sql.lit(_EARLIEST)}
    )


def _relabelled(corrections: Corrections, under_test: Overrides | None, sessions: pa.Table) -> pa.Table:
    sessions = corrections.applied(sessions)
    if under_test is None:
        return sessions
    given = under_test.labels(sessions)
    columns = {name: pc.coalesce(pc.struct_field(given, name), sessions[name]) for name in ("label", "label_source")}
    return with_columns(sessions, columns | {"under_test": given.is_valid()})


def _by_lists() -> Column:
    """A session is a crawler's if a list names its agent, or its visitor ever asked for /robots.txt."""
    source = sql.col("label_source")
    asked = sql.bool_or(source == ROBOTS_TXT).over(Window.partitionBy("site", "visitor"))
    label = sql.when(source == OVERRIDE, sql.col("label")).when(source.isin(*AGENT_LISTS) | asked, CRAWLER)
    return label.when(source.isNotNull(), HUMAN)


def _split(timeline: Timeline, training: Training) -> Split:
    cuts = timeline.at(np.array([1 - training.test_share - training.validation_share, 1 - training.test_share]))
    return Split(*(datetime.fromtimestamp(cut, UTC) for cut in cuts.tolist()))
