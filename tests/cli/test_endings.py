"""Programs that die, and recorders that die."""

import os
import re
import signal
import subprocess

import pytest

from tests.support.faults import assert_told
from tests.support.harness import (
    SYSTEM,
    VKTRACE,
    case,
    check_accounts,
    exported,
    measures,
    record,
)
from tests.support.recording import eventually, line, read_until, timed_dispatches
from tests.support.routes import either_route
from tests.support.scripts import Scripts
from vktrace.capture.reader import read_capture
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
        early = exported(folder, tmp_path / "early.json")
        recorder.stdin.close()
        assert recorder.stdout.read() == "dispatches=12\n"
    assert measures(early.timeline) == {TIMED: 6}
    assert "still running" in early.stderr

    assert trace.read_text() == "older"
    result = exported(folder, trace)
    check_accounts(result.timeline, 12)
    assert measures(result.timeline) == {TIMED: 12} and result.timeline.partial
    assert "Recovered" in result.stderr and folder.exists()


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
