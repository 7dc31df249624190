"""What real spark-submit needs in tests."""

import os
import sys
from pathlib import Path

import pyspark

from tests.driving import BIN, ROOT, write
from tsfinder.spark.jars import delta_jars

SPARK_HOME = Path(pyspark.__file__).parent
ENVIRONMENT = os.environ | {
    "PATH": f"{os.environ['PATH']}:{BIN}",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
}


def properties(name, folder, **changes):
    """A copy of a shipped file, with the jars that are already here, and `changes` after it."""
    lines = [line for line in (ROOT / "conf" / name).read_text().splitlines() if "spark.jars.packages" not in line]
    changes["spark.jars"] = ",".join(map(str, delta_jars(None)))
    return write(
        folder / name, (f"{line}\n" for line in [*lines, *(f"{key} {value}" for key, value in changes.items())])
    )
