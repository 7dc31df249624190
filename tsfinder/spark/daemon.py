"""Spark's Python daemon, without the archives that Spark puts on its path. For local mode, where pyspark is installed.

From an archive every worker compiles pyspark anew, and every task reads the archives' indexes again.
"""

import gc
import sys
from types import SimpleNamespace

if __name__ == "__main__":
    _bundled = ("pyspark.zip", "-src.zip", ".jar")
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(_bundled)]
    for _entry in [entry for entry in sys.path_importer_cache if entry.endswith(_bundled)]:
        del sys.path_importer_cache[_entry]

    # Imported before the workers are forked, these are imported once.
    import pandas  # noqa: F401
    import pyarrow.parquet  # noqa: F401
    from pyspark import daemon

    def _collect() -> None:
        """Spark collects after every task, which would take 0.1 s with torch loaded. So survivors are set aside."""
        gc.collect()
        gc.freeze()

    daemon.gc = SimpleNamespace(collect=_collect)  # type: ignore[attr-defined, assignment]
    gc.freeze()
    daemon.manager()
