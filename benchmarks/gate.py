"""Measures how often `vktrace diff --fail-above 10%` cries wolf, and how often it catches one.

    python benchmarks/gate.py                  record a pool of runs on the default device; score it
    python benchmarks/gate.py --keep DIR       and keep the traces
    python benchmarks/gate.py --rescore DIR    score kept traces

The program runs 50 nameless kernels 20 times over. In the slowed program, one small kernel does 50%
more steps. Each run is a process of its own, recorded in the order same, same, slowed, same, ...

A side of a comparison is a stretch of consecutive runs of one kind, as in a CI job, with the first
run following the last. Every pair of stretches that share no run is compared. Comparisons reuse the
pool's runs, so they are not independent: the rates describe this pool.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STEPS = [1, 4, 16, 64, 256, *np.geomspace(1500, 9000, 45).astype(int).tolist()]
SLOWED = 5  # the smallest kernel whose time is mostly its own work, not its launch
ROUNDS = 20
LEAST_RUNS = 19  # 13 unchanged ones give 52 comparisons of five against five
LIMIT = 0.1


def run_program(slowed: bool) -> None:
    from vktrace.compute import Device

    code = Path(__file__).with_suffix(".spv").read_bytes()
    with Device() as device:
        values = device.empty(512, np.uint32)
        sequence = device.sequence()
        for number, steps in enumerate(STEPS):
            steps = steps * 3 // 2 if slowed and number == SLOWED else steps
            sequence.dispatch(device.kernel(code, constants={0: steps}), [values], groups=1)
        for _ in range(ROUNDS):
            sequence.eval()


def record_pool(folder: Path, runs: int, seconds: float, timing: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        sys.exit(f"{folder} is not empty")
    began = time.monotonic()
    for number in range(runs):
        if number >= LEAST_RUNS and time.monotonic() - began > seconds:
            break
        kind = "slowed" if number % 3 == 2 else "same"
        record = [sys.executable, "-m", "vktrace", "record", "--timing", timing]
        output = ["-o", str(folder / f"{kind}-{number:03}.pftrace")]
        program = ["--", sys.executable, __file__, "--program", kind]
        done = subprocess.run([*record, *output, *program], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
    print(f"recorded in {time.monotonic() - began:.0f} s")


def stretches(count: int, length: int) -> list[list[int]]:
    return [[(first + step) % count for step in range(length)] for first in range(count)]


def score(folder: Path) -> None:
    from vktrace.analysis.diff.comparison import Diff, Gate, compare
    from vktrace.analysis.diff.runs import reduce_run
    from vktrace.formats.stored.read import read_trace
    from vktrace.units import format_time

    same, slowed = (
        [reduce_run(read_trace(path), str(path)) for path in sorted(folder.glob(f"{kind}-*"))]
        for kind in ("same", "slowed")
    )
    if len(same) + len(slowed) < LEAST_RUNS:
        sys.exit(f"{folder} holds fewer than {LEAST_RUNS} runs")
    same_ns, slowed_ns = (
        np.array([[c.typical_ns for w in r.works.values() for c in w.cells.values()] for r in runs])
        for runs in (same, slowed)
    )
    victim = list(slowed[0].works.values())[SLOWED].work.name
    typical_ns = np.median(same_ns, axis=0)
    noise = np.log(same_ns / typical_ns)
    common = np.median(noise, axis=1, keepdims=True)
    own = (noise - common).std(axis=0, ddof=1)
    device = same[0].devices[0]
    print(
        f"{device.name}, {device.driver}; timing: {same[0].timing}; tick {same[0].tick_ns} ns\n"
        f"pool: {len(same)} unchanged runs and {len(slowed)} slowed; kernels of "
        f"{format_time(typical_ns.min())} to {format_time(typical_ns.max())}\n"
        f"the slowed kernel: {format_time(typical_ns[SLOWED])}, "
        f"{typical_ns[SLOWED] / typical_ns.sum():.1%} of the total, takes "
        f"{np.median(slowed_ns[:, SLOWED]) / typical_ns[SLOWED]:.2f} times as long\n"
        f"noise between runs (standard deviation): {common.std(ddof=1):.1%} common to a run, "
        f"{np.median(own):.1%} of a kernel's own (at worst {own.max():.1%})"
    )

    def diffs(new: list, length: int) -> list[Diff]:
        pairs = itertools.product(stretches(len(same), length), stretches(len(new), length))
        chosen = [(a, b) for a, b in pairs if new is not same or not set(a) & set(b)]
        results = [
            compare([same[i] for i in a], [new[i] for i in b], Gate(LIMIT)) for a, b in chosen
        ]
        if problems := [problem for diff in results for problem in diff.problems]:
            sys.exit(problems[0])
        return results

    def rate(hits: list[bool]) -> str:
        return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.1%})"

    def caught(diff: Diff) -> bool:
        return any(k.name == victim and k.time and k.time.above(1 + LIMIT) for k in diff.kernels)

    for length in (5, 1):
        alarms = rate([diff.status != 0 for diff in diffs(same, length)])
        catches = rate([caught(diff) for diff in diffs(slowed, length)])
        print(f"{length} a side: false alarms {alarms}; slowed kernel caught {catches}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here")
    parser.add_argument("--rescore", type=Path, metavar="DIR", help="score kept traces")
    parser.add_argument("--runs", type=int, default=24, help="the size of the pool")
    parser.add_argument(
        "--seconds", type=float, default=40, help=f"stop early, given {LEAST_RUNS} runs"
    )
    parser.add_argument("--timing", default="commands", help="as for vktrace record")
    parser.add_argument("--program", choices=("same", "slowed"), help="only run the program")
    options = parser.parse_args()
    if options.program:
        run_program(options.program == "slowed")
    elif options.rescore:
        score(options.rescore)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            record_pool(folder, max(options.runs, LEAST_RUNS), options.seconds, options.timing)
            score(folder)


if __name__ == "__main__":
    main()
