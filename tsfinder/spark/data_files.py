"""The Parquet files of a Delta table on a mounted file system, read and written by Arrow."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tsfinder.columns import constant
from tsfinder.schemas import Table
from tsfinder.sessions.windows import ALL_TIME, Window
from tsfinder.spark.predicates import Period

_GROUP_BYTES = 48 << 20
"""In memory. A row group is read whole, and makes one part."""


@dataclass(frozen=True)
class DataFile:
    action: dict[str, Any]
    """The `add` that put it into Delta's log."""

    @property
    def site(self) -> str:
        return self.action["partitionValues"]["site"]

    @property
    def rows(self) -> int:
        return self._statistics.get("numRecords", self.action["size"] // 10)

    def span(self, column: str) -> Window:
        """The log keeps times to the millisecond."""
        low, high = (self._statistics.get(end, {}).get(column) for end in ("minValues", "maxValues"))
        if not low or not high:
            return ALL_TIME
        return Window(datetime.fromisoformat(low), datetime.fromisoformat(high) + timedelta(milliseconds=1))

    def read(
        self, folder: Path, table: Table, columns: Sequence[str], period: Period | None, share: slice = slice(None)
    ) -> Iterator[pa.Table]:
        """The `share` of its row groups, less those that lie outside `period`."""
        stored = [name for name in columns if name != "site"]
        encoded = [name for name in stored if name in table.repetitive]
        path = folder / unquote(self.action["path"])
        with pq.ParquetFile(path, read_dictionary=encoded, coerce_int96_timestamp_unit="us") as file:
            for number in range(file.num_row_groups)[share]:
                group = file.metadata.row_group(number)
                if group.num_rows and (not period or period.may_meet(self.site, lambda c: _span(group, c))):  # noqa: B023
                    rows = file.read_row_group(number, stored)
                    rows = rows.append_column("site", constant(self.site, len(rows)))
                    yield rows.select(columns).cast(table.in_memory(columns))

    @cached_property
    def _statistics(self) -> dict[str, Any]:
        return json.loads(self.action.get("stats") or "{}")


class FileWriter:
    """One new file of one site. It is no part of the table until it is committed."""

    def __init__(self, folder: Path, table: Table, site: str) -> None:
        self._table, self._site = table, site
        self._name = f"site={quote(site, safe='')[:200]}/part-{uuid.uuid4()}.zstd.parquet"
        self._path = folder / self._name
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._schema = table.in_memory([name for name in table.schema.names if name != "site"])
        self._writer = pq.ParquetWriter(
            self._path, self._schema, compression="zstd", write_statistics=table.statistics, store_schema=False
        )
        self._waiting: list[pa.Table] = []
        self._keys: list[pa.Table] = []
        self._rows, self._waiting_bytes, self._nulls = 0, 0, dict.fromkeys(table.statistics, 0)

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows.select(self._schema.names).cast(self._schema))
        self._waiting_bytes += self._waiting[-1].nbytes
        if self._waiting_bytes >= _GROUP_BYTES // 2:
            self._flush()

    def close(self) -> DataFile:
        self._flush()
        self._writer.close()
        keys = pa.concat_tables(self._keys)
        extremes = {
            end: {
                name: _as_json(value) for name in keys.column_names if (value := pick(keys[name]).as_py()) is not None
            }
            for end, pick in (("minValues", pc.min), ("maxValues", pc.max))
        }
        return DataFile(
            {
                "path": quote(self._name, safe="/="),
                "partitionValues": {"site": self._site},
                "size": self._path.stat().st_size,
                "modificationTime": int(time.time() * 1000),
                "dataChange": True,
                "stats": json.dumps({"numRecords": self._rows, **extremes, "nullCount": self._nulls}),
            }
        )

    def _flush(self) -> None:
        if not self._waiting:
            return
        # Parquet stops using a dictionary as soon as it is given a second one.
        rows = pa.concat_tables(self._waiting).unify_dictionaries()
        self._writer.write_table(rows, -(-len(rows) // (1 + self._waiting_bytes // _GROUP_BYTES)))
        self._keys.append(pa.table({name: pa.array(pc.min_max(rows[name]).values()) for name in self._nulls}))
        self._nulls = {name: count + rows[name].null_count for name, count in self._nulls.items()}
        self._rows, self._waiting, self._waiting_bytes = self._rows + len(rows), [], 0


def _span(group: pq.RowGroupMetaData, name: str) -> Window:
    column = next(c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == name)
    known = column.statistics and column.statistics.has_min_max and column.physical_type == "INT64"
    return Window(column.statistics.min, column.statistics.max) if known else ALL_TIME


def _as_json(value: int | date) -> int | str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else value
