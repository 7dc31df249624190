"""The stages as a user runs them, with default settings and start-up included."""

import re
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

from deltalake import DeltaTable

from benchmarks.speed.measuring import measure, night, ratio, stage, with_model
from tsfinder.spark.jars import delta_jars

_ONE_ROW = """
import sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[*]").config("spark.driver.extraClassPath", sys.argv[1])
builder = builder.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
builder = builder.config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
builder = builder.config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
builder.config("spark.ui.enabled", "false").getOrCreate().range(1).write.format("delta").save(sys.argv[2])
"""
_DATE = re.compile(rb"\[\d\d/\w{3}/\d{4}:")
_FIRST_DAY = date(2025, 1, 1)
_HISTORY_DAYS = 30


def goaccess(scratch: Path, logs: Path, large: Path | None = None) -> None:
    """With `large`, also how the time grows. The first file trains the model."""
    files, trained = sorted(logs.iterdir()), scratch / "trained"
    stage(trained, "run", files[0])
    options = ["--log-format=COMBINED", "--no-progress", "-o", str(scratch / "goaccess.html")]
    yardstick = measure("goaccess", "goaccess", *files, *options).seconds
    cost = night("ingest, features and score", with_model(trained, scratch / "workspace"), logs).seconds
    ratio("over GoAccess", cost, yardstick)
    if large:
        ratio("over the smaller", night("the larger", with_model(trained, scratch / "workspace"), large).seconds, cost)


def small(scratch: Path, logs: Path) -> None:
    """`explain` is given a visitor whom behaviour showed to be a crawler, for whom it loads the model."""
    jars, workspace = ":".join(map(str, delta_jars(None))), scratch / "workspace"
    yardstick = measure("plain Spark, one row to Delta", sys.executable, "-c", _ONE_ROW, jars, scratch / "table")
    ratio("over plain Spark", run := stage(workspace, "run", logs).seconds, yardstick.seconds)
    by_behaviour = [("verdict", "=", "crawler"), ("basis", "=", "behaviour")]
    crawlers = DeltaTable(workspace / "tables/verdicts").to_pyarrow_table(filters=by_behaviour)
    ratio("over run", stage(workspace, "explain", crawlers["client_ip"][0].as_py()).seconds, run)


def nights(scratch: Path, logs: Path) -> None:
    """The files of `logs`, one day each, are given new dates. The timed nights all get the first file's lines."""
    files, trained = sorted(logs.iterdir()), scratch / "trained"

    def day(number: int, file: Path) -> Path:
        target, stamp = scratch / f"{number}.log", f"[{_FIRST_DAY + timedelta(number):%d/%b/%Y}:"
        target.write_bytes(_DATE.sub(stamp.encode(), file.read_bytes()))
        return target

    def commands(workspace: Path, log: Path) -> float:
        return sum(stage(workspace, *words).seconds for words in (("ingest", str(log)), ("features",), ("score",)))

    stage(trained, "run", tonight := day(_HISTORY_DAYS, files[0]))
    workspace = with_model(trained, scratch / "workspace")
    night("the history", workspace, *(day(number, files[number % len(files)]) for number in range(_HISTORY_DAYS)))
    copy, empty = shutil.copytree(workspace, scratch / "copy"), scratch / "empty"
    ratio("as three commands, over no history", commands(copy, tonight), commands(with_model(trained, empty), tonight))
    yardstick = night("with no history", with_model(trained, empty), tonight).seconds
    ratio("in one process, over no history", night("with history", workspace, tonight).seconds, yardstick)
