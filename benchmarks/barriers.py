"""Whether dropping needless barriers gains what `explain` says: `python -m benchmarks.barriers`.

Each program is explained, and then run untraced with all its barriers and without those marked.
It needs a GPU, since lavapipe runs one command at a time.
"""

import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import typer

from benchmarks.children import VKTRACE
from benchmarks.report import print_table
from benchmarks.rounds import UNTRACED, Figures, Setup, medians, run
from tests.support.plans import (
    APART,
    SHADER_READ,
    SHADER_WRITE,
    WHOLE,
    Blocks,
    Ending,
    Plan,
)
from vktrace.analysis.barriers.audit import audit_barriers
from vktrace.analysis.explain.join import join_runs
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import TimelineData

_GROUPS_PER_BLOCK = 4  # which gives each invocation one word
Layers = list[list[tuple[int, int]]]  # each branch's blocks, and its rounds of arithmetic


def _small_branches(scale: int) -> Layers:
    return [[(8, 20 * scale)] * 8] * 12


def _full_kernels(scale: int) -> Layers:
    return [[(40 * scale, 2 * scale)] * 3] * 24


def _mixed(scale: int) -> Layers:
    choose = random.Random(18).choice
    return [
        [
            (choose([1, 16, scale, 20 * scale]), choose([1, 5, 20]) * scale)
            for _ in range(choose([1, 2, 3, 5]))
        ]
        for _ in range(24)
    ]


_PROGRAMS: dict[str, Callable[[int], Layers]] = {
    "8 small branches": _small_branches,
    "3 that fill the GPU": _full_kernels,
    "mixed sizes": _mixed,
}


def main(rounds: int = 1, steps: int = 30, scale: int = 100) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, layers in _PROGRAMS.items():
            rows.append([name, *_compare(_plan(layers(scale), steps), Path(scratch), rounds)])
    header = ["needless", "step", "stated gain", "measured gain", "error, of a step", "results"]
    print_table(["", *header], rows)


def _plan(layers: Layers, steps: int) -> Plan:
    """A barrier follows each dispatch, though only the next layer reads what a branch wrote."""
    plan = Plan(blocks=2 * max(sum(blocks for blocks, _ in layer) for layer in layers))
    access = SHADER_READ | SHADER_WRITE
    for number, layer in enumerate(layers):
        source, target = (WHOLE, APART) if number % 2 else (APART, WHOLE)
        first = 0
        for blocks, rounds in layer:
            ranges = Blocks(source, first, blocks), Blocks(target, first, blocks)
            plan.dispatch(*ranges, groups=blocks * _GROUPS_PER_BLOCK, rounds=rounds)
            plan.barrier(access, access)
            first += blocks
    plan.submit(Ending.WAIT_AND_REPORT, steps)
    return plan.finish()


def _compare(plan: Plan, folder: Path, rounds: int) -> list[str]:
    whole = plan.command(folder / "whole")

    def record(*options: str) -> TimelineData:
        run(UNTRACED, [*VKTRACE, "record", "-o", "run.pftrace", *options, "--", *whole], folder)
        return read_trace(folder / "run.pftrace")

    timed, inspected = record(), record("--inspect")
    audit = audit_barriers(join_runs(timed, inspected).timeline)
    lean = plan.command(folder / "lean", without=plan.needless(inspected))
    hashes = set()

    def measure(setup: Setup) -> Figures:
        lines = run(setup, [], folder).splitlines()
        hashes.add(lines[-1])
        return {"step": median(int(line.split()[1]) for line in lines if "step_ns" in line)}

    times = medians([Setup("whole", whole), Setup("lean", lean)], measure, rounds)
    step_ns, steps = times["whole"]["step"], max(audit.steps, 1)
    stated_ns, measured_ns = audit.gain_ns / steps, step_ns - times["lean"]["step"]
    return [
        f"{audit.needless // steps} of {audit.count // steps}",
        *(f"{time_ns / 1e3:,.0f} µs" for time_ns in (step_ns, stated_ns, measured_ns)),
        f"{(stated_ns - measured_ns) / step_ns:+.1%}",
        "the same" if len(hashes) == 1 else "DIFFERENT",
    ]


if __name__ == "__main__":
    typer.run(main)
