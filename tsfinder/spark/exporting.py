"""Exporting rows: in order through the driver, or as a folder that the executors write."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from tsfinder.errors import UserError
from tsfinder.spark import arrow
from tsfinder.spark.tables import load, plainly_typed


def in_order(rows: DataFrame, keys: Sequence[str], most_rows: int) -> Iterator[pa.Table]:
    partitions = arrow.task_count(most_rows, arrow.BUCKET_ROWS, 1)
    return arrow.streamed(rows.repartitionByRange(partitions, *keys).sortWithinPartitions(*keys))


def write_folder(rows: DataFrame, format: str, uri: str) -> int:
    """Replaces an earlier export of the same kind, and nothing else. Returns the number of rows."""
    spark = rows.sparkSession
    files = load(spark, "binaryFile", uri, recursiveFileLookup="true")
    if files is not None and not files.select("path").isEmpty():
        others = files.where(r"path NOT RLIKE '/part-[^/]*\\.parquet$'").select("path")
        earlier = load(spark, "delta", uri)
        if format == "parquet":
            earlier = load(spark, "parquet", uri) if earlier is None and others.isEmpty() else None
        if earlier is None or earlier.columns != rows.columns:
            raise UserError(f"{uri} holds something else than an export of this kind. Name a new folder.")
    # Statistics on other columns would keep addresses in Delta's log after their rows are gone.
    writer = plainly_typed(rows).write.format(format).option("delta.dataSkippingStatsColumns", "site")
    writer.mode("overwrite").save(uri)
    return spark.read.format(format).load(uri).count()
