"""The conditions of a comparison: how noisy its device is, and how busy its machine was."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vktrace.analysis.diff.sides import Side
from vktrace.columns import F64

ADVISED_RUNS = 5  # a side; with fewer, some of the noise is assumed
RUNS_TO_TRUST_FIRSTS = 3  # fewer cannot tell a slow first call from a cold shader cache
_FEWEST_WITNESSES = 5  # kernels that must scatter alike for the cause to be load
_MOST_WITNESSES = 32  # the costliest kernels: a short one is too seldom interrupted to tell


class Noise(NamedTuple):
    """What is assumed of a device's noise."""

    common: float  # between whole runs, where they are too few to show it
    launch_ns: float  # of each call, likewise
    gross: float  # no run takes this many times the slowest of the base for no reason


_GPU_NOISE = Noise(common=0.05, launch_ns=100, gross=2)
_HOST_NOISE = Noise(common=0.08, launch_ns=100, gross=4)
# A launch wakes a thread, and a whole run may get half the cores that the last one got.
_SOFTWARE_NOISE = Noise(common=0.22, launch_ns=10_000, gross=4)


@dataclass(frozen=True)
class Conditions:
    limit: float  # such as 1.1
    matters_ns: float  # added time that alone takes the total past the limit
    fewest_runs: int
    software: bool  # the device is the host's processor, which other programs share
    with_host: bool  # the times hold the host's work and its waits too
    noise: Noise
    load: tuple[F64, F64] | None  # by what it stretched each run of each side, if that is known

    @property
    def trusts_firsts(self) -> bool:
        return self.fewest_runs >= RUNS_TO_TRUST_FIRSTS

    @property
    def divisible_load(self) -> tuple[F64, F64] | None:
        """Load delays the host more than it stretches kernels, so a step keeps it."""
        return None if self.with_host else self.load

    @property
    def busy_shares(self) -> tuple[float, float]:
        """How much of each side's time may be due to its machine having been the busier one."""
        if not (self.software and self.load):
            return 0, 0
        busier = float(self.load[1].mean() / self.load[0].mean())
        return max(1 - busier, 0), max(1 - 1 / busier, 0)


def conditions_of(base: Side, new: Side, limit: float, *, with_host: bool = False) -> Conditions:
    """The sides are those of the kernels, also where the times to be judged are those of steps."""
    fewest_runs = min(len(base.runs), len(new.runs))
    devices = [device for run in (*base.runs, *new.runs) for device in run.devices]
    software = any(device.software for device in devices)
    # In one or two runs on a processor, even a lone kernel's slow calls may be just load.
    any_witness_will_do = software and fewest_runs < RUNS_TO_TRUST_FIRSTS
    return Conditions(
        limit=limit,
        matters_ns=(limit - 1) * float(np.median(base.time_ns.sum(axis=1))),
        fewest_runs=fewest_runs,
        software=software,
        with_host=with_host,
        noise=_SOFTWARE_NOISE if software else _HOST_NOISE if with_host else _GPU_NOISE,
        load=_load(base, new, 1 if any_witness_will_do else _FEWEST_WITNESSES),
    )


def _load(base: Side, new: Side, fewest_witnesses: int) -> tuple[F64, F64] | None:
    """By what load stretched each run's times, against the average run.

    Other work on the machine interrupts some calls of every kernel and leaves the rest alone. So it
    raises each kernel's mean call over its quick calls, by much the same factor. A change to one
    kernel moves only that kernel's factor, which the median over several kernels ignores.
    """
    able = np.flatnonzero(base.has_many_calls & new.has_many_calls)
    if len(able) < fewest_witnesses:
        return None
    witnesses = able[np.argsort(-base.later_ns.mean(axis=0)[able])[:_MOST_WITNESSES]]
    stretch = np.vstack([s.later_ns.clip(1) / s.figures.quick_ns.clip(1) for s in (base, new)])
    log_stretch = np.log(stretch[:, witnesses])
    # A kernel whose calls differ by nature has a stretch of its own, in every run.
    beyond_its_own = log_stretch - log_stretch.mean(axis=0)
    load = np.exp(np.median(beyond_its_own, axis=1, keepdims=True))
    return load[: len(base.runs)], load[len(base.runs) :]
