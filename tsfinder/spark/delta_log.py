"""A table's log, through Delta Kernel: the part of Delta's jars for engines that read and write its files themselves.

Delta's Spark connector answers the same questions by running queries, which take a new JVM ten seconds.
"""

import json
import time
from collections.abc import Sequence
from typing import Any

from pyspark import SparkContext

from tsfinder.schemas import Table
from tsfinder.spark.data_files import DataFile
from tsfinder.spark.folder import Folder
from tsfinder.spark.schema import spark_schema

_ENGINE = "TS-Finder"


class DeltaLog:
    """As it stands when this object is made."""

    def __init__(self, spark: SparkContext, uri: str, table: Table) -> None:
        context: Any = spark
        self._uri, self._table, self._jvm = uri, table, context._jvm
        self._engine = self._class("defaults.engine.DefaultEngine").create(context._jsc.hadoopConfiguration())
        self._json = self._class("defaults.internal.json.JsonUtils")
        exists = last_version(spark, uri) is not None
        self._snapshot = self._class("TableManager").loadSnapshot(uri).build(self._engine) if exists else None

    @property
    def is_plain(self) -> bool:
        """False once someone enables a feature, such as deletion vectors, that changes what a file means."""
        protocol = self._snapshot.getProtocol() if self._snapshot else None
        return not protocol or (protocol.getMinReaderVersion() == 1 and protocol.getMinWriterVersion() <= 2)

    def files(self) -> list[DataFile]:
        if not self._snapshot:
            return []
        batches = self._snapshot.getScanBuilder().build().getScanFiles(self._engine, True)
        rows, as_json, found = self._class("internal.util.Utils").intoRows(batches), self._json.rowToJson, []
        while rows.hasNext():
            found.append(DataFile(json.loads(as_json(rows.next()))["add"]))
        rows.close()
        return sorted(found, key=lambda file: file.action["path"])

    def commit(self, added: Sequence[DataFile], removed: Sequence[DataFile]) -> None:
        gone = {"deletionTimestamp": int(time.time() * 1000), "dataChange": True, "extendedFileMetadata": True}
        actions = [{"remove": file.action | gone} for file in removed] + [{"add": file.action} for file in added]
        schema, rows = self._class("internal.actions.SingleAction").FULL_SCHEMA, self._jvm.java.util.ArrayList()
        for action in actions:
            rows.add(self._json.rowFromJson(json.dumps(action), schema))
        iterator = self._class("internal.util.Utils").toCloseableIterator(rows.iterator())
        result = self._transaction().commit(
            self._engine, self._class("utils.CloseableIterable").inMemoryIterable(iterator)
        )
        for hook in result.getPostCommitHooks():
            if hook.getType().name() == "CHECKPOINT":
                hook.threadSafeInvoke(self._engine)

    def _transaction(self) -> Any:
        if self._snapshot:
            builder = self._snapshot.buildUpdateTableTransaction(_ENGINE, self._class("Operation").WRITE)
            return builder.withMaxRetries(0).build(self._engine)
        types = self._class("internal.types.DataTypeJsonSerDe")
        schema = types.deserializeStructType(spark_schema(self._table.schema).json())
        layout = self._class("transaction.DataLayoutSpec").partitioned([self._class("expressions.Column")("site")])
        builder = self._class("TableManager").buildCreateTableTransaction(self._uri, schema, _ENGINE)
        return builder.withDataLayoutSpec(layout).withTableProperties(properties(self._table)).build(self._engine)

    def _class(self, name: str) -> Any:
        return getattr(self._jvm, f"io.delta.kernel.{name}")


def properties(table: Table) -> dict[str, str]:
    return {"delta.dataSkippingStatsColumns": ",".join(table.statistics)}


def last_version(spark: SparkContext, uri: str) -> int | None:
    """The last commit, or None if the table does not exist yet."""
    names = Folder(spark, f"{uri}/_delta_log").names(".json")
    return max((int(name[:20]) for name in names if name[:20].isdigit()), default=None)
