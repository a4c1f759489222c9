"""Odd and failing devices, made by the fault layer, from the program to the trace."""

import signal

import numpy as np
import pytest

from tests.support.faults import assert_told, capture, faulty, notices
from tests.support.harness import NEWEST, SYSTEM, case, check_accounts, measures, record, rows, run
from vktrace.analysis.totals.kernels import kernel_rows
from vktrace.capture.reader import read_capture
from vktrace.clock.samples import MAX_DRIFT
from vktrace.record.finish import finish_recorded
from vktrace.timeline.model import Category, Measure, State
from vktrace.timeline.window import extent_ns

CLOCK, TIMED = Measure.SHADER_CLOCK, Measure.TIMESTAMPS
COPY, HOST = SYSTEM.on("copy"), NEWEST.on("host")
NO_CALIBRATION = {"hide": "calibrated_timestamps"}
SIMULTANEOUS = 4


def each(name, **values):
    return pytest.mark.parametrize(name, values.values(), ids=list(values))


either_route = each("route", copy=COPY, host=HOST)


@pytest.fixture
def clocked(tmp_path):
    """Records rounds on an odd clock, and holds each time to the truth within the stated error."""

    def clocked(route, program=("steady", 24, 5), bits=64, **settings):
        how = faulty(bits=bits, log=tmp_path, **settings)
        result = record(route, case("faults", *program), "--timing=commands", validate=False, **how)
        timeline = result.timeline
        check_accounts(timeline, result.facts["dispatches"])
        stamps_ns = np.loadtxt(tmp_path / "stamps", np.int64).reshape(-1, 4)
        commands, error_ns = timeline.commands, timeline.devices[0].clock_error_ns
        result.true_duration_ns = np.diff(stamps_ns).ravel()
        for found, true in (
            (commands.start_ns, stamps_ns[:, :3]),
            (commands.end_ns, stamps_ns[:, 1:]),
        ):
            assert abs(found - true.ravel())[commands.timed].max(initial=0) <= error_ns
        return result

    return clocked


def assert_true_durations(result, within_ns=2, fraction=5e-4):
    if result.timeline.devices[0].clock == "bounds":  # its map may slope by this much
        fraction += 3 * MAX_DRIFT
    commands = result.timeline.commands
    assert commands.timed.all(), result.output
    errors_ns = abs(commands.duration_ns - result.true_duration_ns)
    allowed_ns = within_ns + fraction * result.true_duration_ns
    assert (errors_ns <= allowed_ns + 2 * result.timeline.devices[0].max_clamp_ns).all()


@either_route
def test_ticks_past_what_a_float_holds_keep_their_durations(clocked, route):
    result = clocked(route)
    assert_true_durations(result)
    assert result.timeline.devices[0].clock == "calibrated"
    assert not result.timeline.notices


def test_large_ticks_that_are_only_a_few_apart(clocked):
    result = clocked(COPY, period=10_000)
    assert_true_durations(result, 10_000 + 2)
    commands = result.timeline.commands
    assert (commands.end_ns[:-1] <= commands.start_ns[1:]).all()


@each("counter", intel=(36, 52.0833), narrow=(32, 1), full=(64, 1))
@each("lead_ms", in_a_dispatch=4, between_submits=150)
def test_a_wrap_changes_nothing(clocked, counter, lead_ms):
    bits, period = counter
    program = ("around_the_wrap", lead_ms)
    result = clocked(COPY if lead_ms > 4 else HOST, program, bits, period=period, wrap_ms=500)
    assert_true_durations(result, 2 + 2 * period)
    assert not result.timeline.notices


@each("settings", calibrated={}, uncalibrated=NO_CALIBRATION)
def test_an_idle_time_longer_than_the_counter(clocked, settings):
    result = clocked(COPY, ("around_the_wrap", -100), 32, period=0.5, wrap_ms=2600, **settings)
    assert_true_durations(result)
    assert "restarted" not in result.stderr


@each("drift_ppm", fast=200, slow=-200)
def test_drift_with_some_loose_calibrations(clocked, drift_ppm):
    result = clocked(COPY, ("steady", 40, 20), drift_ppm=drift_ppm, loose_every=2)
    assert_true_durations(result)
    device = result.timeline.devices[0]
    assert device.clock == "calibrated"
    assert device.drift_ppm == pytest.approx(drift_ppm, abs=10)


@each("host_clock", raw="raw", monotonic="monotonic")
def test_only_one_host_clock_is_offered(clocked, host_clock):
    assert_true_durations(clocked(HOST, host_clock=host_clock))


@each("settings", hidden=NO_CALIBRATION, refused={"refuse": "GetCalibratedTimestamps"})
def test_without_calibration_the_wider_error_is_stated(clocked, settings):
    result = clocked(COPY, drift_ppm=200, **settings)
    assert_true_durations(result)
    device = result.timeline.devices[0]
    if settings == NO_CALIBRATION:
        assert device.clock == "bounds" and device.clock_error_ns > 100
        assert_told(result, "uncalibrated", f"{device.clock_error_ns / 1000:,.1f} µs")


@each("settings", calibrated={}, uncalibrated=NO_CALIBRATION)
@each("bits", wide=64, narrow=36)
def test_a_restart_is_not_taken_for_a_wrap(clocked, settings, bits):
    result = clocked(COPY, ("steady", 24, 20), bits, restart_at=13, **settings)
    assert_true_durations(result)
    assert_told(result, "clock", "restarted once")


def test_calibration_with_another_epoch_is_not_believed(clocked):
    result = clocked(COPY, calibration_offset_ms=11850)
    assert_true_durations(result)
    assert result.timeline.devices[0].clock == "bounds"
    assert_told(result, "clock", "disagrees")


@each("reported", too_long=41.667, nan="nan", zero=0)
@each("settings", calibrated={}, uncalibrated=NO_CALIBRATION)
def test_a_false_period_is_measured_instead(clocked, reported, settings):
    result = clocked(COPY, ("steady", 24, 20), reported_period=reported, **settings)
    assert_true_durations(result, fraction=0.1 if settings else 1e-3)
    assert_told(result, "clock", f"period of {reported} ns", "was measured")


@pytest.mark.parametrize(
    ("route", "spoil", "lost_in_a_round"),
    [(COPY, "zero", 2), (HOST, "missing", 2), (HOST, "wild", 2), (COPY, "swap", 3)],
)
def test_bad_ticks_are_invalid_and_out_of_totals(clocked, route, spoil, lost_in_a_round):
    """A stamp ends one dispatch and starts the next, so both lose their time."""
    result = clocked(route, spoil=spoil)
    timeline, lost = result.timeline, 6 * lost_in_a_round
    assert measures(timeline) == {TIMED: 72 - lost, Measure.INVALID: lost}
    assert_told(result, "invalid", count=lost)
    total_ns = sum(kernel.total_ns or 0 for kernel in kernel_rows(timeline))
    assert total_ns == pytest.approx(result.true_duration_ns[timeline.commands.timed].sum(), 1e-3)
    assert extent_ns(timeline)[1] <= max(timeline.host.end_ns.max(), *timeline.counters.time_ns)


@pytest.mark.parametrize("same", [2, 4], ids=["in pairs", "all"])
def test_timestamps_that_share_one_value_are_no_times(same):
    """In pairs, two of a round's three dispatches read 0 ns, and the third takes their time."""
    result = record(
        HOST, case("faults", "steady", 4), "--timing=commands", **faulty(bits=64, same=same)
    )
    assert measures(result.timeline) == {Measure.INVALID: 12}
    assert_told(result, "invalid", "equal", count=12)


def test_no_timestamps_gives_the_hosts_side(stack):
    result = record(stack, case("faults", "steady", 4), **faulty(bits=0))
    timeline = result.timeline
    check_accounts(timeline, 12)
    assert measures(timeline) == {Measure.NO_TIMESTAMPS: 12}
    assert (timeline.submissions.call >= 0).all() and (timeline.submissions.wait >= 0).all()
    assert timeline.submissions.state.tolist() == [State.UNTIMED] * 4
    assert_told(result, "no_timestamps", "host", count=12)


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
@each("settings", one_queue={}, several_queues={"queues": 1})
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
