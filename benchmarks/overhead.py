"""What tracing adds to a native program: `python -m benchmarks.overhead`.

Each round runs every configuration once, in a new order, and gives the median of many samples.
The best round counts, since a shared host slows whole processes by more than a tracer does.
"""

import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.report import print_table
from tests.native.build import program
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import Measure

_ADDED = {
    "record": "record a dispatch",
    "record_threads": "the same, 8 threads",
    "round_trip": "record, submit, wait",
    "barrier_each": "run, barrier after each",
}
_RATIOS = {"barrier_8": "run, barrier after 8", "barrier_none": "run, no barrier"}
_MODES = ("", "--timing batches", "--timing shader", "--counters", "--no-labels")


def _run(command: list[str], variables: dict[str, str], folder: str) -> dict[str, str]:
    environment = {**os.environ, **variables}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    lines = (line.split("=", 1) for line in done.stdout.splitlines())
    return {words[0]: words[1] for words in lines if len(words) == 2}


def main(
    rounds: int = 5,
    peer: Annotated[
        list[str] | None,
        typer.Option(help="'NAME VARIABLE=VALUE ...': another layer, and what switches it on."),
    ] = None,
) -> None:
    load = str(program(Path(__file__).with_name("load.c")))
    with tempfile.TemporaryDirectory() as folder:
        machine = _run([load, "calibrate"], {}, folder)
        measure = [load, "measure", machine["rounds"]]
        trace = Path(folder, "load.pftrace")
        record = [sys.executable, "-m", "vktrace", "record", "-o", str(trace)]
        setups: dict[str, tuple[list[str], dict[str, str]]] = {
            "untraced": (measure, {}),
            "two plain stamps": ([*measure, "1"], {}),
        }
        for name, *settings in map(shlex.split, peer or []):
            setups[name] = (measure, dict(setting.split("=", 1) for setting in settings))
        for mode in _MODES:
            setups[f"vktrace {mode}".strip()] = ([*record, *mode.split(), "--", *measure], {})

        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for seed in range(rounds):
            for name in random.Random(seed).sample(list(setups), len(setups)):
                figures = _run(*setups[name], folder)
                for work in _ADDED | _RATIOS:
                    samples[name, work].append(int(figures[work]) / 1e6)
                if name.startswith("vktrace"):
                    _require_whole(trace, name)

    time_us = {key: min(values) for key, values in samples.items()}
    rows = [["untraced", *(f"{time_us['untraced', work]:.2f} µs" for work in _ADDED | _RATIOS)]]
    for name in list(setups)[1:]:
        added = (f"{time_us[name, w] - time_us['untraced', w]:+.2f} µs" for w in _ADDED)
        ratios = (f"{time_us[name, w] / time_us['untraced', w]:.2f}×" for w in _RATIOS)
        rows.append([name, *added, *ratios])
    print(f"{machine['device']}, for each dispatch, best of {rounds} rounds\n")
    print_table(["", *(_ADDED | _RATIOS).values()], rows)


def _require_whole(trace: Path, name: str) -> None:
    """A tracer that lost work would look fast."""
    timeline = read_trace(trace)
    measure = timeline.commands.measure
    by_shader = timeline.timing != "shader" or (measure == Measure.SHADER_CLOCK).all()
    if timeline.partial or timeline.commands.lost.any() or not by_shader:
        print(f"{name} lost timings: {timeline.notices}", file=sys.stderr)


if __name__ == "__main__":
    typer.run(main)
