"""What tracing adds to a native program: `python -m benchmarks.overhead`.

A round gives the median of many samples, and the table gives the median of the rounds.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.report import print_table
from benchmarks.rounds import (
    UNTRACED,
    Figures,
    Peers,
    Setup,
    medians,
    run,
    under_peer,
    under_vktrace,
)
from tests.native.build import program

_ADDED = {
    "record": "record a dispatch",
    "record_threads": "the same, 8 threads",
    "round_trip": "record, submit, wait",
    "barrier_each": "run, barrier after each",
}
_RATIOS = {
    "barrier_8": "run, barrier after 8",
    "barrier_none": "run, no barrier",
    "tiny_32": "8 Mi updates, by 32",
    "tiny_256": "8 Mi updates, by 256",
}
_WORKS = _ADDED | _RATIOS
_OPTIONS = ("", "--timing commands", "--timing batches", "--timing shader", "--counters")
_PLAIN_STAMPS = Setup("two plain stamps", after=["1"])


def main(
    rounds: int = 5,
    options: Annotated[
        list[str], typer.Option(help="Those of `vktrace record`, for a row of their own.")
    ] = _OPTIONS,
    peer: Peers = None,
) -> None:
    load = str(program(Path(__file__).with_name("load.c")))
    setups = [UNTRACED, _PLAIN_STAMPS, *map(under_vktrace, options), *map(under_peer, peer or [])]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        machine = _reported(run(UNTRACED, [load, "calibrate"], folder))
        measure = partial(_measure, program=[load, "measure", machine["rounds"]], folder=folder)
        time_us = medians(setups, measure, rounds)

    untraced_us = time_us[UNTRACED.name]
    rows = [[UNTRACED.name, *(f"{untraced_us[work]:.2f} µs" for work in _WORKS)]]
    for setup in setups[1:]:
        traced_us = time_us[setup.name]
        added = (f"{traced_us[work] - untraced_us[work]:+.2f} µs" for work in _ADDED)
        ratios = (f"{traced_us[work] / untraced_us[work]:.2f}×" for work in _RATIOS)
        rows.append([setup.name, *added, *ratios])
    print(f"{machine['device']}, for each dispatch, median of {rounds} rounds\n")
    print_table(["", *_WORKS.values()], rows)


def _measure(setup: Setup, program: list[str], folder: Path) -> Figures:
    time_ps = _reported(run(setup, program, folder))
    return {work: int(time_ps[work]) / 1e6 for work in _WORKS}


def _reported(output: str) -> dict[str, str]:
    """A peer may print lines of its own among the results."""
    return dict(line.split("=", 1) for line in output.splitlines() if "=" in line)


if __name__ == "__main__":
    typer.run(main)
