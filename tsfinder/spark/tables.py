"""All reading and writing of Delta tables."""

from functools import cache
from typing import Any

import pyarrow as pa
from delta import DeltaTable
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from tsfinder.schemas import Table
from tsfinder.spark.folder import Folder


@cache
def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema)


class Tables:
    """No table feature is ever enabled, so that readers other than Spark open them."""

    def __init__(self, spark: SparkSession, root: str) -> None:
        self.spark, self._root = spark, root.rstrip("/")

    def uri(self, table: Table) -> str:
        return f"{self._root}/{table.name}"

    def version(self, table: Table) -> int | None:
        """The last commit, or None if the table does not exist yet."""
        names = Folder(self.spark, f"{self.uri(table)}/_delta_log").names(".json")
        return max((int(name[:20]) for name in names if name[:20].isdigit()), default=None)

    def read(self, table: Table) -> DataFrame:
        if self.version(table) is None:
            return self.frame(table, [])
        return self.spark.read.format("delta").load(self.uri(table))

    def rows(self, table: Table) -> list[dict[str, Any]]:
        """The whole of a small table, on the driver."""
        return [] if self.version(table) is None else self.read(table).toArrow().to_pylist()

    def frame(self, table: Table, rows: list[dict[str, Any]]) -> DataFrame:
        return self.spark.createDataFrame(
            pa.Table.from_pylist(rows, table.schema), spark_schema(table.schema)
        ).coalesce(1)

    def write(self, table: Table, rows: DataFrame, replacing: str | None = None) -> None:
        """Adds the rows, and in the same commit removes those that meet `replacing`, as every new row must."""
        writer = rows.select(table.schema.names).write.format("delta").partitionBy("site").mode("append")
        if self.version(table) is None:
            writer = writer.option("delta.dataSkippingStatsColumns", ",".join(table.statistics))
        elif replacing:
            writer = writer.mode("overwrite").option("replaceWhere", replacing)
        writer.save(self.uri(table))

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
