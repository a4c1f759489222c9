"""Export speed, size and memory beside other Python trace writers: `python -m benchmarks.export`.

A capture's export is timed as a whole command, start-up included. The rest time writing alone.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.captures import SHAPES, write_capture
from benchmarks.report import print_table

_PEER_SLICES = 200_000
_REPEATS = 3


def _perfetto_rate(folder: Path) -> float:
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent
    from perfetto.trace_builder.proto_builder import TraceProtoBuilder

    start = time.perf_counter()
    builder = TraceProtoBuilder()
    for i in range(_PEER_SLICES):
        for kind in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END):
            packet = builder.add_packet()
            packet.timestamp = 10**12 + i * 10_000 + kind * 3_000
            packet.trusted_packet_sequence_id = 1
            event = packet.track_event
            event.type, event.track_uuid = kind, 1
            if kind == TrackEvent.TYPE_SLICE_BEGIN:
                event.name = "kernel"
                for name in "xyz":
                    event.debug_annotations.add(name=name, int_value=i % 64)
    (folder / "peer.pftrace").write_bytes(builder.serialize())
    return _PEER_SLICES / (time.perf_counter() - start)


def _viztracer_rate(folder: Path) -> float:
    from viztracer.report_builder import ReportBuilder

    fixed = {"ph": "X", "pid": 1, "tid": 1, "cat": "gpu.dispatch", "name": "kernel"}
    events = [
        {**fixed, "ts": i * 10.001, "dur": 3.25, "args": {"x": i % 64, "y": 1, "z": 1}}
        for i in range(_PEER_SLICES)
    ]
    start = time.perf_counter()
    report = ReportBuilder({"traceEvents": events, "viztracer_metadata": {}}, verbose=0)
    with redirect_stdout(io.StringIO()):
        report.save(str(folder / "peer.json"))
    return _PEER_SLICES / (time.perf_counter() - start)


def _json_s(trace: Path) -> float:
    from vktrace.export.read import read_trace
    from vktrace.export.write import write_trace

    timeline, start = read_trace(trace), time.perf_counter()
    write_trace(timeline, trace.with_suffix(".json"))
    seconds = time.perf_counter() - start
    trace.with_suffix(".json").unlink()
    return seconds


def _vktrace(*arguments: str | Path) -> tuple[float, int]:
    """The best time in seconds, and the peak memory in bytes."""
    results = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        command = [sys.executable, "-m", "vktrace", *map(str, arguments)]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        results.append((time.perf_counter() - start, usage.ru_maxrss * 1024))
    return min(results)


def main(
    slices: Annotated[
        list[int] | None, typer.Option(help="Sizes to try; a million by default.")
    ] = None,
    shape: Annotated[str, typer.Option(help="Only the shapes whose name holds this.")] = "",
) -> None:
    rows = []
    # A child inherits its parent's peak memory, so all heavy work goes to a helper.
    with tempfile.TemporaryDirectory() as scratch, get_context("spawn").Pool(1) as helper:

        def best(rate: Callable[[Path], float]) -> float:
            return max(helper.apply(rate, [Path(scratch)]) for _ in range(_REPEATS))

        perfetto, viztracer = best(_perfetto_rate), best(_viztracer_rate)
        for wanted in slices or [1_000_000]:
            for name in (name for name in SHAPES if shape in name):
                with tempfile.TemporaryDirectory(dir=scratch) as work:
                    making = (Path(work), SHAPES[name](wanted), wanted)
                    capture, count = helper.apply(write_capture, making)
                    trace = Path(work, "run.pftrace")
                    export_s, peak_bytes = _vktrace("export", capture, "-o", trace)
                    json_s = min(helper.apply(_json_s, [trace]) for _ in range(_REPEATS))
                    figures = (
                        f"{count / export_s / 1e6:.2f} M/s, {count / export_s / perfetto:.1f}×",
                        f"{count / json_s / 1e6:.2f} M/s, {count / json_s / viztracer:.1f}×",
                        f"{trace.stat().st_size / count:.0f}",
                        f"{peak_bytes / 1e6:,.0f} MB",
                        f"{_vktrace('summary', trace)[0]:.2f} s",
                    )
                rows.append([name, f"{wanted:,}", *figures])
    print(f"TraceProtoBuilder: {perfetto / 1e3:.0f} k/s. viztracer: {viztracer / 1e3:.0f} k/s.\n")
    titles = ["capture to .pftrace", "Timeline to JSON", "bytes a slice", "peak memory", "summary"]
    print_table(["shape", "slices", *titles], rows)


if __name__ == "__main__":
    typer.run(main)
