"""What a snapshot costs: `python -m benchmarks.snapshot PATH/TO/llama-bench`.

llama-bench generates tokens under `record --last`. Once the window is full, a snapshot is timed. A
second one then shows the tokens of that time, and those of as long a time before it.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.children import VKTRACE
from benchmarks.llama_models import SHAPES, model_file
from benchmarks.report import print_table
from benchmarks.rounds import under_vktrace
from benchmarks.soak import disk_bytes
from vktrace.capture import records
from vktrace.capture.folder import CaptureFolder
from vktrace.formats.stored.read import read_trace
from vktrace.record.running import find_running
from vktrace.timeline.steps.find import find_steps
from vktrace.units import format_time

_WARM_SUBMISSIONS = 300


def main(
    llama_bench: Path,
    model: Annotated[str, typer.Option(help=f"{' or '.join(SHAPES)}, or a file.")] = "1.1B",
    last_s: float = 10,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file = model_file(model, folder)
        command = [*under_vktrace(f"--last {last_s}").before, llama_bench.absolute(), "-m", file]
        command += ["-p", "0", "-n", "64", "-r", "1000000"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **quiet) as recorder:
            try:
                _measure(recorder, folder, last_s)
            finally:
                recorder.terminate()


def _measure(recorder: "subprocess.Popen[bytes]", folder: Path, last_s: float) -> None:
    time.sleep(2)
    capture = CaptureFolder(find_running(recorder.pid).capture)
    completions = records.STREAMS.index(records.Completion)
    warm_bytes = _WARM_SUBMISSIONS * np.dtype(records.Completion).itemsize
    while all(h.stream_bytes[completions] < warm_bytes for h in capture.process_headers().values()):
        if recorder.poll() is not None:
            sys.exit("llama-bench ended early.")
        time.sleep(0.2)
    time.sleep(last_s)
    capture_bytes = disk_bytes(capture.path)
    start_ns, end_ns = _snapshot(recorder.pid, folder / "first.pftrace")
    _snapshot(recorder.pid, folder / "second.pftrace")
    timeline = read_trace(folder / "second.pftrace")
    steps = find_steps(timeline).table
    print(
        f"A snapshot of {last_s:g} s took {format_time(end_ns - start_ns)}: about "
        f"{len(timeline.commands):,} commands, from a capture of {capture_bytes / 1e6:.0f} MB."
    )
    rows = []
    stretches = {"before": (2 * start_ns - end_ns, start_ns), "during": (start_ns, end_ns)}
    for name, (from_ns, to_ns) in stretches.items():
        time_ns = steps.duration_ns[(steps.start_ns >= from_ns) & (steps.start_ns < to_ns)]
        figures = np.percentile(time_ns, [50, 99, 100]) if len(time_ns) else [None] * 3
        rows.append([name, f"{len(time_ns):,}", *map(format_time, figures)])
    print_table(["the snapshot", "tokens", "median", "p99", "longest"], rows)


def _snapshot(pid: int, path: Path) -> tuple[int, int]:
    start_ns = time.monotonic_ns()
    command = [*VKTRACE, "snapshot", str(pid), "-o", str(path)]
    subprocess.run(command, check=True, capture_output=True)
    return start_ns, time.monotonic_ns()


if __name__ == "__main__":
    typer.run(main)
