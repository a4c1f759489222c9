"""Ticks that are missing, stale, swapped, out of bounds or garbage."""

import numpy as np
import pytest

from tests.support.clocks import (
    MS,
    US,
    Counter,
    S,
    SimulatedRun,
    both_methods,
    check,
    durations,
    every,
    read,
    work,
)
from vktrace.columns import ABSENT


@both_methods
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("count", [100, 50_000])
def test_zero_stale_and_garbage_ticks_leave_the_rest_alone(calibrated, bits, count):
    run = work(Counter(ppm=50), every(MS, count * MS), bits=bits)
    garbage = [0, 21, 40, 41, 42, 43, 90, 2 * count - 1]
    run.ticks[garbage] = np.random.default_rng(2).integers(1, 2**bits, 8, np.uint64)
    run.ticks[[7, 60, 61]] = 0
    run.ticks[[120, 121]] = run.ticks[[118, 119]]
    run.ticks[[150, 151]] = 0xDEADBEEF
    result = run.align(read(Counter(ppm=50), every(20 * MS, count * MS)) if calibrated else None)
    check(run, result, calibrated, 40 * US, invalid=[*garbage, 7, 60, 61, 120, 121, 150, 151])
    assert result.notes == []


@both_methods
def test_garbage_at_the_edges_of_the_only_submission(calibrated):
    run = work(Counter(), [0], each=100)
    run.ticks[[0, 50, 99]] = [2**63, 0, 12345]
    result = run.align(read(Counter(), [0]) if calibrated else None)
    check(run, result, calibrated, 50 * US, invalid=[0, 50, 99])


def test_a_slightly_wrong_tick_does_not_pull_the_bounds():
    late = np.where(np.arange(1000) % 5, 10 * MS, 0)
    run = work(Counter(), every(12 * MS, 12 * S), late=late)
    run.ticks[[204, 1004]] -= np.uint64(2 * MS)
    check(run, run.align(), "bounds", 40 * US, invalid=[204, 1004])


def test_garbage_readings_are_no_restart():
    run, readings = work(Counter(), every(MS, S)), read(Counter(), every(20 * MS, S + MS))
    readings.ticks[[0, 10, 20, 21, 50]] = [7, 0, 2**63, 99, 5]
    check(run, run.align(readings), "calibrated", 6 * US)


@both_methods
@pytest.mark.parametrize("bits", [32, 64])
def test_a_swapped_pair_stays_swapped(calibrated, bits):
    counter = Counter(epoch=2**64 - 5 * MS - 100 * US)
    run = work(counter, every(MS, 10 * MS), bits=bits)
    run.ticks[[2, 3, 10, 11]] = run.ticks[[3, 2, 11, 10]]
    result = run.align(read(counter, [0, 10 * MS]) if calibrated else None)
    expected = np.where(np.isin(np.arange(10), [1, 5]), -200 * US, 200 * US)
    assert np.abs(durations(result) - expected).max() < 200


def test_a_near_miss_is_clamped_and_a_far_one_is_invalid():
    run = work(Counter(), every(MS, 100 * MS))
    run.bounds.submit_ns[3] = run.truth[6] + US
    run.bounds.seen_ns[5] = run.truth[11] - 2 * US
    run.bounds.submit_ns[7] = run.truth[14] + 9 * US
    result = run.align(read(Counter(), every(20 * MS, 120 * MS), noise=0))
    check(run, result, "calibrated", 5 * US, invalid=[14])
    assert np.flatnonzero(result.clamped).tolist() == [6, 11]
    assert result.max_clamp_ns == 2 * US


def test_clamping_does_not_make_a_swapped_pair_valid():
    run = work(Counter(), every(MS, 10 * MS), busy=500)
    run.ticks[[2, 3]] = run.ticks[[3, 2]]
    run.bounds.submit_ns[1] = run.truth[3] + US
    assert durations(run.align(read(Counter(), [0, 10 * MS], noise=0)))[1] < 0


@both_methods
def test_rows_without_ticks(calibrated):
    run = work(Counter(), every(MS, 10 * MS))
    kept = np.isin(run.submission, [2, 3, 7])
    run = SimulatedRun(run.ticks[kept], run.submission[kept], run.bounds, run.truth[kept])
    check(run, run.align(read(Counter(), [0]) if calibrated else None), calibrated, 40 * US)


@pytest.mark.parametrize("count", [0, 3])
def test_nothing_to_align(count):
    run = work(Counter(), every(MS, count * MS))
    run.ticks[:] = 0
    result = run.align()
    assert (result.method, result.host_ns.tolist()) == ("none", [ABSENT] * 2 * count)
