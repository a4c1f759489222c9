"""What a timeline must satisfy before other code may trust its indices and times."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vktrace.columns import ABSENT, Table
from vktrace.timeline.model import Activity, Category, Measure, State, TimelineData, Trait

MAX_NS = 1 << 62  # leaves room to add two times

# References that may not be ABSENT.
_REQUIRED = {
    "commands": ("submission", "name"),
    "submissions": ("queue",),
    "labels": ("queue", "name"),
    "host": ("thread", "name"),
    "workgroups": ("command",),
    "counters": ("track",),
}
_RANGES: dict[str, tuple[int, int]] = {
    "commands.category": (Category.GPU_DISPATCH, Category.GPU_BATCH),
    "commands.measure": (0, max(Measure)),
    "commands.traits": (0, sum(Trait)),
    "submissions.state": (0, max(State)),
    "host.category": (Category.HOST_API, max(Category)),
    "host.activity": (0, max(Activity)),
    "counters.time_ns": (0, MAX_NS),
}


class DamageError(Exception):
    """Says, as a clause, what is wrong with a stored timeline."""


def require(sound: bool | np.bool_, fault: str) -> None:
    if not sound:
        raise DamageError(fault)


def check(timeline: TimelineData) -> None:
    """Raise DamageError unless every index, enum and time is possible."""
    _check_lists(timeline)
    for name, table in vars(timeline).items():
        if isinstance(table, Table):
            _check_columns(timeline, name, table)
    commands, submissions = timeline.commands, timeline.submissions
    spans: dict[str, Any] = {
        "commands": commands.timed,
        "submissions": (submissions.start_ns != ABSENT) | (submissions.end_ns != ABSENT),
        "labels": True,
        "host": True,
        "workgroups": True,
    }
    for name, timed in spans.items():
        table = getattr(timeline, name)
        impossible = (table.start_ns < 0) | (table.end_ns < table.start_ns)
        require(not (impossible & timed).any(), f"a time in {name} is missing or reversed")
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


def _check_columns(timeline: TimelineData, name: str, table: Table) -> None:
    for spec in fields(table):
        values, where = getattr(table, spec.name), f"{name}.{spec.name}"
        if target := spec.metadata["refers_to"]:
            lowest = 0 if spec.name in _REQUIRED.get(name, ()) else ABSENT
            _check_range(where, values, lowest, len(getattr(timeline, target)) - 1)
        elif values.dtype.kind != "f":
            lowest = 0 if values.dtype.kind == "u" else ABSENT
            highest = MAX_NS if spec.name.endswith("_ns") else np.iinfo(values.dtype).max
            _check_range(where, values, *_RANGES.get(where, (lowest, highest)))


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
        _check_range("its selection", [selection.first_ns], 0, min(selection.last_ns, MAX_NS))
        _check_range("its selection", [selection.last_ns], 0, MAX_NS)
        _check_range("its selection", [selection.from_ns, selection.to_ns], 0, 2**63 - 1)
    rooted = all(ABSENT <= path.parent < row for row, path in enumerate(timeline.span_paths))
    require(rooted, "a span comes before its parent")


def _check_range(where: str, column: ArrayLike, lowest: int, highest: int) -> None:
    values: NDArray[Any] = np.asarray(column)
    if values.strides == (0,):
        values = values[:1]
    if len(values):
        inside = lowest <= int(values.min()) and int(values.max()) <= highest
        require(inside, f"{where} is out of range")
