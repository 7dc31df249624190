"""Giving sessions their verdicts, in tasks."""

import pyarrow as pa
from pyspark.sql import DataFrame

from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.labels.corrections import Corrections
from tsfinder.schemas import FEATURES, SESSIONS, VERDICTS
from tsfinder.spark import arrow
from tsfinder.spark.tables import Tables
from tsfinder.storage.periods import Period
from tsfinder.verdicts.decision import FINDINGS, SESSION_COLUMNS, Judge


def verdicts(tables: Tables, due: Period, judge: Judge, corrections: Corrections) -> DataFrame:
    """Features are scored where they are read, so that only their findings are shuffled."""
    findings = arrow.mapped(
        tables.read(FEATURES, due).select("site", "session_id", *FEATURE_NAMES, "gaps", "steps"),
        lambda part: judge.findings(part).append_column("session_id", part["session_id"]),
        FINDINGS.append(pa.field("session_id", pa.string())),
    )
    sessions = tables.read(SESSIONS, due).select(SESSION_COLUMNS)
    joined = sessions.join(findings.hint("shuffle_hash"), "session_id", "left")
    return arrow.mapped(joined, lambda part: judge.verdicts(corrections.applied(part), part), VERDICTS.schema)
