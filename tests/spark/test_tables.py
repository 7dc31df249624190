"""Arrow with Delta Kernel, and Delta's Spark connector, keep the same table."""

from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.driving import MONDAY
from tsfinder.schemas import CORRECTIONS
from tsfinder.sessions.windows import Window
from tsfinder.spark.predicates import Period
from tsfinder.spark.tables import Tables

ODD = "O'Neil %20 é:x"


def row(hour, site=ODD, number=0):
    start = MONDAY + timedelta(hours=hour, microseconds=1)
    empty = dict.fromkeys(CORRECTIONS.schema.names)
    return empty | {
        "site": site,
        "number": number,
        "start": start,
        "end": start + timedelta(minutes=30, microseconds=998),
    }


def hours(first, last):
    return Period({ODD: [Window(row(first)["end"], row(last)["start"])]})


def ordered(rows):
    return sorted(rows, key=lambda own: (own["site"], own["start"]))


@pytest.mark.parametrize("scheme", ["file", "viewfs"])
def test_replacing_and_scanning_a_period(spark, tmp_path, scheme):
    """Only Hadoop can follow a viewfs URI, as with most remote storage."""
    spark._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.test.link./tables", tmp_path.as_uri())
    tables = Tables(spark, {"file": f"file:{tmp_path}", "viewfs": "viewfs://test/tables"}[scheme])
    tables.write_rows(CORRECTIONS, [*map(row, range(5)), row(2, "other")])

    tables.write_rows(CORRECTIONS, [row(2, number=1)], hours(1, 3))

    expected = [row(0), row(2, number=1), row(4), row(2, "other")]
    assert ordered(tables.rows(CORRECTIONS)) == expected
    assert ordered(tables.read(CORRECTIONS).toArrow().to_pylist()) == expected
    scanned = pa.concat_tables(tables.scan(CORRECTIONS, CORRECTIONS.schema.names, hours(4, 9)).collect())
    assert scanned.to_pylist() == [row(4)]
    assert 1 <= tables.sizes(CORRECTIONS, hours(4, 9))[ODD] <= 3


def test_every_reader_follows_a_checkpoint(spark, tmp_path):
    tables = Tables(spark, f"file:{tmp_path}")
    for hour in range(12):
        tables.write_rows(CORRECTIONS, [row(hour)], hours(0, 1) if hour == 1 else None)

    expected = list(map(row, range(1, 12)))
    assert list(tmp_path.glob("corrections/_delta_log/*10.checkpoint.parquet"))
    assert tables.sizes(CORRECTIONS, hours(9, 10)) == {ODD: 2}
    assert ordered(tables.rows(CORRECTIONS)) == expected
    assert ordered(DeltaTable(tmp_path / "corrections").to_pyarrow_table().to_pylist()) == expected
    assert tables.read(CORRECTIONS).where(hours(9, 10).sql).count() == 2
