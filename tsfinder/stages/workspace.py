"""A workspace: its folder, its lock, and the services that stages need, each started on first use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tsfinder.background import in_background
from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.schemas import FORMAT_VERSION

if TYPE_CHECKING:
    from concurrent.futures import Future

    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    from tsfinder.spark.tables import Tables
    from tsfinder.stages.progress import ProgressFile
    from tsfinder.tracking.store import Store

FEDERATION_FOLDER = "federation"


class Workspace:
    def __init__(
        self, path: Path, settings: Settings, create: bool = False, spark: "SparkSession | None" = None
    ) -> None:
        self.path, self.settings = path.expanduser().resolve(), settings
        self.report_file = self.path / "report.html"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.ranges_folder = (settings.verdicts.ranges or self.path / "ranges").expanduser()
        self.prefetch_file, self.resources_file = self.path / "prefetch.json", self.path / "resources.json"
        self.federation_folder = self.path / FEDERATION_FOLDER
        self.spark_log = self.path / "spark.log"
        self._spark = spark
        self._context: Future[SparkContext] | None = None
        marker = self.path / "workspace.json"
        if marker.exists():
            try:
                check_format(json.loads(marker.read_bytes())["format_version"], path)
            except (ValueError, KeyError, TypeError):
                raise UserError(f"{marker} is damaged: it should be JSON with a format_version.") from None
        elif create or settings.storage.tables:  # with the tables elsewhere, a driver may start on an empty disk
            self.path.mkdir(parents=True, exist_ok=True)
            with replacing(marker) as draft:
                draft.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        else:
            raise UserError(f"There is no workspace at {path}. Start with `tsfinder run LOGS`, or give --workspace.")

    @contextmanager
    def writing(self, wait: bool = False) -> Iterator[None]:
        """The operating system holds this lock, and frees it however the process ends."""
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise UserError(f"Another tsfinder is writing to {self.path}. Wait for it to finish.") from None
        try:
            yield
        finally:
            lock.release()

    def start_spark(self) -> "Future[SparkContext]":
        """Returns at once, so that the caller can import what it needs while the JVM starts."""
        from tsfinder.spark.session import start_spark

        self._context = self._context or in_background(lambda: start_spark(self.settings.spark, self.spark_log))
        return self._context

    @cached_property
    def tables(self) -> "Tables":
        starting = self.start_spark()
        from tsfinder.spark.session import check_shared
        from tsfinder.spark.tables import Tables

        context = starting.result()
        if self._tables_root.startswith("file:"):
            check_shared(context, Path(self._tables_root.removeprefix("file:")))
        return Tables(context, self._tables_root, self._spark)

    @cached_property
    def progress(self) -> "ProgressFile":
        from tsfinder.stages.progress import ProgressFile

        return ProgressFile(self.tables.context, self._tables_root)

    @cached_property
    def store(self) -> "Store":
        from tsfinder.tracking.store import open_store

        return open_store(self.path, self.settings.storage)

    @property
    def _tables_root(self) -> str:
        root = self.settings.storage.tables or str(self.path / "tables")
        # With its scheme, a local path stays local on a cluster whose default file system is HDFS.
        return root if ":/" in root else f"file:{Path(root).expanduser().absolute()}"


def check_format(version: int, where: object) -> None:
    if version > FORMAT_VERSION:
        raise UserError(f"{where} has format version {version}, and this TS-Finder knows {FORMAT_VERSION}. Upgrade it.")
