"""Measures how often `vktrace diff --fail-above 10%` cries wolf, and how often it catches one.

    python -m benchmarks.gate                  record a pool of runs on the default device; score it
    python -m benchmarks.gate --keep DIR       and keep the traces
    python -m benchmarks.gate --rescore DIR    score kept traces

benchmarks/gate_program.py is the program, and says how its slowed form differs. Each run is a
process of its own, recorded in the order same, same, slowed, same, ...

A side of a comparison is a stretch of consecutive runs of one kind, as in a CI job, with the first
run following the last. Every pair of stretches that share no run is compared. Comparisons reuse the
pool's runs, so they are not independent: the rates describe this pool.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import gate_program
from benchmarks.children import VKTRACE
from vktrace.analysis.diff.comparison import compare
from vktrace.analysis.diff.results import Gate
from vktrace.analysis.diff.runs import Run, reduce_run
from vktrace.formats.stored.read import read_trace
from vktrace.units import format_time

LEAST_RUNS = 19  # 13 unchanged ones give 52 comparisons of five against five
LIMIT = 0.1
CORES = min(len(os.sched_getaffinity(0)), 16)
CORES_A_RUN = 4  # a run spends most of its time starting up, which several can do at once


def record_pool(folder: Path, runs: int, seconds: float, timing: str | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        sys.exit(f"{folder} is not empty")
    began = time.monotonic()

    def record(number: int) -> None:
        if number >= LEAST_RUNS and time.monotonic() - began > seconds:
            return
        kind = "slowed" if number % 3 == 2 else "same"
        command = [*VKTRACE, "record", *["--timing", timing] * bool(timing)]
        command += ["-o", folder / f"{kind}-{number:03}.pftrace", "--", sys.executable]
        command += [gate_program.__file__, kind, str(gate_program.ROUNDS), folder / "turn"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    with ThreadPoolExecutor(max(CORES // CORES_A_RUN, 1)) as workers:
        list(workers.map(record, range(runs)))
    print(f"recorded in {time.monotonic() - began:.0f} s; load average {os.getloadavg()[0]:.1f}")


def stretches(count: int, length: int) -> list[list[int]]:
    return [[(first + step) % count for step in range(length)] for first in range(count)]


def victims(slowed: Run) -> dict[str, int]:
    """Each slowed kernel's place among a run's kinds of work."""
    named = {w.name: i for i, w in enumerate(slowed.workloads) if w.kernel.named_by == "pipeline"}
    return {"edited": gate_program.EDITED} | named


def describe(same: list[Run], slowed: list[Run]) -> None:
    def mean_calls_ns(run: Run) -> np.ndarray:
        sums = run.figures
        return (sums.total_ns - sums.first_ns) / (sums.calls - sums.first_calls)

    same_ns, slowed_ns = (np.array([*map(mean_calls_ns, runs)]) for runs in (same, slowed))
    usual_ns = np.median(same_ns, axis=0)
    noise = np.log(same_ns / usual_ns)
    common = np.median(noise, axis=1, keepdims=True)
    own = (noise - common).std(axis=0, ddof=1)
    device = same[0].devices[0]
    print(
        f"{device.name}, {device.driver}; timing: {same[0].timing}; tick {same[0].tick_ns} ns\n"
        f"pool: {len(same)} unchanged runs and {len(slowed)} slowed; calls of "
        f"{format_time(usual_ns.min())} to {format_time(usual_ns.max())}\n"
        f"noise between runs (standard deviation): {common.std(ddof=1):.1%} common to a run, "
        f"{np.median(own):.1%} of a kernel's own (at worst {own.max():.1%})"
    )
    for name, place in victims(slowed[0]).items():
        factor = np.median(slowed_ns[:, place]) / usual_ns[place]
        print(f"  {name}: {format_time(usual_ns[place])} a call, then {factor:.2f} times that")


def outcome(base: list[Run], new: list[Run]) -> tuple[int, set[str]]:
    """The exit status, and the kernels that failed the gate."""
    diff = compare(base, new, Gate(LIMIT))
    return diff.status, {kernel.name for kernel in diff.kernels if kernel.proof}


def score(folder: Path) -> None:
    same, slowed = (
        [reduce_run(read_trace(path), str(path)) for path in sorted(folder.glob(f"{kind}-*"))]
        for kind in ("same", "slowed")
    )
    if len(same) + len(slowed) < LEAST_RUNS:
        sys.exit(f"{folder} holds fewer than {LEAST_RUNS} runs")
    if any(run.partial or run.lost_timings for run in (*same, *slowed)):
        sys.exit(f"{folder} holds a run that is partial or lacks timings")
    describe(same, slowed)

    def outcomes(new: list[Run], length: int) -> list[tuple[int, set[str]]]:
        pairs = itertools.product(stretches(len(same), length), stretches(len(new), length))
        chosen = [(a, b) for a, b in pairs if new is not same or not set(a) & set(b)]
        sides = [([same[i] for i in a], [new[i] for i in b]) for a, b in chosen]
        with multiprocessing.Pool(CORES) as workers:
            return workers.starmap(outcome, sides)

    def rate(hits: list[bool]) -> str:
        return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.1%})"

    for length in (5, 1):
        statuses = [status for status, _ in outcomes(same, length)]
        failed, undecided = (rate([each == status for each in statuses]) for status in (1, 2))
        print(f"{length} a side\n  unchanged: failed {failed}, could not judge {undecided}")
        proved = [names for _, names in outcomes(slowed, length)]
        for name, place in victims(slowed[0]).items():
            caught = [slowed[0].workloads[place].name in names for names in proved]
            print(f"  {name}: caught {rate(caught)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here")
    parser.add_argument("--rescore", type=Path, metavar="DIR", help="score kept traces")
    parser.add_argument("--runs", type=int, default=24, help="the size of the pool")
    parser.add_argument(
        "--seconds", type=float, default=25, help=f"stop early, given {LEAST_RUNS} runs"
    )
    parser.add_argument("--timing", help="as for vktrace record")
    options = parser.parse_args()
    if options.rescore:
        score(options.rescore)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            record_pool(folder, max(options.runs, LEAST_RUNS), options.seconds, options.timing)
            score(folder)


if __name__ == "__main__":
    main()
