"""Export speed, size and memory beside other Python trace writers: `python -m benchmarks.export`.

A capture's export is timed as a whole command, start-up included. The rest time writing alone.
Each peer runs just before the step that it is compared with, and figures are medians of rounds.
"""

import io
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.captures import SHAPES, write_capture
from benchmarks.children import VKTRACE, cost_of, helper_process
from benchmarks.report import print_table

_PEER_SLICES = 200_000
_ROUNDS = 5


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
    from vktrace.formats.stored.read import read_trace
    from vktrace.formats.write import write_trace

    timeline, start = read_trace(trace), time.perf_counter()
    write_trace(timeline, trace.with_suffix(".json"))
    seconds = time.perf_counter() - start
    trace.with_suffix(".json").unlink()
    return seconds


def _figures(helper: Pool, folder: Path, shape: str, wanted: int) -> list[str]:
    capture, count = helper.apply(write_capture, (folder, SHAPES[shape](wanted), wanted))
    trace, rounds = folder / "run.pftrace", []
    for _ in range(_ROUNDS):
        perfetto = helper.apply(_perfetto_rate, [folder])
        export_s, peak_bytes = cost_of(*VKTRACE, "export", capture, "-o", trace)
        viztracer = helper.apply(_viztracer_rate, [folder])
        export, json = count / export_s, count / helper.apply(_json_s, [trace])
        summary_s = cost_of(*VKTRACE, "summary", trace).seconds
        rounds.append((export, export / perfetto, json, json / viztracer, peak_bytes, summary_s))
    export, to_perfetto, json, to_viztracer, peak_bytes, summary_s = map(
        statistics.median, zip(*rounds, strict=True)
    )
    return [
        f"{export / 1e6:.2f} M/s, {to_perfetto:.1f}×",
        f"{json / 1e6:.2f} M/s, {to_viztracer:.1f}×",
        f"{trace.stat().st_size / count:.0f}",
        f"{peak_bytes / 1e6:,.0f} MB",
        f"{summary_s:.2f} s",
    ]


def main(
    slices: Annotated[
        list[int] | None, typer.Option(help="Sizes to try; a million by default.")
    ] = None,
    shape: Annotated[str, typer.Option(help="Only the shapes whose name holds this.")] = "",
) -> None:
    rows = []
    with helper_process() as helper:
        for wanted in slices or [1_000_000]:
            for name in (name for name in SHAPES if shape in name):
                with tempfile.TemporaryDirectory() as folder:
                    figures = _figures(helper, Path(folder), name, wanted)
                rows.append([name, f"{wanted:,}", *figures])
    writers = ["capture to .pftrace, against TraceProtoBuilder", "to JSON, against viztracer"]
    print_table(["shape", "slices", *writers, "bytes a slice", "peak memory", "summary"], rows)


if __name__ == "__main__":
    typer.run(main)
