"""Reading log files in tasks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import pyarrow as pa
from pyspark import AccumulatorParam, SparkContext

from tsfinder.config import Ingest
from tsfinder.logs.ledger import FileSegment, share_out
from tsfinder.logs.locations import LogFile
from tsfinder.logs.rows import Outcome, Reading
from tsfinder.logs.survey import Skipped, Survey, survey_file
from tsfinder.spark.parts import Parts, has_rows, task_count

_BYTES_PER_TASK = 256 << 20
"""Of log text, which makes a Parquet file of some 15 MB."""

Outcomes = dict[Any, Outcome]


class _Latest(AccumulatorParam[Outcomes]):
    """Merges by key, so a task that runs twice counts once."""

    def zero(self, value: Outcomes) -> Outcomes:
        return {}

    def addInPlace(self, value1: Outcomes, value2: Outcomes) -> Outcomes:
        value1.update(value2)
        return value1


def survey(
    context: SparkContext,
    files: Mapping[str, Sequence[LogFile]],
    settings: Mapping[str, Ingest],
    wanted: Mapping[str, dict[int, list[int]]],
) -> list[tuple[str, Survey | Skipped]]:
    """What each site's files hold."""
    work = sorted(((site, file) for site, own in files.items() for file in own), key=lambda pair: -pair[1].size)
    tasks = max(1, min(len(work), 2 * context.defaultParallelism))
    marks = context.broadcast(wanted)

    def survey_all(share: list[tuple[str, LogFile]]) -> list[tuple[str, Survey | Skipped]]:
        return [(site, found) for site, file in share for found in survey_file(file, settings[site], marks.value[site])]

    return context.parallelize([work[task::tasks] for task in range(tasks)], tasks).flatMap(survey_all).collect()


def requests(
    context: SparkContext, segments: Sequence[FileSegment], readings: Mapping[str, Reading]
) -> tuple[Parts, Callable[[], Outcomes]]:
    """The rows, and a function that gives each segment's outcome once they have been written."""
    outcomes = context.accumulator({}, _Latest())
    rows = _read(context, segments, lambda run: readings[run[0].site].requests(run, outcomes.add))
    return rows, lambda: outcomes.value


def rejects(
    context: SparkContext,
    segments: Sequence[FileSegment],
    readings: Mapping[str, Reading],
    outcomes: Outcomes,
    newest: Mapping[str, date],
) -> Parts:
    blocks = {key: outcome.rejected_blocks for key, outcome in outcomes.items()}
    troubled = [segment for segment in segments if blocks[segment.key]]
    return _read(context, troubled, lambda run: readings[run[0].site].rejects(run, blocks, newest.get(run[0].site)))


def _read(
    context: SparkContext, segments: Sequence[FileSegment], read: Callable[[list[FileSegment]], Iterable[pa.Table]]
) -> Parts:
    tasks = task_count(sum(segment.size for segment in segments), _BYTES_PER_TASK, context.defaultParallelism)
    shares = share_out(segments, tasks)
    return context.parallelize(shares, len(shares) or 1).flatMap(iter).flatMap(read).filter(has_rows)
