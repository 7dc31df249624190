"""Spark's Python daemon, without the archives that Spark puts on its path. For local mode, where pyspark is installed.

From an archive every worker compiles pyspark anew, and every task reads the archives' indexes again.
"""

import sys

if __name__ == "__main__":
    _bundled = ("pyspark.zip", "-src.zip", ".jar")
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(_bundled)]
    for _entry in [entry for entry in sys.path_importer_cache if entry.endswith(_bundled)]:
        del sys.path_importer_cache[_entry]

    # Imported before the workers are forked, these are imported once.
    import pandas  # noqa: F401
    import pyarrow.parquet  # noqa: F401
    from pyspark.daemon import manager

    manager()
