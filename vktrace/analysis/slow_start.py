"""Finds the work that a GPU ran before it reached its full speed.

An idle GPU lowers its clock, and can keep it low for the first few hundred milliseconds of work.
Vulkan does not tell the clock. What shows it is that every kernel gets faster at the same moment,
and stays so.
"""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.workloads import workgroup_counts
from vktrace.columns import ABSENT, I64, Mask, SortedGroups, groups, number_distinct
from vktrace.timeline.model import TimelineData
from vktrace.timeline.owners import device_of_commands

# Only the beginning of a device's work is searched. An H200 took 0.2 s and 4,400 dispatches.
_SEARCHED_NS, _SEARCHED_DISPATCHES = 3_000_000_000, 50_000
_LEAST_RATIO = 1.5
_LEAST_RUNS = 3  # on each side, for a kernel's times at one size to be compared
_LEAST_KERNELS = 3  # one or two may well get faster because their data changed
_LEAST_AGREEING_SHARE = 0.9


@dataclass(frozen=True)
class SlowStart:
    rows: I64  # the dispatches that ran in it
    end_ns: int
    ratio: float  # how many times as long as later the typical kernel took
    kernels: int  # how many show it


def slow_starts(timeline: TimelineData, workload_of: I64) -> list[SlowStart]:
    """At most one for each device. A software device's speed follows the host's load instead."""
    commands = timeline.commands
    duration_ns = commands.duration_ns
    dispatches = (commands.kernel != ABSENT) & (duration_ns > 0)
    found = []
    for device, rows in groups(device_of_commands(timeline), dispatches):
        if not timeline.devices[device].software:
            rows = rows[np.argsort(commands.start_ns[rows], kind="stable")][:_SEARCHED_DISPATCHES]
            rows = rows[np.cumsum(duration_ns[rows]) <= _SEARCHED_NS]
            found.append(_slow_start(timeline, rows, workload_of[rows]))
    return [each for each in found if each]


def _slow_start(timeline: TimelineData, rows: I64, kernels: I64) -> SlowStart | None:
    """`rows` are in the order in which they began."""
    if len(rows) < 2 * _LEAST_RUNS * _LEAST_KERNELS:
        return None
    commands = timeline.commands.take(rows)
    duration_ns = commands.duration_ns
    sizes, examples = number_distinct(kernels, workgroup_counts(commands))
    split = _likeliest_split(sizes, duration_ns)
    before, after = (
        SortedGroups(sizes[side], duration_ns[side], len(examples))
        for side in (slice(split), slice(split, None))
    )
    compared: Mask = np.minimum(before.sizes, after.sizes) >= _LEAST_RUNS
    ratios = (before.quantile(0.5) / after.quantile(0.5))[compared]
    # The slow runs are compared too, which rules out work that is slow again later.
    slow_ratios = (before.quantile(0.9) / after.quantile(0.9))[compared]
    agrees = np.minimum(ratios, slow_ratios) >= _LEAST_RATIO
    agreeing_kernels = len(set(kernels[examples][compared][agrees].tolist()))
    if agreeing_kernels < _LEAST_KERNELS or agrees.mean() < _LEAST_AGREEING_SHARE:
        return None
    end_ns = int(commands.start_ns[split])
    return SlowStart(rows[:split], end_ns, float(np.median(ratios)), agreeing_kernels)


def _likeliest_split(sizes: I64, duration_ns: I64) -> int:
    """How many dispatches come before the moment at which times fall the most.

    This is the least-squares estimate of one change in a mean (Hinkley, 1970). It is applied to
    the logarithm of each time, less the mean of those of the same kernel and size.
    """
    logs = np.log(duration_ns)
    excess = logs - (np.bincount(sizes, logs) / np.bincount(sizes))[sizes]
    count_before = np.arange(1.0, len(excess))
    count_after = count_before[::-1]
    scores = np.cumsum(excess)[:-1] / np.sqrt(count_before * count_after)
    return int(scores.argmax()) + 1
