"""Doing one slow thing beside another."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


def started(function: Callable[[], Result]) -> Future[Result]:
    """The process may end without waiting for it, as it does after a user's mistake."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


@contextmanager
def in_background(function: Callable[[], object]) -> Iterator[None]:
    """Runs it beside the block. The block ends only when it has, and then raises what it raised."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        yield
    future.result()
