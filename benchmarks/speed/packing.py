"""Bringing each visitor's requests to one kernel: as parcels, and as Spark's own rows."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from benchmarks.speed.measuring import ratio
from tsfinder import Finder
from tsfinder.columns import encoded, split_by
from tsfinder.schemas import REQUESTS
from tsfinder.sessions.table import REQUEST_COLUMNS, with_visitor
from tsfinder.spark import arrow
from tsfinder.spark.arrow import Parcel, Parcels


def packing(scratch: Path, logs: Path) -> None:
    """Both end with dictionary-encoded buckets, as the kernels take them. Each runs twice, and the second counts."""
    finder = Finder(scratch)
    count = arrow.task_count(finder.ingest(logs), arrow.BUCKET_ROWS, 2)
    requests = finder.table("requests").select(*REQUEST_COLUMNS)

    def route(part: pa.Table) -> Parcels:
        part = with_visitor(encoded(part, REQUESTS.repetitive), "address_and_agent")
        return (Parcel("", bucket, rows) for bucket, rows in split_by(part, np.asarray(part["visitor"]) % count))

    def seconds(parcels: DataFrame) -> float:
        arrow.collected(parcels)
        start = time.perf_counter()
        arrow.collected(parcels.select("*"))
        return time.perf_counter() - start

    routed = arrow.from_parts(requests, route)
    packed = seconds(arrow.from_buckets(routed, count, lambda _, rows: [Parcel("", 0, len(rows[""]))]))
    size = arrow.summarising(lambda part: len(encoded(part, REQUESTS.repetitive)))
    plain = seconds(arrow.from_groups(requests, sql.xxhash64("client_ip", "user_agent"), count, size))
    print(f"  parcels {packed:.1f} s, rows {plain:.1f} s")
    ratio("parcels, over rows", packed, plain)
