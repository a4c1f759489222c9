"""Odd queues and failing devices, made by the fault layer, from the program to the trace."""

import signal

import pytest

from tests.support.faults import assert_told, capture, faulty, notices
from tests.support.harness import SYSTEM, case, check_accounts, measures, record, rows, run
from tests.support.routes import COPY, HOST, either_route
from vktrace.capture.reader import read_capture
from vktrace.record.finish import finish_recorded
from vktrace.timeline.model import Category, Measure, State

CLOCK, TIMED = Measure.SHADER_CLOCK, Measure.TIMESTAMPS
SIMULTANEOUS = 4


@pytest.mark.parametrize(
    ("route", "usage", "settings", "on_transfer_queue"),
    [
        (SYSTEM.on("host"), 0, {}, TIMED),
        (HOST, 0, {}, TIMED),
        (HOST, SIMULTANEOUS, {}, Measure.NO_READBACK),
        (HOST, 0, {"hide": "query_reset"}, Measure.NO_READBACK),
        (COPY, 0, {}, Measure.NO_READBACK),
    ],
)
def test_transfer_only_and_stampless_families(route, usage, settings, on_transfer_queue):
    how = faulty(queues=1, **settings)
    result = record(route, case("faults", "every_queue", usage), "--counters", **how)
    timeline = result.timeline
    check_accounts(timeline, 18, 8)
    names = [queue.name for queue in timeline.queues]
    assert names == [
        *(f"graphics queue 0.{i}" for i in "01"),
        "transfer queue 1.0",
        "compute queue 2.0",
    ]
    assert measures(timeline) == {CLOCK: 12, Measure.NO_TIMESTAMPS: 6}
    copies = rows(timeline, Category.GPU_TRANSFER).measure.tolist()
    # A buffer that could race on two queues is stamped from outside, so a batch has its time.
    on_graphics_queues = Measure.ENCLOSED if usage else TIMED
    assert (
        copies == [on_graphics_queues] * 4 + [on_transfer_queue] * 2 + [Measure.NO_TIMESTAMPS] * 2
    )
    assert_told(result, "no_timestamps", count=8)
    if on_transfer_queue != TIMED:
        assert_told(result, "no_readback", count=2)


def test_a_buffer_on_two_queues_in_order(stack):
    result = record(stack, case("faults", "shared_by_queues", 1), **faulty(queues=1))
    check_accounts(result.timeline, 12)
    assert measures(result.timeline) == {stack.in_a_batch: 12}
    starts_ns = result.timeline.commands.start_ns[result.timeline.commands.timed]
    assert len(set(starts_ns)) == (4 if stack.basic else 12)


def test_a_buffer_on_two_queues_at_once_has_no_time_until_it_runs_alone(stack):
    result = record(stack, case("faults", "shared_by_queues", 0), **faulty(queues=1))
    check_accounts(result.timeline, 12)
    expected = [Measure.RACED] * 3 + [stack.in_a_batch] * 3
    assert rows(result.timeline).measure.tolist() == expected * 2
    assert_told(result, "raced", count=6)


def test_no_copy_waits_for_a_query_that_nothing_writes(stack):
    result = record(stack, case("faults", "unwritten"), "--counters", **faulty())
    check_accounts(result.timeline, 3)
    assert measures(result.timeline) == {stack.by_default: 3}


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ((1, 1, 1), ""),
        ((0, 1, 1), "a copy waits for an unwritten query"),
        ((1, 0, 1), "a copy of query results does not wait for them"),
        ((1, 1, 0), "no host barrier follows a copy of query results"),
    ],
)
def test_the_fault_layer_notices_each_wrong_copy_of_queries(steps, complaint):
    command, status = case("faults", "copies_a_query", *steps), -signal.SIGABRT * bool(complaint)
    result = run(SYSTEM, command, validate=False, status=status, **faulty())
    assert complaint in result.stderr


@either_route
def test_a_second_query_pool_is_refused(route):
    how = faulty(refuse="CreateQueryPool", refuse_from=2)
    result = record(route, case("faults", "growing"), "--timing=commands", validate=False, **how)
    assert result.facts["dispatches"] == 4212
    check_accounts(result.timeline, 4212)
    assert measures(result.timeline) == {TIMED: 6}
    assert result.timeline.partial
    assert_told(result, "stopped", "refused")
    assert_told(result, "dropped", count=4206)


def built(route, command, folder, **how):
    result, path = capture(route, command, folder, **how)
    return result, finish_recorded(read_capture(path))


@pytest.mark.parametrize("timing", ["commands", "auto"])
@pytest.mark.parametrize(
    "call",
    [
        *("CreateQueryPool", "CreateBuffer", "AllocateMemory", "BindBufferMemory", "MapMemory"),
        *("CreateFence", "CreateCommandPool", "AllocateCommandBuffers", "BeginCommandBuffer"),
    ],
)
def test_whatever_is_refused_the_program_runs_on(tmp_path, call, timing):
    command = case("faults", "steady", 4)
    result, timeline = built(COPY, command, tmp_path, timing=timing, **faulty(refuse=call))
    assert result.facts == {"dispatches": 12}
    check_accounts(timeline, 12)
    assert timeline.partial and "refused" in notices(timeline)["stopped"].message
    assert set(measures(timeline)) <= {TIMED, CLOCK, Measure.NO_READBACK}


@either_route
def test_a_stalled_disk_under_the_layers_thread_holds_up_no_submit_or_wait(route):
    result = record(route, case("faults", "stalled_disk"), validate=False, timeout_s=60)
    assert measures(result.timeline) == {CLOCK: 9}


def test_results_that_cannot_be_fetched():
    result = record(HOST, case("faults", "steady", 4), **faulty(refuse="GetQueryPoolResults"))
    check_accounts(result.timeline, 12)
    assert_told(result, "no_readback", count=12)


@either_route
@pytest.mark.parametrize("first", [1, 2, 3])
def test_a_refused_submit_leaves_nothing_behind(tmp_path, route, first):
    """On the copy route, every second submit is the layer's own."""
    how = faulty(refuse="QueueSubmit", refuse_from=first, refuse_count=2)
    result, timeline = built(route, case("faults", "steady", 4), tmp_path, **how)
    assert result.facts["refused"] and result.facts["dispatches"] == 12
    check_accounts(timeline, 12)
    assert measures(timeline) == {CLOCK: 12}
    assert len(timeline.submissions) == 4 and not timeline.notices


@pytest.mark.parametrize(
    ("route", "timing", "failures"),
    [(COPY, "shader", 1), (SYSTEM.on("host"), "auto", 1), (COPY, "shader", 10**6)],
)
def test_each_of_the_layers_allocations_fails_in_turn(tmp_path, route, timing, failures):
    def starved(first):
        command = case("faults", "starved", first, failures)
        return built(route, command, tmp_path, timing=timing, counters=True, **faulty())

    total = starved(10**6)[0].facts["allocations"]
    assert total > 20
    for first in range(1, total, 1 if failures == 1 else 5):
        result, timeline = starved(first)
        assert result.facts["dispatches"] == 12, first
        check_accounts(timeline, 12)
        assert set(measures(timeline)) <= {TIMED, CLOCK, Measure.NO_READBACK}, first
        if result.facts["allocations"] >= first:
            assert timeline.partial and "host memory" in notices(timeline)["stopped"].message


@pytest.mark.parametrize(
    ("timing", "facts"),
    [("commands", {"result": 0, "dispatches": 3}), ("shader", {"result": -1, "dispatches": 0})],
)
def test_no_memory_even_to_follow_a_command_buffer(timing, facts):
    """Rewritten kernels are unsafe in such a buffer, so the program is told that memory ran out."""
    result = record(COPY, case("faults", "starved_for_long"), "--timing", timing)
    assert result.facts == facts and result.timeline.partial
    assert_told(result, "stopped", "host memory")


@pytest.mark.parametrize("variant", [0, 1, 2, 3])
@pytest.mark.parametrize("settings", [{}, {"queues": 1}], ids=["one_queue", "several_queues"])
def test_nothing_runs_while_a_pass_is_suspended(variant, settings):
    """Older validation misses this, but the fault layer would abort."""
    result = record(
        SYSTEM, case("passes", "suspended", variant), "--counters", **faulty(**settings)
    )
    assert len(rows(result.timeline, Category.GPU_DRAW)) == 12


@pytest.mark.parametrize(
    ("route", "call", "queue"),
    [
        *((route, call, 0) for route in (COPY, HOST) for call in ("WaitForFences", "QueueSubmit")),
        (COPY, "WaitForFences", 3),
    ],
)
def test_device_loss_names_the_submissions_in_flight(route, call, queue):
    how = faulty(queues=1, lose_at=3, lose_in=call)
    result = record(route, case("faults", "losing", queue), validate=False, **how)
    timeline = result.timeline
    check_accounts(timeline, 12)
    assert timeline.submissions.state.tolist() == [State.FINISHED] * 2 + [State.DEVICE_LOST] * 2
    assert timeline.commands.timed.tolist() == [True] * 6 + [False] * 6
    assert timeline.partial
    assert_told(result, "in_flight", "culprit", count=2)
