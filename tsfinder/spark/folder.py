"""Small files beside the tables, through the same Hadoop file system and credentials as Delta."""

from typing import Any

from pyspark import SparkContext


class Folder:
    def __init__(self, spark: SparkContext, uri: str) -> None:
        context: Any = spark
        self._jvm = context._jvm
        self._new_path = self._jvm.org.apache.hadoop.fs.Path
        self._path = self._new_path(uri)
        self._system = self._path.getFileSystem(context._jsc.hadoopConfiguration())

    def names(self, suffix: str) -> list[str]:
        if not self._system.exists(self._path):
            return []
        paths = self._jvm.org.apache.hadoop.fs.FileUtil.stat2Paths(self._system.listStatus(self._path))
        listing = self._jvm.org.apache.commons.lang3.ArrayUtils.toString(paths)  # one call, not one for each file
        names = (entry.rpartition("/")[2] for entry in listing[1:-1].split(","))
        return sorted(name for name in names if name.endswith(suffix))

    def read(self, name: str) -> bytes:
        stream = self._system.open(self._child(name))
        try:
            return bytes(stream.readAllBytes())
        finally:
            stream.close()

    def add(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        draft = self._child("draft")
        stream = self._system.create(draft, True)
        try:
            stream.write(bytearray(content))
        finally:
            stream.close()
        if not self._system.rename(draft, self._child(name)):
            raise OSError(f"Could not create {self._child(name).toString()}")

    def remove(self, name: str) -> None:
        self._system.delete(self._child(name), False)

    def _child(self, name: str) -> Any:
        return self._new_path(self._path, name)
