"""Captures that run out of room or time."""

import re
import time

import numpy as np
import pytest

from tests.support.faults import assert_told, capture, notices
from tests.support.harness import (
    NEWEST,
    SYSTEM,
    VKTRACE,
    case,
    check_accounts,
    exported,
    measures,
    record,
    run,
    texts,
)
from tests.support.recording import read_until
from tests.support.routes import either_route
from vktrace.capture.reader import read_capture
from vktrace.record.finish import finish_recorded
from vktrace.timeline.model import Measure

TIMED = Measure.SHADER_CLOCK


def assert_stopped_early(result, dispatches, *words):
    timeline = result.timeline
    assert result.facts["dispatches"] == dispatches
    check_accounts(timeline, dispatches)
    assert timeline.partial and timeline.commands.timed.sum() >= 300
    assert set(measures(timeline)) <= {TIMED, Measure.NO_READBACK}
    assert_told(result, "stopped", *words)
    assert_told(result, "dropped", count=dispatches - len(timeline.commands))


@either_route
def test_tracing_stops_at_the_size_limit(route):
    result = record(route, case("faults", "steady", 3000), "--max-size", "500kB", validate=False)
    assert_stopped_early(result, 9000, "--max-size")


def test_the_size_limit_holds_wherever_it_falls(tmp_path):
    for max_bytes in range(500_000, 620_000, 2 * 16_384):
        command = case("faults", "steady", 1700)
        _, folder = capture(SYSTEM, command, tmp_path, max_bytes=max_bytes)
        assert sum(path.stat().st_size for path in folder.glob("*/*")) <= max_bytes + 4096
        timeline = finish_recorded(read_capture(folder))
        check_accounts(timeline, 5100)
        assert timeline.dropped_commands and "damaged" not in notices(timeline)


def with_small_files(stack, program, *options, limit_bytes=100_000):
    limited = ["prlimit", f"--fsize={limit_bytes}", *program]
    return record(
        stack, limited, *options, validate=False, env={"MESA_SHADER_CACHE_DISABLE": "true"}
    )


def test_a_file_size_limit_stops_tracing_and_not_the_program():
    result = with_small_files(SYSTEM.on("host"), case("faults", "steady", 3000))
    assert_stopped_early(result, 9000, "File too large")


def test_a_file_size_limit_also_binds_lavapipes_memory():
    """Under Vulkan 1.0 the layer can bring no memory of its own."""
    program = case("buffers", "resubmitted", 3, 5, 0)
    result = with_small_files(NEWEST.on("copy"), program, "--timing=commands", limit_bytes=1 << 20)
    check_accounts(result.timeline, 15)
    assert_told(result, "stopped", "File too large")


def test_a_program_may_close_the_drivers_descriptors_and_reuse_their_numbers():
    result = record(NEWEST, case("services", "closes_descriptors"), validate=False)
    check_accounts(result.timeline, 3)
    assert result.timeline.commands.timed.all()


def on_a_small_disk(folder, size, script, *arguments):
    """Runs a shell script in `folder`, which for that script alone is a disk of `size`."""
    mounted = (
        f'mount -t tmpfs -o size={size} small "$0" && cd "$0" && export TMPDIR="$0" && {script}'
    )
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, folder, *arguments]
    return run(SYSTEM, list(map(str, command)), validate=False, status=None)


def test_a_full_disk_loses_neither_the_program_nor_the_capture(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = '"$@"; echo status=$?; cp -r vktrace-capture-* ../kept; ls -A'
    command = [*VKTRACE, "record", "-o", "run.pftrace", "--", *case("faults", "steady", 3000)]
    result = on_a_small_disk(disk, "600k", script, *command)
    assert result.facts == {"dispatches": 9000, "status": 2}, result.output
    assert "No space left" in result.stderr and "vktrace export" in result.stderr
    assert "Traceback" not in result.stderr and ".tmp" not in result.stdout

    recovered = exported(tmp_path / "kept", tmp_path / "run.pftrace")
    recovered.stdout = result.stdout
    assert_stopped_early(recovered, 9000, "No space left")


@pytest.mark.parametrize("size", ["4k", "12k"])
def test_a_disk_too_full_to_start_a_capture(tmp_path, size):
    command = [*VKTRACE, "record", "--", *case("faults", "steady", 4)]
    result = on_a_small_disk(tmp_path, size, '"$@"', *command)
    assert result.facts == {"dispatches": 12}, result.output
    assert result.status and "no room" in result.stderr and "Traceback" not in result.stderr


def test_a_disk_that_fills_before_the_first_submit(tmp_path):
    command = [*VKTRACE, "record", "--", *case("faults", "steady", 4)]
    result = on_a_small_disk(tmp_path, "60k", '"$@"', *command)
    assert (result.status, result.facts) == (0, {"dispatches": 12}), result.output
    assert "No space left" in result.stderr and "12 commands ran after" in result.stderr
    assert "No GPU commands ran" not in result.stderr


@either_route
def test_a_window_has_buffers_and_names_from_before_it(bench, route):
    """Once the program is under way, the test moves the window from an hour hence to soon."""
    command = [*bench.recorder("--delay=1h", "--duration=500ms"), *case("faults", "timed_rounds")]
    launched_ns = time.monotonic_ns()
    with bench.start(*command, stack=route) as recorder:
        said = read_until(recorder.stdout, "after_ns")
        control, now_ns = bench.control(), time.monotonic_ns()
        assert launched_ns < control.from_ns - 3600 * 10**9 < now_ns
        # The end comes forward first, so that the window is never longer than it was.
        sooner_ns = control.from_ns - now_ns - 500_000_000
        control.until_ns -= sooner_ns
        control.from_ns -= sooner_ns
        while int(re.findall(r"before_ns=(\d+)", said)[-1]) < control.until_ns:
            said += read_until(recorder.stdout, "after_ns")
        result = bench.finish(recorder)
    result.stdout, timeline = said + result.stdout, result.timeline
    rounds_ns = np.column_stack([result.reported("before_ns"), result.reported("after_ns")])
    submit_ns = timeline.submissions.submit_ns
    # The window holds an unbroken stretch of the program's rounds, and could hold no more.
    traced = np.searchsorted(rounds_ns[:, 0], submit_ns, "right") - 1
    assert (np.diff(traced) == 1).all() and traced[0] > 0 and traced[-1] < len(rounds_ns) - 1
    assert np.ptp(submit_ns) < 5e8 < rounds_ns[traced[-1] + 1, 1] - rounds_ns[traced[0] - 1, 0]
    check_accounts(timeline, 3 * len(traced))
    assert measures(timeline) == {TIMED: 3 * len(traced)}
    assert texts(timeline, timeline.commands.name)[1::3] == ["early name"] * len(traced)
    assert timeline.devices[0].clock == "calibrated"
    assert not timeline.partial and not timeline.notices


def test_a_window_that_the_program_never_reaches():
    result = record(SYSTEM, case("faults", "steady"), "--delay", "1h")
    assert not len(result.timeline.commands) and not len(result.timeline.host)
    assert_told(result, "empty")


@either_route
def test_memory_stays_flat(tmp_path, route):
    """Over 16,000 rounds, a leak of one small block in each would show."""
    result, _ = capture(route, case("faults", "churning", 20_000), tmp_path)
    assert result.facts["dispatches"] == 20_000
    assert result.facts["heap_growth"] < 128 << 10
    assert result.facts["resident_growth"] < 4 << 20
