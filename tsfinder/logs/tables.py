"""Logs that are kept in tables. A row becomes a line of JSON, and is then read like any other."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tsfinder.config import Ingest
from tsfinder.errors import UserError
from tsfinder.logs import lines
from tsfinder.logs.diagnose import why_not_a_log
from tsfinder.logs.formats.detect import detect
from tsfinder.logs.ledger import FileSegment
from tsfinder.logs.locations import LogFile, find_files
from tsfinder.logs.parser import parse
from tsfinder.logs.survey import START, digest_of

_DELTA_LOG = "/_delta_log/"
_DATA_FILE = re.compile(r"(.*?)(?:/[^/]*=[^/]*)*/\.?part-[^/]*\.parquet(?:\.crc)?", re.DOTALL)
"""Its group is the table's folder, above any partitions."""


@dataclass(frozen=True, eq=False)
class LogTable:
    name: str
    is_path: bool = False
    """Whether `name` is a Delta table's folder, and not its name in the catalogue."""
    rows: Any = None
    """A DataFrame to read in its place."""
    only: frozenset[str] | None = None
    """The Delta table's files that were given, if they were not the whole folder."""


def with_delta_tables(files: Iterable[LogFile]) -> list[LogFile | LogTable]:
    """A Delta folder also holds the files that compaction has replaced, so it is read as a table, whole or in part."""
    files = list(files)
    whole = sorted({file.uri.partition(_DELTA_LOG)[0] for file in files if _DELTA_LOG in file.uri})
    inside = tuple(f"{folder}/" for folder in whole)
    files, by_root = [file for file in files if not file.uri.startswith(inside)], defaultdict(set)
    for file in files:
        if match := _DATA_FILE.fullmatch(file.uri):
            by_root[match[1]].add(file.uri)
    parts = [LogTable(root, True, only=frozenset(uris)) for root, uris in by_root.items() if _is_table(root)]
    taken = {uri for table in parts for uri in table.only or ()}
    return [*(file for file in files if file.uri not in taken), *(LogTable(name, True) for name in whole), *parts]


def current_files(files: Iterable[LogFile]) -> Iterator[LogFile]:
    """For readers without Spark: of a Delta folder, only the files that the table has now."""
    for each in with_delta_tables(files):
        if isinstance(each, LogFile):
            yield each
            continue
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

        try:
            names = DeltaTable(each.name).to_pyarrow_dataset().files
        except (DeltaError, OSError) as error:
            raise UserError(f"Only `ingest`, with Spark, can read the Delta table {each.name}: {error}") from None
        uris = (f"{each.name}/{name}" for name in sorted(names))
        yield from (file for uri in uris if each.only is None or uri in each.only for file in find_files(uri))


def _is_table(folder: str) -> bool:
    try:
        return bool(find_files(f"{folder}{_DELTA_LOG}"))
    except UserError:
        return False


def segment_of(table: LogTable, site: str, batch: int, sample: list[bytes], settings: Ingest) -> FileSegment:
    """Stands for the rows that one batch takes from the table. `sample` has some of its lines."""
    text = b"\n".join(sample) + b"\n"
    formats = detect(lines.split(text, settings.encoding)[0], settings, [])
    if not len((trial := parse(text, 0, formats, settings)).requests):
        raise UserError(f"{table.name} has no requests: {why_not_a_log(text, trial, settings)[0]}")
    source = digest_of(f"{table.name} {batch}".encode(errors="replace"))
    return FileSegment(site, source, source, table.name, 0, table.name, formats, START, START, (), provisional=False)
