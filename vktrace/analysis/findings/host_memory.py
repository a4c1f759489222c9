"""The finding on kernels that read their data across the bus."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.analysis.findings.finding import Finding, about_scope, time_in_scope
from vktrace.analysis.memory import Origins, in_host_memory
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.workloads import titles
from vktrace.columns import ABSENT, I64, Mask, expand_ranges, number_distinct, pick, sum_by
from vktrace.text import some
from vktrace.timeline.model import Category, TimelineData, Use
from vktrace.units import format_bytes

_LEAST_BULK_BYTES = 1 << 16  # less is a block of parameters
_BULK_SHARE = 0.25  # of a dispatch's distinct bytes, or of its time
_COSTLY_SHARE = 0.05
_MOST_KERNELS = 3
# PCIe 5.0 on 16 lanes, and a quarter of PCIe 3.0 on 4, to allow for scattered reads.
_FASTEST_BUS_BYTES_PER_NS = 63
_SLOWEST_BUS_BYTES_PER_NS = 1


class _Reads(NamedTuple):
    """A row for each range of host memory that a dispatch read."""

    command: I64
    resource: I64
    read_bytes: I64
    distinct_bytes: I64


def host_memory(scope: Scope) -> Iterator[Finding]:
    """A kernel can gain no more than its reads could have taken on the slowest bus."""
    timeline = scope.timeline
    if not in_host_memory(timeline).any():
        return
    reads = _host_reads(timeline, np.flatnonzero(scope.on_path_ns))
    rows, which = np.unique(reads.command, return_inverse=True)
    distinct_bytes = sum_by(which, reads.distinct_bytes, len(rows))
    read_bytes = sum_by(which, reads.read_bytes, len(rows))
    cost_ns = scope.on_path_ns[rows] * _is_bulk(timeline, rows, distinct_bytes)
    spare_ns = np.minimum(cost_ns, read_bytes // _SLOWEST_BUS_BYTES_PER_NS)

    workload_of, workloads = scope.analysis.workloads
    gains_ns = sum_by(workload_of[rows], spare_ns, len(workloads))
    # Start-up may dwarf the kernels of a run that has no steps.
    least_ns = _COSTLY_SHARE * scope.on_path_ns.sum()
    for workload in np.argsort(-gains_ns)[:_MOST_KERNELS].tolist():
        if gains_ns[workload] <= least_ns:
            break
        own = (workload_of[rows] == workload) & (cost_ns > 0)
        yield about_scope(
            scope,
            "host_memory",
            f"{titles(workloads)[workload]} takes {time_in_scope(scope, cost_ns[own].sum())}, and "
            f"reads {format_bytes(float(np.median(distinct_bytes[own])))} a run from host memory: "
            f"{some(_resource_titles(timeline, reads, own[which]))}.",
            "Keep that data in DEVICE_LOCAL memory, and copy it there only when it changes. If you "
            "asked for such memory, see whether its heap was full.",
            scope.gpu_gain_ns(rows[own], spare_ns[own]),
        )


def _host_reads(timeline: TimelineData, rows: I64) -> _Reads:
    commands, accesses = timeline.commands, timeline.accesses
    is_across = pick(in_host_memory(timeline), timeline.resources.allocation, False)
    accesses = accesses.take(is_across[accesses.resource] & ((accesses.use & Use.READ) != 0))
    rows = rows[commands.category[rows] == Category.GPU_DISPATCH]
    first = np.searchsorted(accesses.footprint, commands.footprint[rows], "left")
    counts = np.searchsorted(accesses.footprint, commands.footprint[rows], "right") - first
    command, accesses = np.repeat(rows, counts), accesses.take(expand_ranges(first, counts))

    # The counts of the binding that each went through say how much of its range was read.
    bindings = timeline.tally_bindings
    keys = zip(
        (commands.tally[command], accesses.set, accesses.binding),
        (bindings.tally, bindings.set, bindings.binding),
        strict=True,
    )
    numbers, examples = number_distinct(*map(np.concatenate, keys))
    of_access, of_binding = numbers[: len(command)], numbers[len(command) :]

    def counted(amounts: I64) -> I64:
        return sum_by(of_binding, amounts.clip(0), len(examples))[of_access]

    range_bytes = accesses.end_byte - accesses.start_byte
    read_bytes, distinct_bytes = counted(bindings.bytes_read), counted(bindings.bytes_distinct)
    read_bytes = np.where((read_bytes > 0) & (accesses.set != ABSENT), read_bytes, range_bytes)
    distinct_bytes = np.where(distinct_bytes > 0, distinct_bytes, range_bytes)
    distinct_bytes = np.minimum(distinct_bytes, np.minimum(range_bytes, read_bytes))
    return _Reads(command, accesses.resource.astype(np.int64), read_bytes, distinct_bytes)


def _is_bulk(timeline: TimelineData, rows: I64, host_bytes: I64) -> Mask:
    """A small part of a kernel's data counts too, if even the fastest bus takes long for it."""
    commands = timeline.commands
    all_bytes = pick(timeline.tallies.bytes_distinct, commands.tally[rows], 0)
    least_ns = host_bytes / _FASTEST_BUS_BYTES_PER_NS
    duration_ns = commands.end_ns[rows] - commands.start_ns[rows]
    is_much = (host_bytes >= _BULK_SHARE * all_bytes) | (least_ns >= _BULK_SHARE * duration_ns)
    is_bulk: Mask = is_much & (host_bytes >= _LEAST_BULK_BYTES)
    return is_bulk


def _resource_titles(timeline: TimelineData, reads: _Reads, chosen: Mask) -> list[str]:
    """The most read first."""
    resources, origins = timeline.resources, Origins(timeline)
    read_bytes = sum_by(reads.resource[chosen], reads.read_bytes[chosen], len(resources))
    found = []
    for row in np.argsort(-read_bytes, kind="stable")[: np.count_nonzero(read_bytes)].tolist():
        origin = origins.of_resource(row)
        size = "" if origin.name else f"{format_bytes(resources.bytes[row])} of "
        found.append(size + origin.title)
    return list(dict.fromkeys(found))
