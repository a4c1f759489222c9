"""Records a small trace of each kind, to be kept for later releases to open.

`python -m tests.support.kept tests/data/version-N` adds those that the folder lacks.
"""

import json
import sys
import tempfile
import time
import zlib
from functools import partial
from pathlib import Path

import msgspec

from tests.support import timelines
from tests.support.faults import drawing_at_once, faulty
from tests.support.harness import NEWEST, VKTRACE, case, record, run
from tests.support.recording import Bench, read_until
from tests.support.scripts import Scripts
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline.model import PLAIN_FIELDS, TABLES

CONTENTS_FILE = "contents.json"
ANNOTATED = """
    def train(sequence):
        for batch in range(4):
            with span("step", batch=batch):
                sequence.eval()
                vktrace.counter("loss", 0.5**batch)
        vktrace.mark("done", converged=True)

    with Tracer(OUTPUT, python=True):
        with span("update"):
            sequence = Rig().sequence(0, 1)
        train(sequence)
"""
WITH_LINES = """
    glsl = b"#version 450\\nlayout(binding = 0) buffer X { float x; }; void main() { x *= 2; }"
    command = ["glslc", "-g", "-fshader-stage=compute", "-", "-o", "-"]
    with Tracer(OUTPUT, inspect=True), vktrace.compute.Device() as device:
        double = device.kernel(subprocess.check_output(command, input=glsl), name="double")
        device.sequence().dispatch(double, [device.empty(4, np.float32)], 1).eval()
"""


def contents(timeline):
    """Its plain fields, and a checksum of each column. Enums go by name, not by number."""
    columns = {}
    for name in TABLES:
        table = getattr(timeline, name)
        for column, spec in table.specs().items() if len(table) else ():
            values = getattr(table, column).tolist()
            if spec.members:
                values = [_names(spec, value) for value in values]
            columns[f"{name}.{column}"] = zlib.crc32(json.dumps(values).encode())
    fields = {name: getattr(timeline, name) for name in PLAIN_FIELDS}
    return {"fields": msgspec.json.decode(msgspec.json.encode(fields)), "columns": columns}


def _names(spec, value):
    if spec.is_flags:
        return sorted(member.name for member in spec.members if member & value)
    return spec.value_names[value]


def _recorded(program, options, output, **how):
    record(NEWEST, case(*program), *options.split(), output=output, validate=False, **how)


def _traced_by_itself(source, output):
    with tempfile.TemporaryDirectory() as folder:
        Scripts(Path(folder)).run(source.replace("OUTPUT", repr(str(output))), stack=NEWEST)


def _explained(output):
    program = case("kernels", "reduce", 8, 1, 10, 3, 1, 4)
    run(NEWEST, [*VKTRACE, "explain", "-o", str(output), "--", *program], validate=False)


def _snapshot_of_held_work(output):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        with bench.start(*bench.recorder(), *case("flight", "held", 0), stack=NEWEST) as process:
            read_until(process.stdout, "submitted")
            time.sleep(1)
            with bench.start(*VKTRACE, "snapshot", process.pid, "-o", output) as snapshot:
                bench.finish(snapshot)
            bench.finish(process)


def _makers():
    def of(*program, options="", **how):
        return partial(_recorded, program, options, **how)

    return {
        "auto.pftrace": of("probes", "beside_a_transfer"),
        "commands.json": of("faults", "steady", 2, options="--timing=commands"),
        "batches.json.gz": of("commands", "groups", options="--timing=batches"),
        "shader.pftrace.gz": of("kernels", "spin", 8, 1, 50, 2, 1, 2, options="--timing=shader"),
        "counters.pftrace": of("faults", "steady", options="--counters", **faulty(statistics=1)),
        "inspected.pftrace": of("memory", "arena", options="--inspect"),
        "explained.pftrace": _explained,
        "passes.pftrace": of("passes", "conditions"),
        "draws.pftrace": of(
            "passes", "suspended", options="--timing=commands", **drawing_at_once(NEWEST)
        ),
        "python.pftrace": partial(_traced_by_itself, ANNOTATED),
        "lines.pftrace": partial(_traced_by_itself, WITH_LINES),
        "last.pftrace": of("faults", "steady", 30, 50, options="--last=300ms"),
        "held.pftrace": _snapshot_of_held_work,
        "lost.pftrace": of("flight", "stuck", 7, 20_000, **faulty(lose_after_ms=1000)),
        "queues.pftrace": of("queues", "threads", 4, 2, **faulty(queues=1, hide="calibrated")),
        "processes.pftrace": of("queues", "children", 0),
        "crashed.pftrace": of("faults", "abort", status=None),
        "made-up.pftrace": lambda output: write_trace(timelines.showcase(), output),
    }


def add_missing(folder):
    folder.mkdir(exist_ok=True)
    listing = folder / CONTENTS_FILE
    known = json.loads(listing.read_text()) if listing.exists() else {}
    for name, make in _makers().items():
        if name not in known:
            make(folder / name)
            known[name] = contents(read_trace(folder / name))
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in known.items())
    listing.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_missing(Path(sys.argv[1]).resolve())
