"""A Spark failure, in one line."""

import re

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from tsfinder.spark.jars import without_delta
from tsfinder.text import shortened

SPARK_ERRORS = (Py4JError, PySparkException)

_FROM_A_TASK = re.compile(r"tsfinder\.errors\.UserError: (.*)")
_CAUSE = re.compile(r"^(?:Caused by: |: )?([\w.$]+(?:Error|Exception): .+)", re.MULTILINE)


def explain(error: Exception) -> str:
    try:
        text = str(error)
    except SPARK_ERRORS:  # its text is in the JVM, which may be gone
        text = "the JVM has ended"
    if mistake := _FROM_A_TASK.search(text):
        return mistake[1]
    if "No space left on device" in text:
        return "The disk is full. Free some space and run it again: nothing is lost."
    if "OutOfMemoryError" in text:
        return "Spark ran out of memory. Raise spark.driver.memory or spark.executor.memory, and run it again."
    if "Cannot find catalog plugin" in text or "Failed to find the data source: delta" in text:
        return without_delta()
    if 'No FileSystem for scheme "s3"' in text:
        return "This Spark reaches S3 as s3a://, with the package hadoop-aws. docs/cluster.md has more."
    if "No module named 'tsfinder'" in text:
        return "The executors' Python does not have tsfinder. docs/cluster.md shows how to ship it."
    innermost = (_CAUSE.findall(text) or [text.strip().partition("\n")[0]])[-1]
    return f"Spark failed: {shortened(innermost, 400)}"
