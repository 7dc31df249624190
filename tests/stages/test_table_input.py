"""Logs that are kept in a table: each row counts once, whatever happens to the table's files."""

from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.driving import BROWSER, MONDAY, line
from tsfinder import Finder, UserError

FIELDS = ("--set", "ingest.fields.client_ip=who")


def rows(*numbers, **more):
    common = {"who": "192.0.2.1", "method": "GET", "status": 200, **more}
    return pa.Table.from_pylist([common | {"time": MONDAY + timedelta(seconds=n), "path": f"/{n}"} for n in numbers])


def paths(product):
    return Counter(int(row["path"][1:]) for row in product.rows("requests"))


def test_a_delta_folder_through_appends_compaction_and_a_new_column(product, tmp_path, monkeypatch):
    folder = tmp_path / "logs/table"
    write_deltalake(folder, rows(1, 2, 2))
    write_deltalake(folder, rows(3), mode="append")
    DeltaTable(folder).optimize.compact()
    with monkeypatch.context() as format_1:
        format_1.setattr("tsfinder.stages.inputs.with_delta_tables", list)
        product("ingest", folder, *FIELDS)
    assert paths(product).total() > 4

    assert "In all: 4 lines" in product("inspect", folder, *FIELDS).stdout
    product("ingest", tmp_path / "logs", *FIELDS)
    assert paths(product) == {1: 1, 2: 2, 3: 1}

    write_deltalake(
        folder, rows(2, 4, browser=None).cast(rows(1, browser="").schema), mode="append", schema_mode="merge"
    )
    DeltaTable(folder).optimize.compact()
    assert "Read 2 lines" in product("ingest", folder, *FIELDS).stdout
    assert "No new lines" in product("ingest", folder, *FIELDS).stdout
    assert paths(product) == {1: 1, 2: 3, 3: 1, 4: 1}
    assert sum(row["lines"] for row in product.rows("sources")) == 6


def test_one_partition_of_a_delta_folder_and_then_all(product, tmp_path):
    for number, day in enumerate("aab"):
        write_deltalake(tmp_path / "table", rows(number, day=day), mode="append", partition_by="day")
    DeltaTable(tmp_path / "table").optimize.compact()

    product("ingest", tmp_path / "table/day=a", *FIELDS)
    assert paths(product) == {0: 1, 1: 1}
    product("ingest", tmp_path / "table", *FIELDS)
    assert paths(product) == {0: 1, 1: 1, 2: 1}


def test_a_catalogue_table_is_read_again_under_new_settings(product, spark, tmp_path):
    write_deltalake(tmp_path / "table", rows(1, 2, device=BROWSER))
    spark.read.format("delta").load(str(tmp_path / "table")).createOrReplaceTempView("hits")
    assert "missing" in product("ingest", "--table", "missing", fails=True).stderr
    assert "hits has no requests" in product("ingest", "--table", "hits", fails=True).stderr
    product("ingest", "--table", "hits", *FIELDS)

    product("ingest", "--table", "hits", *FIELDS, "--set", "ingest.fields.user_agent=device")

    assert [(row["ts"] - MONDAY, row["user_agent"]) for row in product.rows("requests")] == [
        (timedelta(seconds=number), BROWSER) for number in (1, 2)
    ]


def test_a_dataframe_of_whole_lines(product, spark):
    spark = spark.newSession()
    spark.conf.unset("spark.sql.catalog.spark_catalog")  # Delta's extension alone must do
    finder = Finder(product.workspace, spark=spark)
    frame = spark.createDataFrame(
        [(text.strip(),) for text in (line(path="/1"), "junk\nmore", line(path="/2"))], ["value"]
    )
    for logs, message in (([frame.limit(0)], "empty"), ([frame, frame], "by itself"), ([[1]], "a Spark DataFrame")):
        with pytest.raises(UserError, match=message):
            finder.ingest(*logs)

    assert (finder.ingest(frame), finder.ingest(frame.repartition(2))) == (3, 0)

    assert [row["path"] for row in product.rows("requests")] == ["/1", "/2"]
    assert [(row["text"], row["date"]) for row in product.rows("rejects")] == [("junk more", MONDAY.date())]
