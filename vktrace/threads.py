"""Spreads array work over threads. NumPy lets go of the interpreter's lock while it works."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(os.cpu_count() or 1, 4)  # more would only wait for that lock


class Workers(Executor):
    """A pool whose caller does the work once Python refuses it, so that no trace is lost.

    Python refuses from the moment that the main thread ends, when other threads may yet save, and
    when the system has no thread to give. With one worker, jobs run in order either way.
    """

    def __init__(self, count: int = THREADS) -> None:
        self._pool: Executor | None = None
        with suppress(RuntimeError):  # even this import is refused
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(count)

    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        result: Future[R] = Future()

        def run() -> None:
            if not result.done() and result.set_running_or_notify_cancel():
                try:
                    result.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    result.set_exception(error)
                    raise

        if self._pool:
            with suppress(RuntimeError):
                self._pool.submit(run)
                return result
            self.shutdown()  # which finishes all earlier jobs, and perhaps this one
        run()
        return result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._pool:
            self._pool.shutdown(wait)
        self._pool = None


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return list(map(function, items))
    with Workers() as pool:
        return list(pool.map(function, items))
