"""The stages as a user runs them: each a process of its own, with default settings and start-up included."""

import gzip
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from datetime import date, timedelta
from itertools import chain, islice
from pathlib import Path

from benchmarks.speed.measuring import Cost, measure, ratio, stage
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
_NIGHTS = """
import sys
from tsfinder.cli import main
for log in sys.argv[2:]:
    for arguments in (["ingest", log], ["features"], ["score"]):
        main([*arguments, "--workspace", sys.argv[1]], standalone_mode=False)
"""
_DATE = re.compile(rb"\[\d\d/\w{3}/\d{4}:")
_FIRST_DAY = date(2025, 1, 1)
_WINDOW = 31
"""Days that fill the default history."""

_BROWSER = b"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def goaccess(scratch: Path, logs: Path, large: Path | None = None) -> None:
    """With `large`, also how the time from ingest to score grows."""
    files = sorted(logs.iterdir())
    options = ["--log-format=COMBINED", "--no-progress", "-o", str(scratch / "goaccess.html")]
    yardstick = measure("goaccess", "goaccess", *files, *options).seconds
    ingest, features, train, score = _ingest_to_score(scratch / "workspace", logs)
    ratio("ingest and features, over GoAccess", (ingest + features).seconds, yardstick)
    ratio("ingest, features and score, over GoAccess", (ingest + features + score).seconds, yardstick)
    if large:
        total = sum(_ingest_to_score(scratch / "large", large), Cost())
        ratio("ingest to score, large over small", total.seconds, (ingest + features + train + score).seconds)


def small(scratch: Path, logs: Path) -> None:
    jars = ":".join(map(str, delta_jars(None)))
    yardstick = measure("plain Spark, one row to Delta", sys.executable, "-c", _ONE_ROW, jars, scratch / "table")
    ratio("run, over plain Spark", stage(scratch / "workspace", "run", logs).seconds, yardstick.seconds)


def nights(scratch: Path, logs: Path) -> None:
    """The files of `logs`, one day each, come round again under later dates. The two timed nights get the same."""
    files, workspace = sorted(logs.iterdir()), scratch / "workspace"

    def day(number: int) -> Path:
        target, stamp = scratch / f"{number}.log", f"[{_FIRST_DAY + timedelta(number):%d/%b/%Y}:"
        target.write_bytes(_DATE.sub(stamp.encode(), files[number % 30 % len(files)].read_bytes()))
        return target

    def untimed(numbers: range) -> None:
        command = [sys.executable, "-c", _NIGHTS, str(workspace), *(str(day(number)) for number in numbers)]
        subprocess.run(command, check=True, capture_output=True)

    _ingest_to_score(workspace, *map(day, range(_WINDOW - 1)))
    untimed(range(_WINDOW - 1, _WINDOW))
    first = _night(workspace, day(_WINDOW))
    untimed(range(_WINDOW + 1, _WINDOW + 30))
    ratio("a night 30 days later, over the first", _night(workspace, day(_WINDOW + 30)).seconds, first.seconds)


def extremes(scratch: Path, logs: Path) -> None:
    """Each beside as many of the first lines of `logs`, scored by a model that the first of those trained."""
    trained = scratch / "trained"

    def ordinary(count: int) -> Path:
        with (scratch / "ordinary.log").open("wb") as target:
            target.writelines(islice(chain.from_iterable(file.open("rb") for file in sorted(logs.iterdir())), count))
        return scratch / "ordinary.log"

    def generated(count: int, visitor: Callable[[int], int]) -> Path:
        with (scratch / "extreme.log").open("wb") as target:
            target.writelines(_line(visitor(n), n * 86_400 // count, n % 50_000) for n in range(count))
        return scratch / "extreme.log"

    def cost(title: str, log: Path) -> float:
        print(title)
        shutil.rmtree(workspace := scratch / "workspace", ignore_errors=True)
        shutil.copytree(trained, workspace, ignore=shutil.ignore_patterns("tables"))
        return _night(workspace, log).seconds

    stage(trained, "run", ordinary(100_000))
    yardstick = cost("1M ordinary lines", ordinary(1_000_000))
    ratio("over ordinary", cost("1M visitors", generated(1_000_000, lambda number: number)), yardstick)
    yardstick = cost("2M ordinary lines", plain := ordinary(2_000_000))
    ratio("over ordinary", cost("One session of 2M requests", generated(2_000_000, lambda _: 1)), yardstick)
    with plain.open("rb") as source, gzip.open(scratch / "ordinary.gz", "wb", 4) as target:
        shutil.copyfileobj(source, target)
    ratio("over ordinary", cost("2M ordinary lines in one gzip file", scratch / "ordinary.gz"), yardstick)


def _ingest_to_score(workspace: Path, *logs: Path) -> list[Cost]:
    return [stage(workspace, "ingest", *logs), *(stage(workspace, name) for name in ("features", "train", "score"))]


def _night(workspace: Path, log: Path) -> Cost:
    return stage(workspace, "ingest", log) + stage(workspace, "features") + stage(workspace, "score")


def _line(visitor: int, second: int, page: int) -> bytes:
    address = b"%d.%d.%d.%d" % tuple((visitor * 2_654_435_761 % 2**32).to_bytes(4))
    clock = b"%02d:%02d:%02d" % (second // 3600, second // 60 % 60, second % 60)
    request = b'"GET /page/%d HTTP/1.1" 200 5120 "https://site.example/page/%d"' % (page, page - 1)
    return b'%s - - [01/Mar/2026:%s +0000] %s "%s"\n' % (address, clock, request, _BROWSER)
