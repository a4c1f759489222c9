"""What a timeline must satisfy before other code may trust its indices and times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vktrace.columns import ABSENT, ColumnSpec, Mask, among
from vktrace.timeline.model import TABLES, TimelineData
from vktrace.units import LATEST_NS


class DamageError(Exception):
    """Says, as a clause, what is wrong with a stored timeline."""


def require(sound: bool | np.bool_, fault: str) -> None:
    if not sound:
        raise DamageError(fault)


def check(timeline: TimelineData, unknown_rows: Mapping[str, Mask] | None = None) -> None:
    """Raise DamageError unless every index, enum and time is possible.

    Only their kind could say whether `unknown_rows` ought to have times.
    """
    _check_lists(timeline)
    commands = timeline.commands
    for name in TABLES:
        table = getattr(timeline, name)
        for column, spec in table.specs().items():
            _check_column(timeline, f"{name}.{column}", getattr(table, column), spec)
        if {"start_ns", "end_ns"} <= table.specs().keys():
            impossible = (table.start_ns < 0) | (table.end_ns < table.start_ns)
            # Other tables mark a row without times by leaving both ABSENT.
            impossible &= commands.timed if table is commands else table.end_ns != table.start_ns
            if unknown_rows and name in unknown_rows:
                impossible &= ~unknown_rows[name]
            require(not impossible.any(), f"a time in {name} is missing or reversed")
    members = np.flatnonzero(commands.parent != ABSENT)
    require((commands.parent[members] < members).all(), "a command comes before its parent")
    for name, owners in (
        ("commands", commands.submission),
        ("workgroups", timeline.workgroups.command),
    ):
        require((owners[1:] >= owners[:-1]).all(), f"{name} are out of order")
    odd = timeline.counters.track[~np.isfinite(timeline.counters.value)].tolist()
    by_user = all(timeline.counter_tracks[track].kind == "user" for track in set(odd))
    require(by_user, "a counter's value is not a number")


def _check_column(
    timeline: TimelineData, where: str, values: NDArray[Any], spec: ColumnSpec
) -> None:
    lowest = 0 if spec.required else ABSENT
    if spec.refers_to:
        _check_range(where, values, lowest, len(getattr(timeline, spec.refers_to)) - 1)
    elif spec.is_flags:
        _check_range(where, values, 0, sum(spec.members))
    elif spec.members:
        require(among(_once_if_constant(values), spec.members).all(), f"{where} is out of range")
    elif spec.dtype.kind == "i":
        _check_range(where, values, lowest, LATEST_NS if where.endswith("_ns") else 2**63)


def _check_lists(timeline: TimelineData) -> None:
    last_process, last_device = len(timeline.processes) - 1, len(timeline.devices) - 1
    last_id = (1 << 31) - 1
    for name, field, lowest, highest in (
        ("processes", "pid", 0, last_id),
        ("threads", "tid", 0, last_id),
        ("threads", "process", 0, last_process),
        ("devices", "process", 0, last_process),
        ("queues", "device", 0, last_device),
        ("counter_tracks", "process", 0, last_process),
        ("counter_tracks", "device", ABSENT, last_device),
        ("counter_tracks", "queue", ABSENT, len(timeline.queues) - 1),
    ):
        values = [getattr(item, field) for item in getattr(timeline, name)]
        _check_range(f"{name}.{field}", values, lowest, highest)
    sizes = [size for kernel in timeline.kernels for size in kernel.local_size]
    _check_range("kernels.local_size", sizes, 0, 1 << 32)
    if selection := timeline.selection:
        _check_range("its selection", [selection.first_ns], 0, min(selection.last_ns, LATEST_NS))
        _check_range("its selection", [selection.last_ns], 0, LATEST_NS)
        _check_range("its selection", [selection.from_ns, selection.to_ns], 0, 2**63 - 1)
    rooted = all(ABSENT <= path.parent < row for row, path in enumerate(timeline.span_paths))
    require(rooted, "a span comes before its parent")


def _once_if_constant(values: NDArray[Any]) -> NDArray[Any]:
    return values[:1] if values.strides == (0,) else values


def _check_range(where: str, column: ArrayLike, lowest: int, highest: int) -> None:
    values = _once_if_constant(np.asarray(column))
    if len(values):
        inside = lowest <= int(values.min()) and int(values.max()) <= highest
        require(inside, f"{where} is out of range")
