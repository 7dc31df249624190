"""Starting Spark: on this machine by default, or as spark-submit has set it up."""

import os
import sys
from pathlib import Path

import psutil
from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway

from tsfinder import config
from tsfinder.errors import UserError
from tsfinder.spark.jars import DELTA_PACKAGE, check_java, delta_jars

_GIB = 1 << 30

# The JVM only passes bytes on, so what counts is how soon it starts.
_JAVA_OPTIONS = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"

_NEEDED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",  # expire must remove old files now
    "spark.databricks.delta.replaceWhere.dataColumns.enabled": "true",
    "spark.sql.sources.partitionOverwriteMode": "static",
}
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DEFAULTS = {
    "spark.app.name": "tsfinder",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",  # the default, INT96, has no statistics
    "spark.databricks.delta.snapshotPartitions": "1",  # the default of 50 suits tables of millions of files
    # A night rewrites the files that it touches, so compaction must not make them large.
    "spark.databricks.delta.optimize.minFileSize": str(32 << 20),
    "spark.databricks.delta.optimize.maxFileSize": str(128 << 20),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",  # VACUUM would start 10,000 tasks
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Delta runs the same few queries over and over: these let it reuse their compiled code.
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.shuffle.compress": "false",  # parcels are compressed already
    # Tasks free and take large arrays all the time. Returned to the system at once, each page would fault again.
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "2000",
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def start_spark(settings: config.Spark, log_file: Path) -> SparkContext:
    """The running context if there is one. A JVM that is started here writes to `log_file`, not the terminal.

    A SparkSession takes three seconds more, and most stages need none.
    """
    if active := SparkContext._active_spark_context:
        _check_delta()
        return active
    own = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.conf.items()}
    if submitted():
        SparkContext._ensure_initialized()
        given = own | dict(SparkConf().getAll())
    else:
        given = _launch(own, settings, log_file)
    if _is_local(given["spark.master"]):
        given = _local_defaults(given["spark.master"]) | given
        if any(key.endswith(".resource.gpu.amount") for key in given):
            raise UserError(
                "Spark's local mode hangs on GPU resource settings. Drop them: a local GPU is used without."
            )
    extensions = {*filter(None, given.get("spark.sql.extensions", "").split(",")), _DELTA_EXTENSION}
    _check_delta()
    properties = _DEFAULTS | given | _NEEDED | {"spark.sql.extensions": ",".join(sorted(extensions))}
    return SparkContext(conf=SparkConf().setAll(list(properties.items())))


def check_shared(context: SparkContext, folder: Path) -> None:
    """Executors with disks of their own would each write part of a table, and the driver would commit none of it."""
    if not _is_local(context.master or "local"):
        folder.mkdir(parents=True, exist_ok=True)
        tasks = context.defaultParallelism
        if not all(context.parallelize([folder] * tasks, tasks).map(Path.is_dir).collect()):
            raise UserError(f"The executors cannot see {folder}. Set storage.tables to storage that they share.")


def stop_spark() -> None:
    if active := SparkContext._active_spark_context:
        active.stop()


def _launch(own: dict[str, str], settings: config.Spark, log_file: Path) -> dict[str, str]:
    check_java()
    jars = [str(jar) for jar in delta_jars(settings.jars)]
    memory = _memory()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    properties = {
        # Beside the JVM, each task has a Python process of up to 1 GiB.
        "spark.master": f"local[{max(1, min(cores, memory // (2 * _GIB)))}]",
        "spark.driver.memory": f"{max(1024, min(memory // 3, (1 + cores // 2) * _GIB) >> 20)}m",
        "spark.driver.defaultJavaOptions": _JAVA_OPTIONS,
        "spark.ui.showConsoleProgress": "false",
    } | own
    class_path = [*jars, *filter(None, [own.get("spark.driver.extraClassPath")])]
    properties["spark.driver.extraClassPath"] = os.pathsep.join(class_path)
    if _is_local(properties["spark.master"]):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    else:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        properties["spark.jars"] = ",".join([*jars, *filter(None, [own.get("spark.jars")])])
    with log_file.open("w") as log:
        try:
            gateway = launch_gateway(
                SparkConf(loadDefaults=False).setAll(list(properties.items())), {"stdout": log, "stderr": log}
            )
        except RuntimeError:
            raise UserError(f"Spark did not start. Check spark.conf; {log_file} has its own words.") from None
    SparkContext._ensure_initialized(gateway=gateway)
    return properties


def _is_local(master: str) -> bool:
    return master.partition("[")[0] == "local"


def _local_defaults(master: str) -> dict[str, str]:
    threads = master.partition("[")[2].rstrip("]").partition(",")[0] or "1"
    count = threads if threads.isdigit() else str(os.cpu_count())
    return {
        "spark.ui.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.python.daemon.module": "tsfinder.spark.daemon",
        "spark.python.factory.idleWorkerMaxPoolSize": count,  # every worker that is kept will import torch
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": count,
    }


def _memory() -> int:
    """Bytes, within a container's limit if there is one."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(allowed) if allowed.isdigit() else sys.maxsize)


def _check_delta() -> None:
    jvm = SparkContext._jvm
    assert jvm is not None
    try:
        jvm.java.lang.Thread.currentThread().getContextClassLoader().loadClass(_DELTA_EXTENSION)
    except Py4JJavaError:
        cure = f'--packages {DELTA_PACKAGE}, or --jars "$(tsfinder jars)"'
        raise UserError(f"Spark was started without Delta. Give spark-submit {cure}.") from None
