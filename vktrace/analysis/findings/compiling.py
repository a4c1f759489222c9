"""Findings on compiling. Each call counts in one only, so no remedy undoes another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vktrace.analysis.findings.finding import Finding, about_scope
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.workloads import titles
from vktrace.columns import (
    ABSENT,
    I64,
    Mask,
    SortedGroups,
    StringTable,
    number_distinct,
    pick,
    referred,
    sum_by,
)
from vktrace.text import some
from vktrace.timeline.model import Activity, Category, HostSlices, TimelineData
from vktrace.timeline.owners import own_host_slices
from vktrace.timeline.titles import kernel_titles
from vktrace.units import NEVER_NS, format_time, plural

_LEAST_LATE_NS = 1_000_000


def compiling(scope: Scope, whole_run: bool) -> Iterator[Finding]:
    timeline, found, path = scope.timeline, scope.analysis.found, scope.analysis.path
    pieces = np.flatnonzero(path.part == Part.COMPILING)
    if not len(pieces):
        return
    own = own_host_slices(timeline, found.process)
    rows = np.flatnonzero(own & (timeline.host.activity == Activity.COMPILE))
    calls = timeline.host.take(rows)
    call_of = np.searchsorted(rows, path.host[pieces])
    on_path_ns = sum_by(call_of, path.end_ns[pieces] - path.start_ns[pieces], len(rows))
    in_steps_ns = sum_by(call_of, scope.piece_ns[pieces], len(rows))
    steady_from_ns = found.table.start_ns[found.table.steady].min(initial=NEVER_NS)

    kernels, left = kernel_titles(timeline), np.ones(len(rows), np.bool_)
    for kind, chosen, which, remedy in (
        (
            "unused_pipelines",
            _never_ran(timeline, calls) & whole_run,
            "that never ran in this trace",
            "Create only the pipelines that the run will use.",
        ),
        (
            "repeated_compiles",
            _compiled_before(timeline, calls),
            "that had been compiled before",
            "Create each pipeline once, and keep it.",
        ),
        (
            "mid_run_compiles",
            calls.start_ns >= steady_from_ns,
            f"after the {found.noun}s had begun",
            f"Create these before the first {found.noun}, or on another thread.",
        ),
        (
            "slow_compiles",
            left.copy(),
            "at start-up" if scope.steps else "in all",
            "Keep a VkPipelineCache, or the driver's shader cache, between runs.",
        ),
    ):
        chosen, left = chosen & left, left & ~chosen
        made = calls.take(chosen & (calls.kernel != ABSENT))
        if not len(made):
            continue
        gain_ns = int(on_path_ns[chosen].sum())
        costliest = np.argsort(made.start_ns - made.end_ns)
        names = some([kernels[kernel] for kernel in dict.fromkeys(made.kernel[costliest].tolist())])
        pipelines = plural(int(made.count.clip(1).sum()), "pipeline")
        message = f"Compiling {pipelines} {which} held the run up for {format_time(gain_ns)}"
        finding = Finding(kind, f"{message}: {names}.", remedy, gain_ns)
        step_gain_ns = int(in_steps_ns[chosen].sum()) // scope.steps if scope.steps else 0
        yield replace(finding, step_gain_ns=step_gain_ns or None)


def late_first_runs(scope: Scope) -> Iterator[Finding]:
    """Some drivers finish compiling only in a kernel's first command, or just before it."""
    timeline, path = scope.timeline, scope.analysis.path
    workload_of, workloads = scope.analysis.workloads
    commands, rows = timeline.commands, scope.analysis.first_runs
    rows = rows[scope.commands[rows] & bool(scope.steps)]
    if not len(rows):
        return
    in_totals = commands.in_totals
    rows = np.unique(np.where(in_totals[rows], rows, commands.parent[rows]))  # a draw's is its pass
    rows = rows[rows != ABSENT]
    runs = SortedGroups(workload_of[in_totals], commands.duration_ns[in_totals], len(workloads))
    usual_ns = np.nan_to_num(runs.quantile(0.5)).astype(np.int64)[workload_of[rows]]
    extra_ns = sum_by(path.command, scope.piece_ns, len(commands))[rows] - usual_ns
    slow = extra_ns > np.maximum(_LEAST_LATE_NS, 2 * usual_ns)
    if slow.any():
        total_ns, named = int(extra_ns[slow].sum()), titles(workloads)
        names = some([named[number] for number in dict.fromkeys(workload_of[rows[slow]].tolist())])
        yield about_scope(
            scope,
            "late_first_runs",
            f"First runs of new pipelines held the steps up for {format_time(total_ns)}, as when "
            f"a driver compiles only then: {names}.",
            "Run each of these once before the first step.",
            total_ns,
        )


def _codes(timeline: TimelineData) -> I64:
    """A number for each kernel, shared by those of the same code and constants."""
    return StringTable().add_all(kernel.hash for kernel in timeline.kernels).astype(np.int64)


def _single(calls: HostSlices) -> Mask:
    """A call that compiles several pipelines does not say which of them took its time."""
    single: Mask = (calls.count <= 1) & (calls.kernel != ABSENT)
    return single


def _never_ran(timeline: TimelineData, calls: HostSlices) -> Mask:
    codes = _codes(timeline)
    used = codes[referred(timeline.commands.kernel, len(codes))]
    return _single(calls) & ~np.isin(pick(codes, calls.kernel), used) & bool(len(used))


def _compiled_before(timeline: TimelineData, calls: HostSlices) -> Mask:
    """Only compute pipelines: graphics pipelines of one code may differ in their state."""
    commands, codes = timeline.commands, _codes(timeline)
    computes = referred(commands.kernel[commands.category == Category.GPU_DISPATCH], len(codes))
    by_start = np.argsort(calls.start_ns, kind="stable")
    code = pick(codes, calls.kernel)
    again = _single(calls) & np.isin(code, codes[computes])
    again[by_start[number_distinct(code[by_start])[1]]] = False
    return again
