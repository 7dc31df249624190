"""Doing one slow thing beside another."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


def started(function: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


@contextmanager
def in_background(function: Callable[[], object]) -> Iterator[None]:
    """Runs it beside the block. The block ends only when it has, and then raises what it raised."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        yield
    future.result()
