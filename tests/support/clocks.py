"""Simulated devices whose true times are known, and the check of an alignment against those."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from vktrace.clock import Bounds, Readings, align
from vktrace.columns import ABSENT

US, MS, S = 10**3, 10**6, 10**9
BOOT = 9 * 10**15  # a host that has been up so long that floats lose nanoseconds
both_methods = pytest.mark.parametrize("calibrated", [True, False], ids=["calibrated", "bounds"])


@dataclass
class Counter:
    period: float = 1.0
    epoch: int = 18 * 10**17
    ppm: float = 0.0
    swing_ppm: float = 0.0  # the drift moves by this much either way
    swing_ns: float = 60 * S
    restarts: tuple = ()

    def __call__(self, time, bits=64):
        turn = 2 * np.pi / self.swing_ns
        gain = (self.ppm * time + self.swing_ppm * np.sin(turn * time) / turn) * 1e-6
        starts = np.array([0, *self.restarts])
        stretch = np.searchsorted(starts[1:], time)
        ticks = np.floor((time - starts[stretch] + gain) / self.period).astype(np.int64)
        epoch = np.where(stretch == 0, np.uint64(self.epoch), np.uint64(10**8))
        return (ticks.view(np.uint64) + epoch) & np.uint64(2**bits - 1)


@dataclass
class SimulatedRun:
    ticks: np.ndarray
    submission: np.ndarray
    bounds: Bounds
    truth: np.ndarray

    def align(self, readings=None, period=1.0):
        readings = Readings.of() if readings is None else readings
        return align(self.ticks, self.submission, self.bounds, readings, period)


def work(counter, submits, *, each=2, busy=200 * US, held=0, late=0, bits=64, queue=0, seed=0):
    rng = np.random.default_rng(seed)
    submits = np.asarray(submits, np.int64)
    count = len(submits)
    start = submits + held + rng.integers(10 * US, 40 * US, count)
    times = start[:, None] + np.linspace(0, busy, each).astype(np.int64)
    seen = times[:, -1] + late + rng.integers(10 * US, 40 * US, count)
    bounds = Bounds.of(
        count, submit_ns=submits + BOOT, seen_ns=seen + BOOT, queue=queue, valid_bits=bits
    )
    rows = np.repeat(np.arange(count, dtype=np.int32), each)
    return SimulatedRun(counter(times.ravel(), bits), rows, bounds, times.ravel() + BOOT)


def together(*queues):
    offsets = np.cumsum([0, *(len(queue.bounds) for queue in queues)]).tolist()
    return SimulatedRun(
        np.concatenate([queue.ticks for queue in queues]),
        np.concatenate([q.submission + n for q, n in zip(queues, offsets, strict=False)]),
        Bounds.concatenate([queue.bounds for queue in queues]),
        np.concatenate([queue.truth for queue in queues]),
    )


def read(counter, times, *, bits=64, outliers=0.0, noise=1.0, seed=1):
    """Readings whose host time is anywhere within `noise` times their deviation."""
    rng = np.random.default_rng(seed)
    times = np.asarray(times, np.int64)
    deviation = rng.integers(2700, 3500, len(times))
    deviation *= np.where(rng.random(len(times)) < outliers, rng.integers(2, 300, len(times)), 1)
    host = times + BOOT + (rng.uniform(-noise, noise, len(times)) * deviation).astype(np.int64)
    before = np.minimum(host, times + BOOT) - rng.integers(US, 3 * US, len(times))
    after = np.maximum(host, times + BOOT) + rng.integers(US, 3 * US, len(times))
    return Readings(counter(times, bits), host, before, after, deviation)


def every(step, end, start=0):
    return np.arange(start, end, step)


def check(run, result, method, error_below, invalid=(), restarts=0):
    """Exactly the `invalid` ticks have no time, and the rest are as right as stated."""
    if isinstance(method, bool):
        method = "calibrated" if method else "bounds"
    assert (result.method, result.restarts) == (method, restarts)
    assert np.flatnonzero(result.host_ns == ABSENT).tolist() == sorted(invalid)
    valid = result.host_ns != ABSENT
    host, row = result.host_ns[valid], run.submission[valid]
    assert np.abs(host - run.truth[valid]).max() <= result.error_ns < error_below
    assert (run.bounds.submit_ns[row] <= host).all()
    assert (host <= run.bounds.seen_ns[row]).all()
    assert result.max_clamp_ns <= result.error_ns
    assert math.isfinite(result.drift_ppm)
    if not restarts:
        order = np.lexsort((run.truth[valid], run.bounds.queue[row]))
        free = order[~result.clamped[valid][order]]
        assert (np.diff(host[free])[np.diff(run.bounds.queue[row][free]) == 0] >= 0).all()


def durations(result):
    return result.host_ns[1::2] - result.host_ns[::2]
