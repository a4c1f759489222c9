"""Which dispatch was running when work got stuck or the device was lost."""

import time

import pytest

from tests.support.faults import assert_told, faulty, notices
from tests.support.harness import NEWEST, case, record
from tests.support.recording import eventually, read_until
from vktrace.record.finish import finish_running, read_running


def look(bench, kind):
    """What `vktrace snapshot` would say, without the time that it takes to start."""
    return notices(finish_running(read_running(bench.captures()[0]))).get(kind)


def assert_named(message, place, groups):
    assert f"end: culprit ({groups}×1×1 workgroups, in part {place})." in message.replace(
        "ended:", "end:"
    )
    last = f"tally (1×1×1 workgroups, in part {place - 1})" if place else "culprit"
    assert f"The last to finish: {last}" in message


@pytest.mark.parametrize(("place", "timing"), [(0, "auto"), (7, "auto"), (19, "shader")])
def test_a_lost_device_names_the_dispatch_that_was_running(place, timing):
    command = case("flight", "stuck", place, 20_000)
    how = faulty(lose_after_ms=1000)
    result = record(NEWEST, command, "--timing", timing, validate=False, **how)
    assert_told(result, "culprit", "The device was lost")
    assert_named(notices(result.timeline)["culprit"].message, place, result.facts["groups"])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("first", "rounds", "timing"), [(0, 14, "auto"), (18, 3, "shader"), (19, 3, "commands")]
)
def test_a_snapshot_names_a_stuck_dispatch(bench, stack, first, rounds, timing):
    """On a GPU the culprit has each of the 20 places once, and ends by itself."""
    if not stack.gpu:
        stack, timing, rounds = NEWEST, "auto", 1
    command = case("flight", "stuck", first, 800 if stack.gpu else 20_000, rounds)
    with bench.start(*bench.recorder("--timing", timing), *command, stack=stack) as process:
        groups = int(read_until(process.stdout, "groups").split("=")[-1])
        for round_ in range(rounds):
            read_until(process.stdout, "submitted")
            message = eventually(lambda: look(bench, "culprit"), 10).message
            assert_named(message, (first + 7 * round_) % 20, groups)
        if stack.gpu:
            assert "culprit" not in notices(bench.finish(process).timeline)


@pytest.mark.gpu
@pytest.mark.parametrize("empty", [0, 1])
def test_work_behind_a_semaphore_outlasts_the_window(bench, stack, empty):
    command = case("flight", "held", empty)
    with bench.start(*bench.recorder("--last=500ms"), *command, stack=stack) as process:
        read_until(process.stdout, "submitted")
        time.sleep(1.2)
        message = eventually(lambda: look(bench, "held")).message
        assert "waits for gate to reach 7, and that is at 3" in message
        assert "Next to begin: tally (1×1×1 workgroups, in behind)" in message
        assert "The last to finish: tally (1×1×1 workgroups, in ahead)" in message
        assert not look(bench, "culprit")
        timeline = bench.finish(process).timeline
    assert "held" not in notices(timeline) and timeline.commands.timed[-1]
