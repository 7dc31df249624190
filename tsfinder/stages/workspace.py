"""A workspace: its folder, its lock, and the services that stages need, each started on first use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tsfinder.background import started
from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.schemas import FORMAT_VERSION

if TYPE_CHECKING:
    from concurrent.futures import Future

    from pyspark.sql import SparkSession

    from tsfinder.spark.tables import Tables
    from tsfinder.stages.progress import ProgressFile
    from tsfinder.storage.reader import Reader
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
        self._given_spark = spark
        self._spark: Future[SparkSession] | None = None
        self._marker = self.path / "workspace.json"
        if self._marker.exists():
            try:
                check_format(json.loads(self._marker.read_bytes())["format_version"], path)
            except (ValueError, KeyError, TypeError):
                raise UserError(f"{self._marker} is damaged: it should be JSON with a format_version.") from None
        elif create or settings.storage.tables:  # with the tables elsewhere, a driver may start on an empty disk
            self.path.mkdir(parents=True, exist_ok=True)
            self._mark()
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
            self._mark()
            yield
        finally:
            lock.release()

    def start_spark(self) -> "Future[SparkSession]":
        """Returns at once, so that the caller can import what it needs while the JVM starts."""
        from tsfinder.spark.session import start_spark

        self._spark = self._spark or started(
            lambda: start_spark(self.settings.spark, self.spark_log, self._given_spark)
        )
        return self._spark

    @cached_property
    def tables(self) -> "Tables":
        starting = self.start_spark()
        from tsfinder.spark.session import is_on_this_machine
        from tsfinder.spark.tables import Tables

        tables = Tables(starting.result(), self._tables_root)
        if self._tables_folder and not is_on_this_machine(tables.spark):
            tables.check_shared(self._tables_folder)
        return tables

    @property
    def reader(self) -> "Reader":
        """delta-rs for tables in a mounted folder, unless this command has a cluster at its service. Else Spark."""
        from tsfinder.storage.reader import DeltaRsReader

        if self._tables_folder and not (self._spark and self._has_cluster()):
            return DeltaRsReader(self._tables_folder, lambda: self.tables)
        return self.tables

    @cached_property
    def progress(self) -> "ProgressFile":
        from tsfinder.stages.progress import LocalProgressFile, RemoteProgressFile

        return LocalProgressFile(self._tables_folder) if self._tables_folder else RemoteProgressFile(self.tables)

    @cached_property
    def store(self) -> "Store":
        from tsfinder.tracking.store import open_store

        return open_store(self.path, self.settings.storage)

    def _has_cluster(self) -> bool:
        from tsfinder.spark.session import is_on_this_machine

        return not is_on_this_machine(self.tables.spark)

    def _mark(self) -> None:
        """From here on an older release refuses the workspace, whose tables it would leave inconsistent."""
        with replacing(self._marker) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")

    @property
    def _tables_root(self) -> str:
        root = self.settings.storage.tables or str(self.path / "tables")
        # With its scheme, a local path stays local on a cluster whose default file system is HDFS.
        return root if ":/" in root else f"file:{Path(root).expanduser().absolute()}"

    @property
    def _tables_folder(self) -> Path | None:
        root = self._tables_root
        return Path("/", root.removeprefix("file:").lstrip("/")) if root.startswith("file:") else None


def check_format(version: int, where: object) -> None:
    if version > FORMAT_VERSION:
        raise UserError(f"{where} has format version {version}, and this TS-Finder knows {FORMAT_VERSION}. Upgrade it.")
