"""Grouping rows into buckets that fit in a task's memory."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, GroupedData
from pyspark.sql import functions as F

ROWS_PER_BUCKET = 250_000
"""Spark spends 0.25 ms on each group, so a group is never just one session."""

_SMALLEST_BUCKET = 25_000


def bucketed(rows: DataFrame, key: Column, totals: Mapping[str, int]) -> GroupedData:
    """A bucket holds whole keys of one site, and is one task. `totals` are about each site's rows."""
    parallelism = rows.sparkSession.sparkContext.defaultParallelism
    size = max(_SMALLEST_BUCKET, min(ROWS_PER_BUCKET, sum(totals.values()) // parallelism + 1))
    entries, count = [], 0
    for site, total in sorted(totals.items()):
        buckets = max(1, -(-total // size))
        entries += [F.lit(site), F.lit([count, buckets])]
        count += buckets
    own = F.create_map(*entries)[F.col("site")] if count else F.lit([0, 1])
    bucket = (own[0] + F.pmod(key, own[1])).cast("int")
    return rows.withColumn("bucket", bucket).repartitionById(count or 1, "bucket").groupBy("bucket")
