"""Clocks that wrap, drift, restart or lie, made by the fault layer."""

import numpy as np
import pytest

from tests.support.faults import assert_told, faulty
from tests.support.harness import case, check_accounts, measures, record
from tests.support.routes import COPY, HOST, either_route
from vktrace.analysis.totals.kernels import kernel_rows
from vktrace.clock.samples import MAX_DRIFT
from vktrace.timeline.model import Measure, State
from vktrace.timeline.window import extent_ns

TIMED = Measure.TIMESTAMPS
NO_CALIBRATION = {"hide": "calibrated_timestamps"}


def each(name, **values):
    return pytest.mark.parametrize(name, values.values(), ids=list(values))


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
