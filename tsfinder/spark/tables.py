"""All reading and writing of Delta tables.

On a mounted file system, tasks read and write the Parquet files with Arrow, and Delta Kernel commits them. Anywhere
else, and for upkeep, Delta's Spark connector does the work, with Spark's own file systems and credentials.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from delta import DeltaTable
from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession

from tsfinder.schemas import Table
from tsfinder.spark.data_files import DataFile, FileWriter
from tsfinder.spark.delta_log import DeltaLog, last_version, properties
from tsfinder.spark.parts import Parts, by_site, frame_of, has_rows, packed, parts_of, site_of, task_count, unpacked
from tsfinder.spark.predicates import Period
from tsfinder.spark.schema import spark_schema

Views = Mapping[Table, Callable[[pa.Table], pa.Table]]
"""For each table, its rows from a part."""

_TASK_BYTES = 16 << 20
"""Of Parquet, which is about a million requests."""


class Tables:
    """No table feature is ever enabled, so that readers other than Spark open them."""

    def __init__(self, context: SparkContext, root: str, spark: SparkSession | None = None) -> None:
        self.context, self._root, self._spark = context, root.rstrip("/"), spark

    @property
    def spark(self) -> SparkSession:
        self._spark = self._spark or SparkSession.builder.getOrCreate()
        return self._spark

    @property
    def parallelism(self) -> int:
        return self.context.defaultParallelism

    def uri(self, table: Table) -> str:
        return f"{self._root}/{table.name}"

    def version(self, table: Table) -> int | None:
        return last_version(self.context, self.uri(table))

    def read(self, table: Table) -> DataFrame:
        if self.version(table) is None:
            return self.spark.createDataFrame([], spark_schema(table.schema))
        return self.spark.read.format("delta").load(self.uri(table))

    def scan(self, table: Table, columns: Sequence[str], period: Period | None = None) -> Parts:
        """Always with `site` and the period's own columns."""
        columns = list(dict.fromkeys(["site", *columns, *(period.columns if period else ())]))
        if not (log := self._log(table)):
            rows = self.read(table).where(period.sql if period else "true").select(columns)
            return parts_of(rows).map(lambda part: part.cast(table.in_memory(columns)))
        parts = self._parts(table, _meeting(log.files(), period), columns, period)
        return parts.map(period.inside).filter(has_rows) if period else parts

    def sizes(self, table: Table, period: Period | None = None) -> Counter[str]:
        """For each site, at least as many rows as a scan would give."""
        if not (log := self._log(table)):
            counts = self.read(table).where(period.sql if period else "true").groupBy("site").count()
            return Counter({row.site: row["count"] for row in counts.collect()})
        return sum((Counter({file.site: file.rows}) for file in _meeting(log.files(), period)), Counter())

    def rows(self, table: Table) -> list[dict[str, Any]]:
        """The whole of a small table, on the driver."""
        if not (log := self._log(table)):
            return [] if self.version(table) is None else self.read(table).toArrow().to_pylist()
        parts = (
            part for file in log.files() for part in file.read(self._folder(table), table, table.schema.names, None)
        )
        return [row for part in parts for row in part.to_pylist()]

    def write_rows(self, table: Table, rows: list[dict[str, Any]], replacing: Period | None = None) -> None:
        parcels = list(map(packed, by_site(pa.Table.from_pylist(rows, table.schema))))
        self.write(table, self.context.parallelize(parcels, 1).map(unpacked), replacing)

    def write(self, table: Table, parts: Parts, replacing: Period | None = None) -> None:
        """Adds the rows, and in the same commit removes those in `replacing`, where every new row must be."""
        self.write_each({table: lambda part: part}, parts, replacing)

    def write_each(self, views: Views, parts: Parts, replacing: Period | None) -> None:
        """Writes several tables in one pass, and commits them in order."""
        logs = {table: log for table in views if (log := self._log(table))}
        if len(logs) < len(views):
            return self._write_through_spark(views, parts, replacing)
        added = self._write_files(views, parts)
        for table, log in logs.items():
            removed = _meeting(log.files(), replacing) if replacing else []
            if replacing and (mixed := [file for file in removed if not replacing.covers(file.site, file.span)]):
                rest = self._parts(table, mixed, table.schema.names, None)
                added += self._write_files({table: replacing.outside}, rest)
            log.commit([file for name, file in added if name == table.name], removed)
        return None

    def delete(self, table: Table, condition: str) -> None:
        if self.version(table) is not None:
            self._delta(table).delete(condition)

    def compact(self, table: Table) -> None:
        if self.version(table) is not None:
            self._delta(table).optimize().executeCompaction()

    def vacuum(self, table: Table, keep_hours: float) -> None:
        """Removes files that left the table, or never joined it, longer ago than that."""
        if self.version(table) is not None:
            self._delta(table).vacuum(keep_hours)

    def _delta(self, table: Table) -> DeltaTable:
        return DeltaTable.forPath(self.spark, self.uri(table))

    def _log(self, table: Table) -> DeltaLog | None:
        """None where Arrow cannot be trusted with the files."""
        log = DeltaLog(self.context, self.uri(table), table) if self._root.startswith("file:") else None
        return log if log and log.is_plain else None

    def _folder(self, table: Table) -> Path:
        return Path("/" + self.uri(table).removeprefix("file:").lstrip("/"))

    def _parts(self, table: Table, files: list[DataFile], columns: Sequence[str], period: Period | None) -> Parts:
        """A large file is shared out by row groups, and small ones share a task."""
        folder, work = self._folder(table), []
        for file in sorted(files, key=lambda file: -file.action["size"]):
            shares = 1 + file.action["size"] // _TASK_BYTES
            work += [(file, slice(share, None, shares)) for share in range(shares)]
        tasks = min(len(work), task_count(sum(file.action["size"] for file in files), _TASK_BYTES, self.parallelism))
        if not tasks:
            return self.context.emptyRDD()

        def read(own: list[tuple[DataFile, slice]]) -> Iterator[pa.Table]:
            for file, share in own:
                yield from file.read(folder, table, columns, period, share)

        return self.context.parallelize([work[task::tasks] for task in range(tasks)], tasks).flatMap(read)

    def _write_files(self, views: Views, parts: Parts) -> list[tuple[str, DataFile]]:
        folders = {table.name: self._folder(table) for table in views}

        def write(own: Iterable[pa.Table]) -> list[tuple[str, DataFile]]:
            writers: dict[tuple[str, str], FileWriter] = {}
            for part in own:
                for table, view in views.items():
                    if len(rows := view(part)):
                        if (key := (table.name, site_of(rows))) not in writers:
                            writers[key] = FileWriter(folders[table.name], table, site_of(rows))
                        writers[key].add(rows)
            return [(name, writer.close()) for (name, _), writer in writers.items()]

        return parts.mapPartitions(write).collect()

    def _write_through_spark(self, views: Views, parts: Parts, replacing: Period | None) -> None:
        for table, view in views.items():
            rows = frame_of(self.spark, parts.map(view), table.schema)
            writer = rows.write.format("delta").partitionBy("site").mode("append")
            if self.version(table) is None:
                writer = writer.options(**properties(table))
            elif replacing:
                writer = writer.mode("overwrite").option("replaceWhere", replacing.sql)
            writer.save(self.uri(table))


def _meeting(files: list[DataFile], period: Period | None) -> list[DataFile]:
    return [file for file in files if not period or period.may_meet(file.site, file.span)]
