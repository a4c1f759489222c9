"""`--save-above`."""

import os
import re
import sys
from textwrap import dedent

import pytest

from tests.support.faults import notices
from tests.support.harness import case
from tests.support.recording import line, read_until
from tests.support.scripts import Scripts
from vktrace.formats.stored.read import read_trace
from vktrace.record.slow import FILES_AT_ONCE, MOST_FILES, Allowance
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.window import bounds_ns

STEPS, SLOW = map(int, os.environ.get("VKTRACE_SLOW_STEPS", "3000 5").split())
MINUTE_NS = 60 * 10**9


@pytest.mark.parametrize("options", [[], ["--last=500ms"]])
def test_each_slow_step_is_in_a_saved_trace(bench, options):
    script = line("flight", "hitching", STEPS, SLOW, 600)
    result = bench.record(script, "--save-above=500ms", *options)
    missing_ns = set(map(int, re.findall(r"slow_ns=(\d+)", result.stdout)))
    assert len(missing_ns) == SLOW
    for path in bench.root.glob("run-slow-*.pftrace"):
        timeline = read_trace(path)
        assert "slow" in notices(timeline) and f"wrote {path}\n" in result.stderr
        steps = find_steps(timeline).table
        slow = steps.take(steps.duration_ns > 600e6)
        missing_ns -= {ns for ns in missing_ns if ((slow.start_ns < ns) & (ns < slow.end_ns)).any()}
    assert not missing_ns and ", 0 passed over" in result.stderr, result.stderr


def test_a_worker_that_is_not_the_busiest_has_its_slow_steps_saved(bench):
    busy, quiet = line("flight", "hitching", 3000, 1, 0), line("flight", "hitching", 20, 1, 600)
    result = bench.record(f"{busy} >/dev/null & {quiet}; wait", "--save-above=500ms")
    (slow_ns,) = map(int, re.findall(r"slow_ns=(\d+)", result.stdout))
    saved = [bounds_ns(read_trace(path)) for path in bench.root.glob("run-slow-*.pftrace")]
    assert any(first_ns < slow_ns < last_ns for first_ns, last_ns in saved), result.stderr


def test_a_server_with_few_requests_has_its_slow_one_saved(bench):
    script = Scripts(bench.root).write("""
        sequence = Rig().sequence(0)
        for index in range(4):
            time.sleep(index and 1.2)
            with span("request"):
                sequence.eval()
                time.sleep(0.3 * (index == 3))
    """)
    # Here a second without a request stands for many.
    patch = "from vktrace.record import slow; slow._LONGEST_STEP_NS = 0"
    recorder = bench.recorder("--save-above=200ms", "--last=100ms", patch=patch)
    with bench.start(*recorder, sys.executable, script) as process:
        assert "a step took" in bench.finish(process).stderr


def test_a_look_leaves_no_records_in_memory(bench):
    script = Scripts(bench.root).write("""
        sequence = Rig().sequence(0)
        for index in range(250):
            with span("request", id=index):
                sequence.eval()
            time.sleep(0.01)
    """)
    patch = dedent("""
        import gc
        from vktrace.capture.reader import ProcessCapture
        from vktrace.record.slow import SlowSaver
        def look(*arguments, real=SlowSaver._look):
            print(sum(type(each) is ProcessCapture for each in gc.get_objects()))
            real(*arguments)
        SlowSaver._look = look
    """)
    recorder = bench.recorder("--save-above=10s", patch=patch)
    with bench.start(*recorder, sys.executable, script) as process:
        counts = bench.finish(process).stdout.split()
    assert len(counts) > 1 and set(counts) == {"0"}


def test_stuck_work_is_saved_once_while_it_is_stuck(bench):
    with bench.start(*bench.recorder("--save-above=300ms"), *case("flight", "held")) as process:
        path = bench.root / read_until(process.stderr, "wrote").split("/")[-1].strip()
        while "held" not in notices(read_trace(path)):  # a loaded machine has other slow work
            path = bench.root / read_until(process.stderr, "wrote").split("/")[-1].strip()
        assert "wrote " + str(bench.root / "run-slow") not in bench.finish(process).stderr


def test_the_rate_and_number_of_files_are_limited():
    allowance = Allowance()
    assert sum(allowance.take(MINUTE_NS + ns) for ns in range(1000)) == FILES_AT_ONCE
    assert [allowance.take(2 * MINUTE_NS) for _ in range(2)] == [True, False]
    for minute in range(3, 1000):
        allowance.take(minute * MINUTE_NS)
    assert allowance.spent == MOST_FILES
