"""Giving sessions their verdicts, in tasks."""

import pyarrow as pa

from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.labels.corrections import Corrections
from tsfinder.schemas import FEATURES, SESSIONS, VERDICTS
from tsfinder.spark import arrow
from tsfinder.spark.tables import Tables
from tsfinder.storage.periods import Period
from tsfinder.verdicts.decision import FINDINGS, SESSION_COLUMNS, Judge

_FEW_SESSIONS = 1_000_000
"""Their findings, some 100 MB, are sent to every executor, so that the sessions need no shuffle."""


def score(tables: Tables, due: Period, recent: Period, judge: Judge, corrections: Corrections) -> None:
    """Replaces the period's verdicts. Features are scored where they are read, so that only their findings move."""
    examined = arrow.mapped(
        tables.read(FEATURES, due).select("site", "session_id", *FEATURE_NAMES, "gaps", "steps"),
        lambda part: judge.findings(part).append_column("session_id", part["session_id"]),
        FINDINGS.append(pa.field("session_id", pa.string())),
    )
    with arrow.kept(examined) as findings:
        findings = findings.hint("broadcast" if findings.count() <= _FEW_SESSIONS else "merge")
        joined = tables.read(SESSIONS, due).select(SESSION_COLUMNS).join(findings, "session_id", "left")
        # The older verdicts get files of their own, which the next night need not rewrite.
        joined = joined.where(recent.sql).union(joined.where(f"NOT ({recent.sql})"))
        verdicts = arrow.mapped(joined, lambda part: judge.verdicts(corrections.applied(part), part), VERDICTS.schema)
        tables.write(VERDICTS, verdicts, due)
