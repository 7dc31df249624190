"""Parts: the Arrow tables that kernels take. A part has rows of one site, and at least one."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from tsfinder.columns import factorised, split_by
from tsfinder.schemas import TIME

_PART_BYTES = 48 << 20
"""Kernels run Python once for each distinct value of a part, so larger parts are faster."""


def parts_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= _PART_BYTES:
            yield from by_site(pa.Table.from_batches(waiting))
            waiting, size = [], 0
    if waiting:
        yield from by_site(pa.Table.from_batches(waiting))


def by_site(rows: pa.Table) -> Iterator[pa.Table]:
    """Times come out in UTC, whatever zone the Spark session labelled them with."""
    rows = rows.cast(pa.schema((f.name, TIME if pa.types.is_timestamp(f.type) else f.type) for f in rows.schema))
    return (part for _, part in split_by(rows, factorised(rows["site"])[1]))


def site_of(part: pa.Table) -> str:
    return part["site"][0].as_py()
