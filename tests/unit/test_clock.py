"""The aligner, on simulated devices whose true times are known, and on an H200's calibrations."""

import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.support.clocks import (
    BOOT,
    MS,
    US,
    Counter,
    S,
    both_methods,
    check,
    durations,
    every,
    read,
    together,
    work,
)
from vktrace.clock import Bounds, Readings, align
from vktrace.columns import ABSENT


@pytest.mark.parametrize("epoch", [1, 18 * 10**17])
@pytest.mark.parametrize("parity", [0, 1])
def test_withheld_h200_samples_are_met_within_a_microsecond(epoch, parity):
    path = Path(__file__).parents[1] / "data" / "h200-calibration.csv"
    host, ticks, deviation, call = np.loadtxt(path, np.int64, delimiter=",", skiprows=1).T
    host, ticks = host + BOOT, (ticks + epoch).astype(np.uint64)
    given, withheld = slice(parity, None, 2), slice(1 - parity, None, 2)
    readings = Readings(ticks, host, host - call, host + call, deviation).take(given)
    bounds = Bounds.of(450, submit_ns=host[withheld] - MS, seen_ns=host[withheld] + MS)
    result = align(ticks[withheld], np.arange(450, dtype=np.int32), bounds, readings, 1.0)
    tight = deviation[withheld] <= np.median(deviation)
    assert np.abs(result.host_ns - host[withheld])[tight].max() < US
    assert (result.method, result.notes) == ("calibrated", [])
    assert result.error_ns < 5 * US
    assert result.drift_ppm == pytest.approx(6.24, abs=0.05)


@pytest.mark.parametrize("step", [20 * MS, S])
def test_an_hour_with_outliers_and_moving_drift(step):
    counter = Counter(ppm=6, swing_ppm=2.5, swing_ns=3600 * S)
    run = work(counter, every(97 * MS, 3599 * S))
    readings = read(counter, every(step, 3601 * S), outliers=0.02)
    check(run, run.align(readings), "calibrated", 5 * US)


@both_methods
@pytest.mark.parametrize(("ppm", "swing"), [(200, 0), (-200, 0), (0, 200), (100, 5)])
def test_drift_is_followed(calibrated, ppm, swing):
    counter = Counter(ppm=ppm, swing_ppm=swing)
    run = work(counter, every(5 * MS, 60 * S))
    result = run.align(read(counter, every(20 * MS, 60 * S), outliers=0.05) if calibrated else None)
    check(run, result, calibrated, 8 * US if calibrated else 45 * US)
    assert result.drift_ppm == pytest.approx(ppm, abs=1 + swing / 50)
    assert result.notes == []


@pytest.mark.parametrize("times", [[0], [9 * MS], [0, 50 * US], [0, 20 * MS], [-5 * S, 0]])
@pytest.mark.parametrize("ppm", [-200, 200])
def test_one_or_two_readings_give_an_honest_error(times, ppm):
    counter = Counter(ppm=ppm)
    run = work(counter, every(MS, 20 * MS))
    result = run.align(read(counter, times))
    check(run, result, "calibrated", 15 * US)
    assert np.abs(durations(result) - 200 * US).max() < 200


def test_bounds_take_over_far_from_the_only_reading():
    counter = Counter(ppm=200)
    run = work(counter, every(10 * MS, 20 * S))
    result = run.align(read(counter, [0]))
    check(run, result, "bounds", 40 * US)
    assert "too seldom" in result.notes[0]


def test_a_long_gap_in_tracing_does_not_widen_the_error():
    counter = Counter(ppm=20, swing_ppm=5, swing_ns=1000 * S)
    times = np.concatenate([every(20 * MS, S), every(20 * MS, 601 * S, 600 * S)])
    run = work(counter, times + MS)
    check(run, run.align(read(counter, times)), "calibrated", 10 * US)


@pytest.mark.parametrize("host", [lambda ns: 0 * ns, lambda ns: ns + 3 * S], ids=["none", "raw"])
def test_the_bracket_stands_in_for_another_host_clock(host):
    counter = Counter(ppm=50)
    run, readings = work(counter, every(MS, S)), read(counter, every(20 * MS, S + MS))
    readings.host_ns = host(readings.host_ns)
    check(run, run.align(readings), "calibrated", 6 * US)


@pytest.mark.parametrize(("noise", "error_below"), [(0, 100), (0.2, 4 * US)])
@pytest.mark.parametrize("deviation", [0, 1])
def test_readings_that_claim_to_be_exact_are_believed_as_far_as_they_agree(
    noise, error_below, deviation
):
    run = work(Counter(), every(MS, S - MS))
    readings = read(Counter(), every(20 * MS, S + MS), noise=noise)
    readings.deviation_ns[:] = deviation
    check(run, run.align(readings), "calibrated", error_below)


@both_methods
def test_ticks_near_two_to_the_sixty_keep_exact_durations(calibrated):
    counter = Counter(epoch=2**60)
    run = work(counter, every(MS, 50 * MS), each=8, busy=21)
    result = run.align(read(counter, every(20 * MS, 70 * MS), noise=0) if calibrated else None)
    assert (np.diff(result.host_ns.reshape(-1, 8)) == 3).all()


@pytest.mark.parametrize("reading_bits", [64, "same", None])
@pytest.mark.parametrize(("bits", "period"), [(32, 1.0), (36, 52.0833), (64, 1.0)])
@pytest.mark.parametrize("wrap_at", [10 * MS + 100 * US, 15 * MS, 2 * S])
def test_wraps_in_a_dispatch_between_submits_and_in_a_long_idle(
    reading_bits, bits, period, wrap_at
):
    counter = Counter(period, 2**64 - int(wrap_at / period), ppm=30)
    submits = np.concatenate([every(10 * MS, S), every(10 * MS, 9001 * S, 9000 * S)])
    run = work(counter, submits, bits=bits)
    width = bits if reading_bits == "same" else reading_bits
    result = run.align(width and read(counter, submits[::2], bits=width), period)
    check(run, result, bool(width), 50 * US)
    assert np.abs(durations(result) - 200 * US).max() < 250
    assert result.notes == []


@pytest.mark.parametrize("reading_bits", [64, 32, None])
def test_queues_of_different_widths(reading_bits):
    counter = Counter(ppm=-100)
    run = together(
        work(counter, every(10 * MS, 20 * S)),
        work(counter, every(30 * MS, 20 * S), bits=32, queue=1),
        work(counter, every(S, 19 * S), held=100 * MS, late=10 * MS, queue=2),
    )
    result = run.align(reading_bits and read(counter, every(20 * MS, 20 * S), bits=reading_bits))
    check(run, result, bool(reading_bits), 40 * US)


def test_a_submission_longer_than_a_wrap_is_unwrapped_by_its_order():
    run = work(Counter(), [0, 11 * S], each=11, busy=10 * S, bits=32)
    check(run, run.align(read(Counter(), every(20 * MS, 22 * S))), "calibrated", 5 * US)


def test_a_submission_that_fits_at_two_wraps_gets_no_time():
    run = work(Counter(), [0, S, 9 * S], held=np.array([0, 6 * S, 0]), bits=32)
    result = run.align(read(Counter(), every(20 * MS, 10 * S)))
    check(run, result, "calibrated", 5 * US, invalid=[2, 3])
    assert "wrap" in result.notes[0]


@both_methods
@pytest.mark.parametrize("bits", [36, 64])
@pytest.mark.parametrize("restarts", [(509 * MS,), (205 * MS, 615 * MS, 915 * MS)])
def test_a_restart_is_a_new_segment_and_no_wrap(calibrated, bits, restarts):
    counter = Counter(ppm=100, restarts=restarts)
    run = work(counter, every(2 * MS, S), bits=bits)
    result = run.align(read(counter, every(20 * MS, S), bits=bits) if calibrated else None)
    check(run, result, calibrated, 40 * US, restarts=len(restarts))
    assert len(result.notes) == 1
    assert "restarted" in result.notes[0]


@pytest.mark.parametrize("count", [2, 3, 40_000])
def test_a_counter_that_restarts_before_every_submission(count):
    submits = every(10 * MS, count * 10 * MS)
    run = work(Counter(restarts=tuple(submits[1:] - MS)), submits)
    check(run, run.align(), "bounds", 50 * US, restarts=count - 1)


@pytest.mark.parametrize("offset", [11_850 * MS, -11_850 * MS, 25 * US])
def test_calibration_with_another_epoch_gives_way_to_bounds(offset):
    run = work(Counter(ppm=20), every(5 * MS, 20 * S))
    result = run.align(read(Counter(epoch=Counter.epoch + offset, ppm=20), every(20 * MS, 20 * S)))
    check(run, result, "bounds", 30 * US)
    assert "disagrees" in result.notes[0]


def test_uncalibrated_queues_may_have_their_own_epochs():
    other = work(Counter(epoch=5), every(7 * MS, S), queue=1)
    run = together(work(Counter(), every(5 * MS, S)), other)
    check(run, run.align(), "bounds", 30 * US)


@pytest.mark.parametrize("readings", [0, 1, 2, 100])
@pytest.mark.parametrize("reported", [41.667, 1 / 41.667, math.nan, 0.0, math.inf, -1.0])
@pytest.mark.parametrize("bits", [32, 64])
def test_a_wrong_period_is_measured(readings, reported, bits):
    run = work(Counter(), every(5 * MS, 2 * S), bits=bits)
    result = run.align(read(Counter(), every(20 * MS, readings * 20 * MS), bits=bits), reported)
    check(run, result, readings == 100, 40 * US)
    assert np.abs(durations(result) - 200 * US).max() < 200
    assert "was measured and used" in result.notes[-1]


@pytest.mark.parametrize("reported", [math.nan, 0.0, 41.667])
@pytest.mark.parametrize("times", [[], [0]])
def test_no_time_is_invented_without_a_period(reported, times):
    result = work(Counter(), [0]).align(read(Counter(), times), reported)
    assert (result.method, result.host_ns.tolist()) == ("none", [ABSENT, ABSENT])
    assert "no times" in result.notes[0]


@pytest.mark.parametrize(
    ("held", "late", "error_below"), [(0, 10 * MS, 6 * MS), (100 * MS, 0, 51 * MS)]
)
def test_loose_bounds_state_a_wide_error(held, late, error_below):
    run = work(Counter(ppm=200), every(MS, 5 * S), held=held, late=late)
    check(run, run.align(), "bounds", error_below)


def test_one_tight_submission_in_many_places_the_held_ones():
    held = np.where(np.arange(100) % 10, 100 * MS, 0)
    run = work(Counter(ppm=-200), every(150 * MS, 15 * S), held=held)
    check(run, run.align(), "bounds", 120 * US)


@both_methods
def test_memory_stays_within_forty_bytes_a_tick(calibrated):
    run = work(Counter(ppm=6), every(300 * US, 150 * S), bits=36)
    readings = read(Counter(ppm=6), every(20 * MS, 150 * S)) if calibrated else None
    tracemalloc.start()
    result = run.align(readings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * len(run.ticks)
    check(run, result, calibrated, 30 * US)


def test_a_restart_between_the_only_two_readings_is_no_new_period():
    counter = Counter(epoch=10**6, restarts=(50 * MS,))
    run = work(counter, every(3 * MS, 100 * MS))
    result = run.align(read(counter, [0, 100 * MS]))
    check(run, result, "bounds", 40 * US, restarts=1)
    assert not any("period" in note for note in result.notes)


def test_two_submissions_expose_a_period_that_is_too_long():
    run = work(Counter(), [0, 100 * MS], late=10 * MS)
    check(run, run.align(period=41.667), "bounds", 16 * MS)


def test_a_sudden_slew_of_the_host_clock_is_followed():
    def counter(time, bits=64):
        return Counter()(time + (np.maximum(time - 5007 * MS, 0) * 400e-6).astype(np.int64), bits)

    run = work(counter, every(MS, 10 * S))
    check(run, run.align(read(counter, every(20 * MS, 10 * S + MS))), "calibrated", 25 * US)
    check(run, run.align(), "bounds", 40 * US)
