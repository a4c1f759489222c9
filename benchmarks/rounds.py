"""Runs one program untraced, under vktrace and under its peers, in interleaved rounds."""

import random
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.children import VKTRACE
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import Category, Measure

Peers = Annotated[
    list[str] | None,
    typer.Option(help="'NAME [VARIABLE=VALUE ...] [COMMAND ...]': a tracer, and what starts it."),
]
Figures = dict[str, float]

TRACE = "benchmark.pftrace"
_LEAST_SHADER_SHARE = 0.99


@dataclass(frozen=True)
class Setup:
    """One way to run the program: the words that go before it, and those that go after."""

    name: str
    before: Sequence[str] = ()
    after: Sequence[str] = ()


UNTRACED = Setup("untraced")


def under_vktrace(options: str) -> Setup:
    record = [*VKTRACE, "record", "-o", TRACE]
    return Setup(f"vktrace {options}".strip(), [*record, *options.split(), "--"])


def under_peer(description: str) -> Setup:
    name, *words = shlex.split(description)
    return Setup(name, ["env", *words])


def run(setup: Setup, program: Sequence[str], folder: Path) -> str:
    """What the program printed. Ends the benchmark if it failed, or if vktrace lost timings."""
    command = [*setup.before, *program, *setup.after]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    if TRACE in setup.before:
        _require_whole(folder / TRACE, setup.name)
    return done.stdout


def medians(
    setups: Sequence[Setup], measure: Callable[[Setup], Figures], rounds: int
) -> dict[str, Figures]:
    """Each setup's median figures, by its name. Every round takes the setups in a new order."""
    samples: dict[str, list[Figures]] = defaultdict(list)
    for seed in range(rounds):
        for setup in random.Random(seed).sample(setups, len(setups)):
            samples[setup.name].append(measure(setup))
    return {
        name: {work: median(figures[work] for figures in runs) for work in runs[0]}
        for name, runs in samples.items()
    }


def _require_whole(trace: Path, name: str) -> None:
    """A tracer that lost work, or left it out of its probes, would look fast."""
    timeline = read_trace(trace)
    commands = timeline.commands
    if timeline.partial or commands.lost.any():
        sys.exit(f"{name} lost timings: {timeline.notices}")
    dispatch_measures = commands.measure[commands.category == Category.GPU_DISPATCH]
    shader_share = (dispatch_measures == Measure.SHADER_CLOCK).mean()
    if timeline.timing in ("auto", "shader") and shader_share < _LEAST_SHADER_SHARE:
        sys.exit(f"{name} timed {shader_share:.1%} of dispatches in the shader: {timeline.notices}")
