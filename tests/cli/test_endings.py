"""Programs that die, recorders that die, and captures that run out of room or time."""

import os
import re
import signal
import subprocess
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
    measures,
    record,
    run,
    run_vktrace,
    texts,
)
from tests.support.recording import eventually, line, read_until, timed_dispatches
from tests.support.scripts import Scripts
from vktrace.capture.reader import read_capture
from vktrace.formats.stored.read import read_trace
from vktrace.record.finish import finish_recorded
from vktrace.timeline.model import Measure, State

TIMED = Measure.SHADER_CLOCK
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
ENDINGS = {
    "exit": (3, "status 3"),
    "_exit": (3, "status 3"),
    "abort": (-signal.SIGABRT, "signal 6"),
    "segfault": (-signal.SIGSEGV, "signal 11"),
    "sigkill": (-signal.SIGKILL, "signal 9"),
}
either_route = pytest.mark.parametrize(
    "route", [SYSTEM.on("copy"), NEWEST.on("host")], ids=lambda stack: stack.route
)


@either_route
@pytest.mark.parametrize("ending", ENDINGS)
def test_awaited_work_outlives_the_program(route, ending):
    status, words = ENDINGS[ending]
    result = record(route, case("faults", ending), validate=False, status=status)
    check_accounts(result.timeline, 15)
    assert measures(result.timeline) == {TIMED: 15}
    assert result.timeline.partial
    assert_told(result, "ending", words)


@pytest.mark.parametrize("ending", ["exit", "abort", "sigkill"])
def test_work_that_never_ran_is_marked(ending):
    command = case("faults", ending, 1)
    result = record(SYSTEM, command, validate=False, status=ENDINGS[ending][0])
    check_accounts(result.timeline, 18)
    assert measures(result.timeline) == {TIMED: 15, Measure.UNFINISHED: 3}
    assert result.timeline.submissions.state.tolist() == [State.FINISHED] * 5 + [State.UNFINISHED]
    assert_told(result, "unfinished", count=3)


def test_vulkan_calls_from_an_exit_handler(routed):
    result = record(routed, case("faults", "destructor"), validate=False)
    assert result.facts == {"dispatches": 18}
    check_accounts(result.timeline, 18)
    assert measures(result.timeline) == {TIMED: 18} and not result.timeline.partial


@pytest.mark.parametrize("recorder", ["listening", "out of earshot"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_death_that_a_pipeline_hides_makes_the_trace_partial(ending, recorder):
    """Only the recorder can learn a signal's number, and only from a recent kernel."""
    unheard = "env -u VKTRACE_RECORDER" * (recorder != "listening")
    command = ["sh", "-c", f'{unheard} "$@" | tee /dev/null', "sh", *case("faults", ending)]
    result = record(SYSTEM, command, validate=False)
    assert len(result.timeline.submissions) == 5 and result.timeline.partial
    is_known = ending == "exit" or (not unheard and KERNEL >= (6, 16))
    words = ENDINGS[ending][1] if is_known else "abruptly"
    assert_told(result, "ending", "faults (process ", words, count=1)


@pytest.mark.parametrize("unheard", [[], ["env", "-u", "VKTRACE_RECORDER"]])
def test_skipping_exit_handlers_is_no_death(bench, unheard):
    quitter = line("services", "closes_and_quits")
    server = ["sh", "-c", f'{quitter}; exec "$@"', "sh", *case("services", "forking_server")]
    with bench.start(*bench.recorder(), *unheard, *server) as recorder:
        read_until(recorder.stdout, "ready")
        recorder.send_signal(signal.SIGUSR1)
        read_until(recorder.stdout, "worker_status=0")
        recorder.send_signal(signal.SIGUSR2)
        timeline = bench.finish(recorder).timeline
    assert timed_dispatches(timeline) == 3 + 1 + 1 and not timeline.partial


@pytest.mark.parametrize("shape", ['exec "$@"', '"$@" | cat'], ids=["alone", "in a pipeline"])
@pytest.mark.parametrize("closed", [True, False])
def test_only_a_death_before_the_window_closes_counts(bench, shape, closed):
    command = ["sh", "-c", shape, "sh", *case("faults", "pausing")]
    with bench.start(*bench.recorder("--duration=1h"), *command) as recorder:
        read_until(recorder.stdout, "ready")
        (path,) = bench.captures()
        if closed:
            bench.close_window()
            eventually(lambda: read_capture(path).processes[0].header.outlasted_window)
        os.kill(read_capture(path).processes[0].header.pid, signal.SIGKILL)
        timeline = bench.finish(recorder, 0 if "|" in shape else -signal.SIGKILL).timeline
    assert timed_dispatches(timeline) == 6 and timeline.partial != closed


def export(source, output):
    result = run_vktrace("export", source, "-o", output)
    result.timeline = read_trace(output)
    return result


def test_export_recovers_the_capture_of_a_killed_record(tmp_path):
    trace = tmp_path / "run.pftrace"
    trace.write_text("older")
    command = [*VKTRACE, "record", "-o", trace, "--", *case("faults", "pausing")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = SYSTEM.environment(False) | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=variables, **pipes) as recorder:
        assert recorder.stdout.readline() == "ready=1\n"
        recorder.kill()
        recorder.wait()
        (folder,) = tmp_path.glob("vktrace-capture-*")
        early = export(folder, tmp_path / "early.json")
        recorder.stdin.close()
        assert recorder.stdout.read() == "dispatches=12\n"
    assert measures(early.timeline) == {TIMED: 6}
    assert "still running" in early.stderr

    assert trace.read_text() == "older"
    result = export(folder, trace)
    check_accounts(result.timeline, 12)
    assert measures(result.timeline) == {TIMED: 12} and result.timeline.partial
    assert "Recovered" in result.stderr and folder.exists()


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

    recovered = export(tmp_path / "kept", tmp_path / "run.pftrace")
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


@pytest.mark.parametrize(
    ("method", "closes", "ending", "partial"),
    [
        ("spawn", True, "terminate", False),
        ("fork", False, "terminate", False),
        ("spawn", False, "terminate", True),
        ("spawn", True, "kill", KERNEL >= (6, 16)),
    ],
)
def test_dismissing_a_finished_worker_is_no_death(tmp_path, method, closes, ending, partial):
    timeline = Scripts(tmp_path).record(f"""
        import multiprocessing
        def work(done):
            rig = Rig()
            sequence = rig.sequence(0).eval()
            if {closes}:
                rig.device.close()
            done.set(), time.sleep(60)
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            done = context.Event()
            worker = context.Process(target=work, args=[done])
            worker.start(), done.wait(), worker.{ending}(), worker.join()
    """)
    assert timed_dispatches(timeline) == 1 and timeline.partial == partial


def test_a_process_that_ended_in_a_sandbox_is_not_still_running():
    sandbox = ["unshare", "--map-root-user", "--pid", "--fork"]
    timeline = record(SYSTEM, [*sandbox, *case("faults", "steady", 4)], validate=False).timeline
    assert timed_dispatches(timeline) == 12 and not timeline.partial
