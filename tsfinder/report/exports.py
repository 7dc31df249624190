"""Writing sessions to a file, in the format that its extension names."""

from collections.abc import Callable, Iterable
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from tsfinder.columns import map_distinct
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.schemas import SESSIONS, VERDICTS
from tsfinder.text import printable

_BOTH = pa.unify_schemas([SESSIONS.schema, VERDICTS.schema])
SESSION_COLUMNS = pa.schema(
    _BOTH.field(name)
    for name in (
        *("site", "client_ip", "user_agent", "start", "end", "requests", "score", "verdict", "basis", "identity"),
        *("crawler_name", "crawler_category", "campaign", "bytes", "model_version", "session_id"),
    )
)

Batches = Iterable[pa.RecordBatch]


def check_target(file: Path) -> None:
    if file.suffix.lower() not in _WRITERS:
        raise UserError(f"Cannot tell a format from {file.name}. End the name in {', '.join(_WRITERS)}.")
    if not file.parent.is_dir():
        raise UserError(f"The folder {file.parent} does not exist.")


def write_sessions(batches: Batches, file: Path) -> int:
    """Replaces the file at once, and returns the number of rows."""
    rows = 0

    def counting() -> Batches:
        nonlocal rows
        for batch in batches:
            rows += len(batch)
            yield batch

    with replacing(file) as draft:
        _WRITERS[file.suffix.lower()](counting(), draft)
    return rows


def _csv(batches: Batches, file: Path) -> None:
    def cells(column: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(column.type):
            return pc.replace_substring(pc.strftime(column, "%Y-%m-%dT%H:%M:%SZ"), ".000000Z", "Z")
        return map_distinct(column, _inert, pa.string()) if pa.types.is_string(column.type) else column

    def rows(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([cells(column) for column in batch.columns], SESSION_COLUMNS.names)

    with pyarrow.csv.CSVWriter(str(file), rows(pa.RecordBatch.from_pylist([], SESSION_COLUMNS)).schema) as writer:
        for batch in batches:
            writer.write_batch(rows(batch))


def _inert(text: str | None) -> str | None:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if text is None:
        return None
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def _json_lines(batches: Batches, file: Path) -> None:
    with file.open("wb") as lines:
        for batch in batches:
            lines.writelines(orjson.dumps(row, option=orjson.OPT_UTC_Z) + b"\n" for row in batch.to_pylist())


def _parquet(batches: Batches, file: Path) -> None:
    with pyarrow.parquet.ParquetWriter(file, SESSION_COLUMNS) as writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS: dict[str, Callable[[Batches, Path], None]] = {".csv": _csv, ".parquet": _parquet, ".jsonl": _json_lines}
