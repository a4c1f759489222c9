"""Runs a command as a child, and measures it."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.pool import Pool
from pathlib import Path
from typing import NamedTuple

VKTRACE = [sys.executable, "-m", "vktrace"]
# Prints when the program that it is given started and ended, on the wall clock.
TIMED = ["sh", "-c", 'date +%s%N; "$@" >/dev/null && date +%s%N', "sh"]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


@contextmanager
def helper_process() -> Iterator[Pool]:
    """A child inherits its parent's peak memory, so all heavy work goes to a helper."""
    with get_context("spawn").Pool(1) as helper:
        yield helper


def cost_of(*command: str | Path) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def times_around_ms(*command: str | Path) -> tuple[float, float, float]:
    """The time before the command's TIMED program started, its own, and all but its own."""
    start_ns = time.time_ns()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    end_ns = time.time_ns()
    began_ns, ended_ns = map(int, output.split()) if output else (end_ns, end_ns)
    own_ns = ended_ns - began_ns
    return (began_ns - start_ns) / 1e6, own_ns / 1e6, (end_ns - start_ns - own_ns) / 1e6
