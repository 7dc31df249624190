"""Giving sessions their verdicts, in tasks."""

import pyarrow as pa

from tsfinder.columns import decoded
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.labels.corrections import Corrections
from tsfinder.schemas import FEATURES, SESSIONS
from tsfinder.spark.parts import Buckets, Parts, by_start, matching, paired
from tsfinder.spark.predicates import Period
from tsfinder.spark.tables import Tables
from tsfinder.verdicts.decision import FINDINGS, SESSION_COLUMNS, Judge

_KEY = ("site", "session_id", "start")


def verdicts(tables: Tables, due: Period, judge: Judge, corrections: Corrections) -> Parts:
    """Features are scored where they are read, so that only scores are shuffled."""
    shared = tables.context.broadcast(judge)

    def examine(features: pa.Table) -> pa.Table:
        found = shared.value.findings(features)
        return pa.table([*(features[name] for name in _KEY), *found.columns], [*_KEY, *found.column_names])

    def decide(pair: tuple[pa.Table, pa.Table | None]) -> pa.Table:
        sessions, found = pair
        nothing = pa.table([pa.nulls(len(sessions), field.type) for field in FINDINGS], schema=FINDINGS)
        return shared.value.verdicts(
            corrections.applied(decoded(sessions)), nothing if found is None else matching(sessions, found)
        )

    findings = tables.scan(FEATURES, ["session_id", *FEATURE_NAMES, "gaps", "steps"], due).map(examine)
    buckets = Buckets.sized(tables.sizes(SESSIONS, due), tables.parallelism)
    return paired(tables.scan(SESSIONS, SESSION_COLUMNS, due), findings, by_start, buckets).map(decide)
