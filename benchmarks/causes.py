"""Measures whether `summary` names a planted fault, and whether its stated gain comes true.

    python -m benchmarks.causes [--rounds N] [--timing MODE] [--keep DIR]

Each of ten programs runs with its fault and then with the remedy, several times over. The stated
gain comes from the first trace alone. The measured one is the difference of the two mean steps, and
the error is their difference as a share of the faulty step. Figures are medians over the rounds.

Then, in each of 20 seeded runs, one step is made slow by a kernel, by the host or by compiling.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import vktrace
from benchmarks.planted import PROGRAMS, STEPS, Bench, Planted, Step
from benchmarks.report import print_table
from vktrace.api.summary import Summary
from vktrace.compute import Device
from vktrace.units import format_time

MOST_ERROR = 0.1
SLOW_RUNS, LEAST_FOUND = 20, 19
SLOW_UNITS = 12


def trace(step: Step, keep: Path | None) -> Summary:
    step()  # some drivers compile in a kernel's first run
    with vktrace.Tracer(keep) as tracer:
        for _ in range(STEPS):
            with vktrace.span("step"):
                step()
    return tracer.timeline.summary()


def stated(summary: Summary, planted: Planted) -> tuple[str, int]:
    """What the summary puts first, and the gain in a step that it states for that."""
    steps = summary.steps
    if planted.findings and summary.findings:
        gains_ns = [f.step_gain_ns or 0 for f in summary.findings if f.kind in planted.findings]
        return summary.findings[0].kind, sum(gains_ns)
    kernel = max(steps.kernels, key=lambda kernel: kernel.path_ns)
    part = max(steps.parts, key=steps.parts.get)
    return (kernel.title, kernel.gain_ns) if part == "kernels" else (part, steps.parts[part])


def score(bench: Bench, planted: Planted, rounds: int, keep: Path | None) -> tuple[list[str], bool]:
    names, figures = [], []
    for _ in range(rounds):
        faulty, mended = (
            trace(
                planted.program(bench, is_mended),
                keep and keep / f"{planted.program.__name__}-{is_mended:d}.pftrace",
            )
            for is_mended in (False, True)
        )
        name, stated_ns = stated(faulty, planted)
        step_ns = faulty.steps.mean_ns
        measured_ns = step_ns - mended.steps.mean_ns
        names.append(name)
        figures.append((step_ns, stated_ns, measured_ns, (stated_ns - measured_ns) / step_ns))
    *times_ns, error = np.median(figures, axis=0)
    name = max(names, key=names.count)
    passed = name in (planted.findings or ["culprit"]) and abs(error) <= MOST_ERROR
    times = [("-" if ns < 0 else "") + format_time(abs(ns)) for ns in times_ns]
    return [planted.title, name, *times, f"{error:+.1%}", "yes" if passed else "NO"], passed


def finds_slow_step(bench: Bench, seed: int) -> bool:
    random = np.random.default_rng(seed)
    index, part = random.integers(3, STEPS), random.choice(["kernels", "own_code", "compiling"])
    usual, long = bench.run(first=1, culprit=1), bench.run(first=1, culprit=1 + SLOW_UNITS)
    numbers, made = iter(range(-1, STEPS)), []

    def step() -> None:
        planted = part if next(numbers) == index else None
        bench.host(SLOW_UNITS if planted == "own_code" else 0)
        until = time.perf_counter() + SLOW_UNITS * bench.unit_s
        while planted == "compiling" and time.perf_counter() < until:
            made.append(bench.fresh_kernel("variant"))
        (long if planted == "kernels" else usual).eval()

    slowest = trace(step, None).steps.slowest[0]
    name = {"kernels": "culprit", "own_code": "prepare"}.get(part, slowest.name)
    found = (slowest.index, slowest.part, slowest.name) == (index, part, name)
    if not found:
        print(f"seed {seed}: {part} in step {index}, but in step {slowest.index} {slowest.cause}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--timing", help="as for `vktrace record`")
    parser.add_argument("--keep", type=Path, help="a folder for the last round's traces")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    vktrace.enable(**{"timing": options.timing} if options.timing else {})
    with Device() as device:
        print(device.info["device_name"], end="\n\n")
        bench = Bench(device)
        scores = [score(bench, planted, options.rounds, options.keep) for planted in PROGRAMS]
        header = ["Planted", "Named first", "Step", "Stated gain", "Measured", "Error", "Right"]
        print_table(header, [row for row, _ in scores])
        found = sum(finds_slow_step(bench, seed) for seed in range(SLOW_RUNS))
    print(f"The slow step came first, with its cause, in {found} of {SLOW_RUNS} runs.")
    sys.exit(not all(passed for _, passed in scores) or found < LEAST_FOUND)


if __name__ == "__main__":
    main()
