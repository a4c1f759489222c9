"""Every command and Python call, on small and large inputs: `python -m benchmarks.commands`.

Each round runs everything once, and figures are medians of the rounds. A command is set against
starting Python and importing NumPy, and a call against loading the same trace.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import typer

import vktrace
from benchmarks.captures import SHAPES, Shape, write_capture
from benchmarks.children import TIMED, VKTRACE, cost_of, helper_process, times_around_ms
from benchmarks.report import print_table

_NUMPY = [sys.executable, "-c", "import numpy"]
_LLAMA = Path(__file__).parents[1] / "tests" / "data" / "llama-h100.pftrace"
_CHAIN = [sys.executable, Path(__file__).with_name("chain_program.py")]
_CHAIN_DISPATCHES = (100, 20_000)
_DIFF_KERNELS, _DIFF_RUNS = 2000, (5, 100)

Measures = dict[str, Callable[[], float]]  # each gives seconds; the first is the yardstick


def _column(measures: Measures, rounds: int) -> dict[str, str]:
    samples = [[measure() for measure in measures.values()] for _ in range(rounds)]
    medians = [median(seconds) for seconds in zip(*samples, strict=True)]
    cells = [f"{seconds * 1e3:,.0f} ms, {seconds / medians[0]:.1f}×" for seconds in medians]
    return dict(zip(measures, cells, strict=True))


def _print_columns(columns: dict[str, dict[str, str]]) -> None:
    titles = next(iter(columns.values()))
    print_table(["", *columns], [[t, *(cells[t] for cells in columns.values())] for t in titles])


def _command_s(*command: str | Path) -> float:
    return cost_of(*command).seconds


def _commands(trace: Path, folder: Path) -> Measures:
    arguments = {
        "`summary`": ["summary", trace],
        "`summary --json`": ["summary", trace, "--json"],
        "`summary --by step`": ["summary", trace, "--by", "step"],
        "`summary --html`": ["summary", trace, "--html", folder / "out.html"],
        "`diff`": ["diff", trace, trace],
        "`export` to `.pftrace`": ["export", trace, "-o", folder / "out.pftrace"],
        "`export` to JSON": ["export", trace, "-o", folder / "out.json"],
    }
    commands = {"importing NumPy": _NUMPY} | {n: [*VKTRACE, *a] for n, a in arguments.items()}
    return {name: partial(_command_s, *command) for name, command in commands.items()}


def _call_s(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _calls_column(trace: Path, folder: Path, rounds: int) -> dict[str, str]:
    timeline = vktrace.load(trace)
    middle_ns = int(np.median(timeline.submissions.submit_ns))
    calls: dict[str, Callable[[], object]] = {
        "`load`": lambda: vktrace.load(trace),
        "`summary`": timeline.summary,
        "`steps`": lambda: timeline.steps,
        "`gpu_time`": timeline.gpu_time,
        "`select`": lambda: timeline.select(from_ns=middle_ns),
        "`dataframe`": timeline.dataframe,
        "`list_submissions`": timeline.list_submissions,
        "`save`": lambda: timeline.save(folder / "out.pftrace"),
    }
    for call in calls.values():  # the first call imports what it needs
        call()
    return _column({name: partial(_call_s, call) for name, call in calls.items()}, rounds)


def _synthetic_trace(folder: Path, shape: Shape, slices: int) -> Path:
    capture, _ = write_capture(folder, shape, slices)
    cost_of(*VKTRACE, "export", capture, "-o", trace := folder / f"{slices}.pftrace")
    return trace


def _usual_traces(helper: Pool, folder: Path) -> dict[str, Path]:
    cost_of(*VKTRACE, "demo", "-o", demo := folder / "demo.pftrace")
    shape = SHAPES["one dispatch, recorded anew"](1_000_000)
    large = helper.apply(_synthetic_trace, (folder, shape, 1_000_000))
    return {"The demo": demo, "llama.cpp": _LLAMA, "A million slices": large}


def _recording(dispatches: int, folder: Path) -> Measures:
    timed, inspected = folder / "timed.pftrace", folder / "inspected.pftrace"

    def beyond_program_s(*options: str | Path) -> float:
        program = [*TIMED, *_CHAIN, str(dispatches)]
        return times_around_ms(*VKTRACE, "record", *options, "--", *program)[2] / 1e3

    return {
        "importing NumPy": partial(_command_s, *_NUMPY),
        "`record`": partial(beyond_program_s, "-o", timed),
        "`record --inspect`": partial(beyond_program_s, "--inspect", "-o", inspected),
        "`explain` of those two": partial(_command_s, *VKTRACE, "explain", timed, inspected),
    }


def _write_runs(folder: Path) -> None:
    """For each number of runs, two folders of traces that differ a little in every time."""
    shape = Shape(_DIFF_KERNELS, _DIFF_KERNELS)
    timeline = vktrace.load(_synthetic_trace(folder, shape, 10 * shape.slices))
    end_ns, random = timeline.commands.end_ns, np.random.default_rng(0)
    for runs in _DIFF_RUNS:
        for side in folder / f"base{runs}", folder / f"new{runs}":
            side.mkdir()
            for run in range(runs):
                timeline.commands.end_ns = end_ns - random.integers(500, size=len(end_ns))
                timeline.save(side / f"{run}.pftrace")


def _print_diffs(helper: Pool, folder: Path, rounds: int) -> None:
    helper.apply(_write_runs, [folder])
    rows = []
    for runs in _DIFF_RUNS:
        command = [*VKTRACE, "diff", folder / f"base{runs}", folder / f"new{runs}"]
        costs = [cost_of(*command) for _ in range(rounds)]
        seconds, peak_bytes = map(median, zip(*costs, strict=True))
        rows.append([str(runs), f"{seconds:.1f} s", f"{peak_bytes / 1e6:,.0f} MB"])
    print_table([f"Runs a side, of {_DIFF_KERNELS:,} kernels", "`diff`", "Peak memory"], rows)


def main(
    traces: Annotated[list[Path] | None, typer.Argument(help="Time only these traces.")] = None,
    rounds: int = 3,
) -> None:
    with helper_process() as helper, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        named = {str(path): path for path in traces} if traces else _usual_traces(helper, folder)
        _print_columns({n: _column(_commands(path, folder), rounds) for n, path in named.items()})
        _print_columns(
            {n: helper.apply(_calls_column, (path, folder, rounds)) for n, path in named.items()}
        )
        if not traces:
            chains = {f"{n:,} dispatches": _recording(n, folder) for n in _CHAIN_DISPATCHES}
            _print_columns({name: _column(chain, rounds) for name, chain in chains.items()})
            _print_diffs(helper, folder, rounds)


if __name__ == "__main__":
    typer.run(main)
