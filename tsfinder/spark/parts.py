"""Rows as Spark moves them here: whole Arrow tables, which the JVM passes on without looking inside.

Turning them into Spark's rows and back would cost several times more than all the work that is done on them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from tsfinder.columns import Ints, decoded, distinct, split_by
from tsfinder.spark.schema import spark_schema

Parts: TypeAlias = "RDD[pa.Table]"
"""Each part has rows of one site, and at least one."""

Summary = TypeVar("Summary")
Numbering = Callable[[pa.Table], Ints]

BUCKET_ROWS = 250_000
"""Requests that a task takes at once, in about 500 MB."""

_SMALLEST_BUCKET = 25_000
_PARCELS = spark_schema(pa.schema({"bucket": pa.int32(), "parcel": pa.binary()}))


@dataclass(frozen=True)
class Buckets:
    """A bucket holds whole keys of one site, and is one task."""

    by_site: dict[str, range]

    @classmethod
    def sized(cls, totals: Mapping[str, int], parallelism: int) -> "Buckets":
        """`totals` are about each site's rows, in requests or their weight."""
        rows = sum(totals.values())
        size = max(_SMALLEST_BUCKET, rows // task_count(rows, BUCKET_ROWS, parallelism) + 1)
        by_site, count = {}, 0
        for site, total in sorted(totals.items()):
            by_site[site] = range(count, count := count + max(1, -(-total // size)))
        return cls(by_site)

    def __len__(self) -> int:
        return max(1, sum(map(len, self.by_site.values())))

    def parcels(self, part: pa.Table, keys: Ints) -> Iterator[tuple[int, bytes]]:
        own = self.by_site[site_of(part)]
        return ((number, packed(rows)) for number, rows in split_by(part, own.start + keys % len(own)))


def task_count(work: int, most: int, parallelism: int) -> int:
    """Tasks of at most that size, in whole waves, so that no core waits for the last."""
    return parallelism * max(1, -(-work // (most * parallelism)))


def site_of(part: pa.Table) -> str:
    return part["site"][0].as_py()


def has_rows(part: pa.Table) -> bool:
    return len(part) > 0


def by_site(rows: pa.Table) -> Iterator[pa.Table]:
    return (part for _, part in split_by(rows, distinct(rows["site"])[1]))


def summaries_by_site(parts: Parts, summarise: Callable[[pa.Table], Summary]) -> dict[str, list[Summary]]:
    """On the driver, one for each part. The sites are in order."""
    found = defaultdict(list)
    for site, own in parts.map(lambda part: (site_of(part), summarise(part))).collect():
        found[site].append(own)
    return dict(sorted(found.items()))


def packed(rows: pa.Table) -> bytes:
    columns = [_trimmed(column) if pa.types.is_dictionary(column.type) else column for column in rows.columns]
    rows, sink = pa.table(columns, rows.column_names), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def unpacked(*parcels: bytes | pa.Buffer) -> pa.Table:
    """A column that some of them lack is null there."""
    return pa.concat_tables((pa.ipc.open_stream(parcel).read_all() for parcel in parcels), promote_options="default")


def shuffled(sources: Sequence[Parts], key: Numbering, buckets: Buckets) -> Parts:
    """One part for each bucket that has rows, in the partition of its number."""

    def gather(parcels: Iterable[tuple[int, bytes]]) -> Iterator[pa.Table]:
        if own := [parcel for _, parcel in parcels]:
            yield unpacked(*own)

    parcels = [parts.flatMap(lambda part: buckets.parcels(part, key(part))) for parts in sources]
    return parcels[0].context.union(parcels).partitionBy(len(buckets), int).mapPartitions(gather)


def paired(left: Parts, right: Parts, key: Numbering, buckets: Buckets) -> "RDD[tuple[pa.Table, pa.Table | None]]":
    """Each bucket of `left`, with the same bucket of `right`."""

    def parcels(parts: Parts, side: int) -> "RDD[tuple[int, tuple[int, bytes]]]":
        return parts.flatMap(lambda part: ((n, (side, parcel)) for n, parcel in buckets.parcels(part, key(part))))

    def gather(arrived: Iterable[tuple[int, tuple[int, bytes]]]) -> Iterator[tuple[pa.Table, pa.Table | None]]:
        sides: tuple[list[bytes], list[bytes]] = [], []
        for _, (side, parcel) in arrived:
            sides[side].append(parcel)
        if sides[0]:
            yield unpacked(*sides[0]), unpacked(*sides[1]) if sides[1] else None

    return (parcels(left, 0) + parcels(right, 1)).partitionBy(len(buckets), int).mapPartitions(gather)


def applied(
    spark: SparkSession, parts: Parts, key: Numbering, buckets: Buckets, function: Callable[[pa.Table], bytes]
) -> "RDD[bytes]":
    """`function` of each bucket, as a grouped Arrow UDF."""

    def apply(group: pa.Table) -> pa.Table:
        result = function(unpacked(*(parcel.as_buffer() for parcel in group["parcel"])))
        return pa.table({"bucket": group["bucket"][:1], "parcel": [result]})

    parcels = spark.createDataFrame(parts.flatMap(lambda part: buckets.parcels(part, key(part))), _PARCELS)
    grouped = parcels.repartitionById(len(buckets), "bucket").groupBy("bucket")
    return grouped.applyInArrow(apply, _PARCELS).rdd.map(lambda row: row.parcel)


@contextmanager
def kept(parcels: "RDD[bytes]") -> Iterator[Parts]:
    """Their parts, which are computed only once while the block runs."""
    parcels.persist(StorageLevel.DISK_ONLY)
    try:
        yield parcels.map(unpacked).filter(has_rows)
    finally:
        parcels.unpersist()


def by_start(part: pa.Table) -> Ints:
    """A key that spreads sessions evenly, and that all of their tables share."""
    micros = np.asarray(part["start"].cast(pa.int64())).view(np.uint64)
    return (micros * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)).view(np.int64)


def matching(sessions: pa.Table, others: pa.Table) -> pa.Table:
    """For each session the row of `others` with its id, or a row of nulls."""
    return others.take(pc.index_in(sessions["session_id"], others["session_id"].combine_chunks()))


def parts_of(frame: DataFrame) -> Parts:
    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch([pa.array(map(packed, by_site(pa.table(batch))), pa.binary())], ["parcel"])

    return frame.mapInArrow(pack, "parcel binary").rdd.map(lambda row: unpacked(row.parcel))


def frame_of(spark: SparkSession, parts: Parts, schema: pa.Schema) -> DataFrame:
    def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for parcel in (parcel for batch in batches for parcel in batch["parcel"]):
            yield from decoded(unpacked(parcel.as_buffer())).select(schema.names).cast(schema).to_batches(10_000)

    parcels = spark.createDataFrame(parts.map(lambda part: (packed(part),)), "parcel binary")
    return parcels.mapInArrow(unpack, spark_schema(schema))


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    """Without the values that these rows do not use."""
    whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    used = pc.dictionary_encode(whole.indices)
    return pa.DictionaryArray.from_arrays(used.indices, whole.dictionary.take(used.dictionary), safe=False)
