"""`--save-above`."""

import os
import re

import pytest

from tests.support.faults import notices
from tests.support.harness import case
from tests.support.recording import line, read_until
from vktrace.formats.stored.read import read_trace
from vktrace.record.slow import FILES_AT_ONCE, MOST_FILES, Allowance
from vktrace.timeline.steps.find import find_steps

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
