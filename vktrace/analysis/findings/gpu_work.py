"""Findings on what the GPU runs."""

import math
from collections.abc import Iterator

import numpy as np

from vktrace.analysis.findings.finding import Finding, about_scope, time_in_scope
from vktrace.analysis.slow_start import slow_starts
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.analysis.workloads import titles, workgroup_counts
from vktrace.columns import ABSENT, I64, Mask, pick, referred, sum_by
from vktrace.timeline.model import Category
from vktrace.units import format_bytes, format_share, format_time, plural

_TINY_BYTES = 1 << 16
_LEAST_TINY_COPIES = 8  # in a step
_LEAST_TINY_COPIES_IN_ALL = 100  # in a run that has no steps
_LARGE_SHARE = 0.2  # of a step
_COSTLY_SHARE = 0.05
_MOST_LAUNCH_NS = 1_000_000  # a longer gap has another cause, such as compiling
_LEAST_SPLIT_NS = 20_000  # a shorter dispatch is mostly its launch
_FEW_FOR_ANY_GPU = 4  # workgroups, where the driver does not give its compute units
_MOST_KERNELS = 3


def copies_and_gaps(scope: Scope) -> Iterator[Finding]:
    """The time of tiny copies, with the gaps before them, counts for no other finding."""
    commands, path = scope.timeline.commands, scope.analysis.path
    gaps_ns = sum_by(path.command, scope.piece_ns * (path.part == Part.GAPS), len(commands))
    transfers = scope.analysis.command_parts == Part.TRANSFERS
    tiny = transfers & (commands.bytes < _TINY_BYTES) & (commands.bytes != ABSENT)
    tiny &= ~commands.is_holder
    count = int(np.count_nonzero(tiny & scope.commands))
    if count >= (_LEAST_TINY_COPIES * scope.steps or _LEAST_TINY_COPIES_IN_ALL):
        moved = float(np.median(commands.bytes[tiny & scope.commands]))
        tiny |= transfers & commands.is_holder
        holds_others = referred(commands.parent[~tiny], len(commands))
        rows = np.flatnonzero(tiny & ~holds_others)  # a batch counts if all in it are tiny
        cost_ns = scope.on_path_ns[rows] + gaps_ns[rows]
        transfers[rows], gaps_ns[rows] = False, 0
        yield about_scope(
            scope,
            "tiny_copies",
            f"{count // max(scope.steps, 1):,} tiny copies, typically of {format_bytes(moved)}, "
            f"take {time_in_scope(scope, int(cost_ns.sum()))}.",
            "Gather the data in one buffer, and copy it with one command.",
            scope.gpu_gain_ns(rows, cost_ns),
        )
    yield from _heavy_transfers(scope, transfers)
    yield from _gaps(scope, gaps_ns)


def _heavy_transfers(scope: Scope, transfers: Mask) -> Iterator[Finding]:
    commands, rows = scope.timeline.commands, np.flatnonzero(transfers)
    transfer_ns, kernel_ns = int(scope.on_path_ns[rows].sum()), scope.of_parts_ns(Part.KERNELS)
    # A run without steps must load its data once, so more is needed there to call that a fault.
    least_ns = _LARGE_SHARE * scope.total_ns if scope.steps else kernel_ns
    if transfer_ns > least_ns and kernel_ns:
        moved = commands.bytes[transfers & scope.commands & ~commands.is_holder].clip(0).sum()
        size = f" for {format_bytes(moved / max(scope.steps, 1))}" if moved else ""
        yield about_scope(
            scope,
            "heavy_transfers",
            f"Transfers take {time_in_scope(scope, transfer_ns)}{size}, and kernels "
            f"{time_in_scope(scope, kernel_ns)}.",
            "Keep data on the device between steps, or overlap copies on a second queue.",
            scope.gpu_gain_ns(rows, scope.on_path_ns[rows]),
        )


def _gaps(scope: Scope, gaps_ns: I64) -> Iterator[Finding]:
    rows = np.flatnonzero((gaps_ns > 0) & (gaps_ns < _MOST_LAUNCH_NS))
    total_ns = int(gaps_ns[rows].sum())
    if scope.steps and total_ns > _LARGE_SHARE * scope.total_ns:
        usual = format_time(float(np.median(gaps_ns[rows])))
        yield about_scope(
            scope,
            "launch_gaps",
            f"The GPU spends {time_in_scope(scope, total_ns)} between commands: typically {usual} "
            f"before each of {len(rows) / scope.steps:,.0f}.",
            "Fuse short kernels, and leave out barriers between those that share no data.",
            scope.gpu_gain_ns(rows, gaps_ns[rows]),
        )


def few_workgroups(scope: Scope) -> Iterator[Finding]:
    timeline, (workload_of, workloads) = scope.timeline, scope.analysis.workloads
    commands = timeline.commands
    long = (scope.on_path_ns >= _LEAST_SPLIT_NS) & (commands.category == Category.GPU_DISPATCH)
    rows = np.flatnonzero(long)
    units = np.array([timeline.devices[q.device].compute_units for q in timeline.queues], np.int64)
    units = pick(units, scope.queues_of(rows), 0)
    groups = workgroup_counts(commands)[rows]
    few = (groups > 0) & (groups <= np.where(units, units // 2, _FEW_FOR_ANY_GPU))
    rows, groups, units = rows[few], groups[few], units[few]
    unused_share = np.where(units, 1 - groups / units.clip(1), 1)
    spare_ns = (scope.on_path_ns[rows] * unused_share).astype(np.int64)
    cost_ns = sum_by(workload_of[rows], scope.on_path_ns[rows], len(workloads))
    for workload in np.argsort(-cost_ns)[:_MOST_KERNELS].tolist():
        if not cost_ns[workload] or cost_ns[workload] < _COSTLY_SHARE * scope.total_ns:
            break
        own = workload_of[rows] == workload
        known = int(units[own].max())
        device = f"the device's {plural(known, 'compute unit')}" if known else "a GPU"
        yield about_scope(
            scope,
            "few_workgroups",
            f"{titles(workloads)[workload]} takes {time_in_scope(scope, cost_ns[workload])} with "
            f"{plural(int(np.median(groups[own])), 'workgroup')}, too few to fill {device}.",
            "Split its work among more workgroups.",
            scope.gpu_gain_ns(rows[own], spare_ns[own]),
        )


def slow_start(scope: Scope) -> Iterator[Finding]:
    for start in slow_starts(scope.timeline, scope.analysis.workloads[0]):
        end_ms = math.ceil((start.end_ns - scope.analysis.bounds_ns[0]) / 1e6)
        spare_ns = (scope.on_path_ns[start.rows] * (1 - 1 / start.ratio)).astype(np.int64)
        yield about_scope(
            scope,
            "slow_start",
            f"{start.kernels} kernels took {start.ratio:.1f} times as long until "
            f"{format_time(end_ms * 1e6)} into the trace as afterwards. A GPU that was idle can "
            "keep a low clock for a while.",
            f"Let the program run longer, and leave that part out with --from {end_ms}ms.",
            scope.gpu_gain_ns(start.rows, spare_ns),
        )


def tails(scope: Scope, kernels: list[KernelSummary]) -> Iterator[Finding]:
    for kernel in kernels[:_MOST_KERNELS]:
        typical_ns, slowest_ns = kernel.workgroup_median_ns or 0, kernel.workgroup_max_ns or 0
        uneven = slowest_ns > 2 * typical_ns and 2 * slowest_ns > (kernel.median_ns or 0)
        if uneven and (share := kernel.tail_share or 0) > 0.5:
            workload_of, workloads = scope.analysis.workloads
            rows = np.flatnonzero(workload_of == titles(workloads).index(kernel.title))
            yield about_scope(
                scope,
                "tail",
                f"{kernel.title} spent {format_share(share)} of its time under half of its peak "
                f"occupancy: a typical workgroup took {format_time(typical_ns)}, the slowest "
                f"{format_time(slowest_ns)}.",
                "Share the work more evenly among its workgroups.",
                scope.gpu_gain_ns(rows, (scope.on_path_ns[rows] * share).astype(np.int64)),
            )
