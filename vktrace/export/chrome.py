"""Writes Chrome's JSON format, which has no groups: each lane becomes a thread of its own."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from vktrace.export import stored
from vktrace.export.layout import Layout
from vktrace.export.scene import ARROW, CATEGORIES, Arg, Arrows, Kind, Samples, Slices, Track
from vktrace.export.sink import Sink
from vktrace.timeline.table import ABSENT, F64, I64

_FIRST_LANE_TID = 1 << 22  # above any that Linux gives a thread

Column = Any  # a list with a value for each event, or else the one value of all


def write(layout: Layout, sink: Sink) -> None:
    encode = msgspec.json.encode
    sink.write(b"{%b:[" % encode(stored.JSON_KEY))
    for index, record in enumerate(stored.encode(layout.timeline)):
        sink.write((b",\n" if index else b"\n") + encode(record.SerializeToString()))
    other = encode({"clock": "CLOCK_MONOTONIC", "origin_ns": str(layout.first_ns)})
    sink.write(b'],\n"displayTimeUnit":"ns","otherData":%b,"traceEvents":' % other)
    encoder, opening = _Encoder(layout), b"["
    for item in layout:
        if events := encoder.events(item):
            # Each chunk is encoded as an array, whose brackets then join it to the others.
            chunk = bytearray()
            _JSON.encode_into(events, chunk)
            chunk[:1], chunk[-1:], opening = opening, b"\n", b","
            sink.write(chunk)
    sink.write(b"]}\n")


_JSON = msgspec.json.Encoder()


@functools.cache
def _struct(names: tuple[str, ...]) -> Any:
    return msgspec.defstruct("Object", names, gc=False)


def _objects(count: int, /, **columns: Column) -> list[Any]:
    """A JSON object for each row. Those members that are UNSET are left out."""
    lists = [c if isinstance(c, list) else itertools.repeat(c, count) for c in columns.values()]
    return list(map(_struct(tuple(columns)), *lists))


def _column(values: NDArray[Any], choices: Sequence[Any] | None = None) -> Column:
    """The values themselves, or what they index. ABSENT becomes UNSET."""
    low, high = int(values.min()), int(values.max())
    if low == high:
        return UNSET if low == ABSENT else low if choices is None else choices[low]
    if choices is None:
        objects = values.astype(object)
    elif high - low < len(values):
        objects = np.array([choices[max(low, 0)], *choices[low + 1 : high + 1]], object).take(
            values - low
        )
    else:
        objects = np.array(list(map(choices.__getitem__, values.tolist())), object)
    if low == ABSENT:
        objects[values == ABSENT] = UNSET
    return objects.tolist()


def _flags(mask: NDArray[np.bool_]) -> Column:
    return _column(mask.astype(np.int8) - 1, [True])


class _Encoder:
    def __init__(self, layout: Layout) -> None:
        self._strings = layout.strings
        self._origin_ns = layout.first_ns
        timeline = layout.timeline
        self._home_pid = timeline.processes[0].pid if timeline.processes else 1
        taken = {thread.tid for thread in timeline.threads} | {p.pid for p in timeline.processes}
        self._lane_tids = (tid for tid in itertools.count(_FIRST_LANE_TID) if tid not in taken)
        self._pids, self._tids = [0], [0]  # by track number
        self._counter_names: dict[int, str] = {}
        self._name_uses: dict[tuple[int, str], int] = {}
        self._object = functools.lru_cache(1 << 16)(layout.strings.object)

    def events(self, item: Track | Slices | Samples) -> list[Any]:
        if isinstance(item, Track):
            return self._track(item)
        return self._slices(item) if isinstance(item, Slices) else self._samples(item)

    def _microseconds(self, time_ns: I64) -> list[float]:
        rebased: F64 = (time_ns - self._origin_ns) / 1000
        return rebased.tolist()

    def _track(self, track: Track) -> list[Any]:
        pid = track.process.pid if track.process else self._home_pid
        real = track.tid is not None and not track.lane
        tid = track.tid if real and track.tid is not None else next(self._lane_tids)
        self._pids.append(pid)
        self._tids.append(tid)
        name, group = track.name, track.parent
        while group and group.short_name:
            name, group = f"{group.short_name} / {name}", group.parent
        if track.short_name:
            return []
        if track.unit is not None:  # counters of one name would be merged
            uses = self._name_uses[pid, name] = self._name_uses.get((pid, name), 0) + 1
            self._counter_names[track.number] = name if uses == 1 else f"{name} #{uses}"
            return []
        if track.is_process:
            return [{"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}]
        if track.lane:
            name += f" (lane {track.lane + 1})"
        head = {"ph": "M", "pid": pid, "tid": tid}
        return [{**head, "name": "thread_name", "args": {"name": name}}]

    def _samples(self, samples: Samples) -> list[Any]:
        track = samples.track
        key = f"({track.unit})" if track.unit else "value"
        return _objects(
            len(samples.value),
            ph="C",
            name=self._counter_names[track.number],
            pid=self._pids[track.number],
            ts=self._microseconds(samples.time_ns),
            args=[{key: value} for value in samples.value.tolist()],
        )

    def _slices(self, slices: Slices) -> list[Any]:
        count, arrows = len(slices.start_ns), slices.arrows
        columns = {
            "ph": "X",
            "cat": _column(slices.category, CATEGORIES),
            "name": _column(slices.name, self._strings.texts),
            **self._place(slices, slice(None)),
        }
        if slices.end_ns is not None:
            columns["dur"] = ((slices.end_ns - slices.start_ns) / 1000).tolist()
        elif arrows:
            columns["dur"] = 0  # an arrow cannot end at an "i" event
        else:
            columns |= {"ph": "i", "s": "t"}
        if slices.args:
            columns["args"] = self._args(slices.args, count)
        if arrows and arrows.chain.max() != ABSENT:
            columns["bind_id"] = _column(arrows.chain)
            columns |= {"flow_in": _flags(arrows.arrives), "flow_out": _flags(arrows.leaves)}
        events = _objects(count, **columns)
        return (
            events + self._other_arrows(slices, arrows)
            if arrows and len(arrows.other_ids)
            else events
        )

    def _place(self, slices: Slices, rows: slice | I64) -> dict[str, Column]:
        tracks = slices.track[rows]
        return {
            "pid": _column(tracks[:1], self._pids),  # a chunk holds the lanes of one row
            "tid": _column(tracks, self._tids),
            "ts": self._microseconds(slices.start_ns[rows]),
        }

    def _other_arrows(self, slices: Slices, arrows: Arrows) -> list[Any]:
        return _objects(
            len(arrows.other_ids),
            ph=_column(arrows.other_leaves.astype(np.int8), ["f", "s"]),
            bp="e",
            cat=CATEGORIES[ARROW],
            name="submission",
            id=arrows.other_ids.tolist(),
            **self._place(slices, arrows.other_rows),
        )

    def _args(self, args: Iterable[Arg], count: int) -> Column:
        columns: dict[str, Column] = {}
        spread = None
        for name, kind, values in args:
            if kind is Kind.SPREAD:
                spread = values
            elif kind is Kind.OBJECT:
                columns[name] = self._decoded(values)
            elif kind is Kind.TIME:
                columns[name] = _column(
                    np.where(values == ABSENT, ABSENT, values - self._origin_ns)
                )
            else:
                choices = {Kind.TEXT: self._strings.texts, Kind.FLAG: [False, True]}.get(kind)
                columns[name] = _column(values, choices)
        if spread is None:
            return _objects(count, **columns)
        if not columns:
            return self._decoded(spread)
        objects = _objects(count, **columns)
        rows = np.flatnonzero(spread != ABSENT)
        for row, number in zip(rows.tolist(), spread[rows].tolist(), strict=True):
            objects[row] = msgspec.to_builtins(objects[row]) | self._object(number)
        return objects

    def _decoded(self, numbers: NDArray[Any]) -> Column:
        distinct, picks = np.unique(numbers, return_inverse=True)
        return _column(
            picks, [UNSET if n == ABSENT else self._object(n) for n in distinct.tolist()]
        )
