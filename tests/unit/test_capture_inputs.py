"""Any capture gives a clear error, or a timeline that writes, reads back and summarises."""

import os
import random
import shutil
import signal
import sys
import tracemalloc
from ctypes import sizeof

import numpy as np
import pytest

from tests.support import plans
from tests.support.faults import capture, faulty, notices
from tests.support.harness import NEWEST, SYSTEM, case, measures, record, run_vktrace
from tests.support.recording import Bench, eventually
from vktrace.api.summary import summarise
from vktrace.capture import annotations, records
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.reader import read_capture
from vktrace.errors import VktraceError
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.record.finish import finish_recorded
from vktrace.timeline.model import Measure

# Only stuck work and inspection write the others.
WRITTEN = [kind for kind in records.STREAMS if kind not in (records.Progress, records.Journal)]
LAYOUTS = {records.stream_name(kind): kind for kind in (*records.STREAMS, records.Process)}
ROUNDS = int(os.environ.get("VKTRACE_FUZZ_ROUNDS", "12"))  # for each file
MOST_BYTES = 64 << 20
# Seeds that once gave a traceback.
KNOWN_SEEDS = {"calibration": [31, 83, 136, 286], "queue": [45], "process": [96], "value": [280]}
ANNOTATED = """
import vktrace
from vktrace import demo

def step(number):
    with vktrace.span("step", number=number, text="words"):
        vktrace.mark("mark")
        vktrace.counter("loss", number / 3)

with vktrace.span("outer"), vktrace.span("inner"):
    demo.draw_on_device(demo.noisy_tile())
for number in range(3):
    step(number)
"""

pytestmark = pytest.mark.filterwarnings("error")


def kept(folder, stack, command, *options):
    """`record` removes its capture, so the program takes a copy."""
    script = ["sh", "-c", '"$@" && cp -r "$VKTRACE_CAPTURE" "$0"', folder, *command]
    record(stack, script, *options, env={"TEXT": "a name"}, validate=False)
    CaptureFolder(folder).control.exited = True
    return folder


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    parent = tmp_path_factory.mktemp("annotated")
    (parent / "script.py").write_text(ANNOTATED)
    return kept(parent / "capture", SYSTEM, [sys.executable, parent / "script.py"], "--python")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Captures with every stream: one calibrated, and one with a narrow counter that is not."""
    parent = tmp_path_factory.mktemp("originals")
    odd = faulty(bits=36, hide="calibrated")
    odd["env"]["TEXT"] = "a name"
    bounded = capture(SYSTEM, case("faults", "named"), parent, timing="commands", **odd)[1]
    full = kept(parent / "full", NEWEST, case("faults", "named"), "--timing=shader", "--counters")
    # Lavapipe has no compiler statistics.
    statistics = bytes(records.Statistic(0, 0, 32.0, 4))
    (process_of(full) / "statistic").write_bytes(statistics)
    set_length(full, records.Statistic, len(statistics))
    return full, bounded


def copy_once(root, is_ready, command, *options, stack=SYSTEM):
    """A copy of a running program's capture, from a moment when it is ready."""
    bench = Bench(root)
    with bench.start(*bench.recorder(*options), *command, stack=stack) as process:
        original = eventually(bench.captures)[0]
        eventually(lambda: is_ready(original))
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return shutil.copytree(original, root / f"capture-{command[1]}")


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    def has_look(path):
        return any(file.read_bytes().strip(b"\0") for file in path.glob("vulkan-*/progress"))

    def shows(kind):
        return lambda path: has_look(path) and kind in notices(load(path))

    commands = {"culprit": case("flight", "stuck", 7, 20_000), "held": case("flight", "held")}
    return [
        copy_once(tmp_path_factory.mktemp(kind), shows(kind), command, stack=NEWEST)
        for kind, command in commands.items()
    ]


@pytest.fixture(scope="module")
def churned(tmp_path_factory):
    def has_survivors(path):
        return any(path.glob("vulkan-*/survivors"))

    root, command = tmp_path_factory.mktemp("churned"), case("flight", "churning", 1000)
    return copy_once(root, has_survivors, command, "--last=200ms")


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals[1], tmp_path / "capture")


def process_of(folder):
    return next(folder.glob("vulkan-*"))


def header_of(folder):
    return records.Process.from_buffer_copy((process_of(folder) / "process").read_bytes())


def set_length(folder, kind, length_bytes):
    header = header_of(folder)
    header.stream_bytes[records.STREAMS.index(kind)] = length_bytes
    (process_of(folder) / "process").write_bytes(header)


def used_part(folder, name):
    """The path of a file, and its bytes without the room reserved after them."""
    path = folder / name if name == "control" else process_of(folder) / name
    data = path.read_bytes() if path.exists() else b""
    if LAYOUTS.get(name) in records.STREAMS:
        data = data[: header_of(folder).stream_bytes[records.STREAMS.index(LAYOUTS[name])]]
    return path, data


def load(folder):
    return finish_recorded(read_capture(folder))


def survive(folder, suffix="pftrace"):
    """The timeline, or None after a clear error."""
    tracemalloc.start()
    try:
        try:
            timeline = load(folder)
        except VktraceError as error:
            assert folder.name in str(error) or "capture" in str(error)
            return None
        trace = folder.with_name(f"out.{suffix}")
        write_trace(timeline, trace)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    read = read_trace(trace)
    assert np.array_equal(read.commands.end_ns, timeline.commands.end_ns)
    assert str(summarise(read))
    return timeline


def mutate(data, record_bytes, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        width = rng.choice([1, 4, 4, 8])
        at = rng.randrange(len(data) // width) * width
        old, top = int.from_bytes(data[at : at + width], "little"), 1 << 8 * width
        edges = [0, 1, top - 1, top // 2, top // 2 - 1, top // 4, rng.randrange(top)]
        new = rng.choice([*edges, old + 1, old - 1, old ^ 1 << rng.randrange(8 * width)])
        data[at : at + width] = (new % top).to_bytes(width, "little")
    one, other = (rng.randrange(len(data) // record_bytes) * record_bytes for _ in range(2))
    change = rng.randrange(12)
    if change == 0:
        data[one : one + record_bytes] = data[other : other + record_bytes]
    elif change == 1:
        data[one:] = bytes(len(data) - one)
    elif change == 2:
        data[one:] = rng.randbytes(len(data) - one)
    return data


@pytest.mark.parametrize("name", sorted({*LAYOUTS, "control"} - {"progress"}))
@pytest.mark.slow
def test_corruption(originals, tmp_path, name):
    if name == "journal":
        (parent := tmp_path / "original").mkdir()
        command = plans.generated(0, recordings=3).command(parent / "plan")
        originals = [kept(parent / "inspected", NEWEST, command, "--inspect")]
    corrupt_in_turn(originals, tmp_path, name, ROUNDS)


def corrupt_in_turn(originals, tmp_path, name, rounds):
    folders = [shutil.copytree(path, tmp_path / path.name) for path in originals]
    folders = [folder for folder in folders if used_part(folder, name)[1]]
    for seed in [*range(rounds), *KNOWN_SEEDS.get(name, [])]:
        folder = folders[seed % len(folders)]
        path, data = used_part(folder, name)
        record_bytes = sizeof(LAYOUTS.get(name, records.Control))
        path.write_bytes(mutate(data, record_bytes, random.Random(f"{name} {seed}")))
        print("seed", seed)
        survive(folder, "json" if seed % 3 == 0 else "pftrace")
        path.write_bytes(data)


@pytest.mark.parametrize("name", ["progress", "value", "execution", "command"])
@pytest.mark.slow
def test_corruption_of_a_look_at_stuck_work(stuck, tmp_path, name):
    assert {"culprit", "held"} == {
        kind for each in stuck for kind in notices(load(each)) if kind in ("culprit", "held")
    }
    corrupt_in_turn(stuck, tmp_path, name, 3 * ROUNDS if name == "progress" else ROUNDS)


@pytest.mark.slow
def test_corruption_of_the_survivors(churned, tmp_path):
    assert "veteran" in [kernel.name for kernel in load(churned).kernels]
    corrupt_in_turn([churned], tmp_path, "survivors", 2 * ROUNDS)


@pytest.mark.parametrize("kind", [*annotations.STREAMS, records.Process], ids=lambda k: k.__name__)
@pytest.mark.slow
def test_corruption_of_what_python_wrote(annotated, tmp_path, kind):
    folder = shutil.copytree(annotated, tmp_path / "capture")
    path = max(folder.glob(f"python-*/{records.stream_name(kind)}"))
    data = path.read_bytes()
    used = -(-len(data.rstrip(b"\0")) // sizeof(kind)) * sizeof(kind)
    for seed in range(ROUNDS):
        rng = random.Random(f"{path.name} {seed}")
        damaged = mutate(data[:used], sizeof(kind), rng)
        path.write_bytes(damaged + data[used:] if seed % 4 else damaged[: rng.randrange(used)])
        print("seed", seed)
        survive(folder, "json" if seed % 3 == 0 else "pftrace")


@pytest.mark.parametrize("text", [b"", b"[1]", b'{"\xff": 1}', b'{"NAME": -1}', b'{"NAME": "1"}'])
def test_a_corrupt_bookmark(folder, text):
    (folder / "released").write_bytes(text.replace(b"NAME", b"vulkan-1/call"))
    with pytest.raises(VktraceError, match="corrupt"):
        load(folder)


@pytest.mark.parametrize("kind", WRITTEN, ids=lambda kind: kind.__name__)
def test_truncation_gives_a_partial_trace_with_no_other_times(originals, tmp_path, kind):
    folder = shutil.copytree(originals[0], tmp_path / "capture")
    whole = load(folder)
    assert measures(whole) == {Measure.SHADER_CLOCK: 16} and not whole.partial
    path, data = used_part(folder, records.stream_name(kind))
    for length in len(data) - 1, len(data) // 2, None:
        path.unlink() if length is None else path.write_bytes(data[:length])
        timeline = survive(folder)
        if timeline is None:
            assert kind is records.Operation
            continue
        assert timeline.partial and "cut short" in notices(timeline)["damaged"].message
        commands = timeline.commands
        true_ns = whole.commands.duration_ns[: len(commands)][commands.timed]
        assert commands.duration_ns[commands.timed] == pytest.approx(true_ns, rel=0.01, abs=5000)


def test_lengths_far_past_the_files(folder):
    for kind in records.STREAMS:
        set_length(folder, kind, 2**64 - 1)
    timeline = survive(folder)
    assert timeline is None or timeline.partial


def test_a_damaged_process_does_not_cost_the_others(folder):
    second = shutil.copytree(process_of(folder), folder / "vulkan-1-second")
    (second / "call").write_bytes(b"\xff" * 16384)
    (folder / "vulkan-2-empty").mkdir()
    timeline = survive(folder)
    assert measures(timeline) == {Measure.TIMESTAMPS: 16} and timeline.partial
    assert {"damaged", "lost_processes"} <= set(notices(timeline))


def test_many_executions_of_one_huge_recording_are_refused_quickly(folder):
    """A few megabytes can claim ten thousand million commands."""
    count = 100_000
    commands, executions = (used_part(folder, name) for name in ("command", "execution"))
    commands[0].write_bytes(commands[1][-sizeof(records.Command) :] * count)
    executions[0].write_bytes(bytes(records.Execution(command_count=count)) * count)
    for kind in records.Command, records.Execution:
        set_length(folder, kind, count * sizeof(kind))
    timeline = survive(folder)
    assert timeline.partial and "at most" in notices(timeline)["limit"].message


@pytest.mark.parametrize("name", ["control", "process", "call", "blob"])
@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo], ids=["folder", "pipe"])
def test_something_else_in_a_files_place(folder, name, make):
    path, _ = used_part(folder, name)
    path.unlink()
    make(path)
    timeline = survive(folder)
    assert timeline is None or timeline.partial


def export_error(folder):
    output = folder.with_name("out.json")
    result = run_vktrace("export", folder, "-o", output, status=2)
    assert len(result.stderr.splitlines()) == 1 and not output.exists(), result.stderr
    return result.stderr


@pytest.mark.parametrize("name", ["control", "process"])
def test_a_newer_capture_names_both_versions(folder, name):
    path, data = used_part(folder, name)
    path.write_bytes(data[:8] + (99).to_bytes(4, "little") + b"another layout")
    reads = f"version 99, and this vktrace reads version {records.CAPTURE_VERSION}"
    assert reads in export_error(folder)


@pytest.mark.parametrize("control", [None, b"", b"Package: something else\n" * 20])
def test_a_foreign_folder(tmp_path, control):
    (folder := tmp_path / "debian").mkdir()
    if control is not None:
        (folder / "control").write_bytes(control)
    assert "is not a vktrace capture" in export_error(folder)


def test_a_capture_with_no_process(folder):
    shutil.rmtree(process_of(folder))
    assert "no Vulkan device" in export_error(folder)
