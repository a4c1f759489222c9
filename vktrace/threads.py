"""Spreads array work over threads. NumPy lets go of the interpreter's lock while it works."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(os.cpu_count() or 1, 4)  # more would only wait for that lock


class _AtOnce(Executor):
    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        future: Future[R] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def workers(count: int = THREADS) -> Executor:
    """Python refuses a pool any work once it has begun to exit, when a program may yet save."""
    return ThreadPoolExecutor(count) if threading.main_thread().is_alive() else _AtOnce()


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return list(map(function, items))
    with workers() as pool:
        return list(pool.map(function, items))
