"""Exporting sessions and requests for other tools."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame

from tsfinder.errors import UserError
from tsfinder.labels.label import CRAWLER
from tsfinder.report.exports import REQUEST_COLUMNS, SESSION_COLUMNS, write_rows
from tsfinder.schemas import REQUESTS, VERDICTS
from tsfinder.sessions.windows import ALL_TIME, DAY, Window, Windows, midnight
from tsfinder.spark import exporting
from tsfinder.spark.judged import judged_requests
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import during, starting

_FROM_SPARK = re.compile(r"\.?(part-.*\.parquet|_SUCCESS)(\.crc)?")


@dataclass(frozen=True)
class Export:
    output: str
    folder_format: str | None
    """`delta` or `parquet` for a folder that the executors write. None for one file."""
    site: str | None
    since: date | None
    until: date | None

    def windows(self, progress: Progress) -> Windows:
        start = midnight(self.since) if self.since else ALL_TIME.start
        end = midnight(min(self.until, ALL_TIME.end.date())) + DAY - DAY.resolution if self.until else ALL_TIME.end
        return {name: [Window(start, end)] for name in progress.scored_sites(self.site)}


def export_sessions(workspace: Workspace, export: Export) -> int:
    """Those that start on the export's days. Returns their number."""
    period = starting(export.windows(workspace.progress.load()))
    rows = workspace.tables.read(VERDICTS, period)
    return _write(rows, SESSION_COLUMNS, ["site", "start", "session_id"], rows, export)


def export_requests(workspace: Workspace, export: Export) -> int:
    """Those of every session that is not a crawler's. Returns their number."""
    progress, of_verdict = workspace.progress.load(), ["verdict", "session_id"]
    windows, columns = export.windows(progress), [name for name in REQUEST_COLUMNS.names if name not in of_verdict]
    rows = judged_requests(workspace.tables, windows, progress.visitor, [*columns, "source", "offset"], of_verdict)
    every = workspace.tables.read(REQUESTS, during(windows))
    return _write(
        rows.where(rows.verdict != CRAWLER), REQUEST_COLUMNS, ["site", "ts", "source", "offset"], every, export
    )


def _folder(export: Export) -> tuple[str, bool]:
    """Its URI, and whether an earlier export there may be replaced. Spark deletes all of a Parquet folder to do so."""
    if ":/" in export.output and not export.output.startswith("file:"):
        return export.output, export.folder_format == "delta"
    folder = Path(re.sub("^file:/*", "/", export.output)).expanduser().absolute()
    names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
    is_export = "_delta_log" in names if export.folder_format == "delta" else all(map(_FROM_SPARK.fullmatch, names))
    if names and not is_export:
        raise UserError(f"{folder} holds something other than an export of this kind. Name a new folder.")
    if not names and folder.exists():
        folder.rmdir()
    return f"file:{folder}", True


def _write(rows: DataFrame, schema: pa.Schema, order: list[str], at_most: DataFrame, export: Export) -> int:
    """`at_most` is as long as `rows` or longer, and cheaper to count."""
    if export.folder_format:
        return exporting.write_folder(rows.select(schema.names), export.folder_format, *_folder(export))
    ordered = exporting.in_order(rows.select(*dict.fromkeys([*schema.names, *order])), order, at_most.count())
    return write_rows(ordered, schema, Path(export.output))
