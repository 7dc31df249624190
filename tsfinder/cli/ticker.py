"""Showing that a long stage is getting on. It prints whole lines, which read the same in a scheduler's log."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tsfinder.text import duration

log = logging.getLogger(__name__)

QUIET_SECONDS = 15.0


class _Listener(logging.Handler):
    def __init__(self, spoke: threading.Event) -> None:
        super().__init__()
        self._spoke = spoke

    def emit(self, record: logging.LogRecord) -> None:
        self._spoke.set()


@contextmanager
def ticking() -> Iterator[None]:
    """Logs how far Spark has come whenever nothing has been logged for a while."""
    start, spoke, ended = time.monotonic(), threading.Event(), threading.Event()
    listener = _Listener(spoke)

    def tick() -> None:
        while not ended.wait(QUIET_SECONDS):
            if not spoke.is_set() and (tasks := _tasks()):
                log.info(
                    "  %s so far: %d of %d tasks of this step are done", duration(time.monotonic() - start), *tasks
                )
            spoke.clear()

    logging.getLogger("tsfinder").addHandler(listener)
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        logging.getLogger("tsfinder").removeHandler(listener)


def _tasks() -> tuple[int, int] | None:
    if "tsfinder.spark.tables" in sys.modules:
        from tsfinder.spark import failures, session

        with suppress(*failures.SPARK_ERRORS):
            if (spark := session.running_spark()) and (tasks := session.tasks_done(spark))[1]:
                return tasks
    return None
