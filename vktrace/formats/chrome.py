"""Writes Chrome's JSON format, which has no groups: each lane becomes a thread of its own.

The GPU's rows become a process of their own, since nothing else comes before a main thread.
"""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from vktrace.columns import ABSENT, I64
from vktrace.formats.layout.arrange import Layout
from vktrace.formats.layout.scene import (
    ARROW,
    CATEGORIES,
    Arg,
    Arrows,
    Kind,
    Samples,
    Slices,
    Track,
)
from vktrace.formats.sink import Sink
from vktrace.formats.stored import codec

_JSON = msgspec.json.Encoder()

Column = Any  # a list with a value for each event, or else the one value of all


def write(layout: Layout, sink: Sink) -> None:
    encode = msgspec.json.encode
    sink.write(b"{%b:[" % encode(codec.JSON_KEY))
    for index, record in enumerate(codec.encode(layout.timeline)):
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
            sink.write_later(_respell_backslashes, chunk)
    sink.write(b"]}\n")


def _respell_backslashes(text: bytearray) -> bytearray:
    """Perfetto misses the end of a string whose last character is a backslash in its short form."""
    return text.replace(rb"\\", rb"\u005c") if b"\\" in text else text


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


def _naming(kind: str, name: str, **ids: int) -> list[Any]:
    """Perfetto counts an empty name as an import error, and warns of lost data."""
    return [{"ph": "M", "name": kind, **ids, "args": {"name": name}}] if name else []


def _front_process(title: str, pid: int) -> list[Any]:
    """Older Perfetto ignores the index, but puts first a process with the name of Chrome's."""
    facts: dict[str, dict[str, Any]] = {
        "process_name": {"name": "Gpu"},
        "process_labels": {"labels": title},
        "process_sort_index": {"sort_index": -1},
    }
    return [{"ph": "M", "name": kind, "pid": pid, "args": args} for kind, args in facts.items()]


class _Encoder:
    def __init__(self, layout: Layout) -> None:
        self._strings = layout.strings
        self._origin_ns = layout.first_ns
        timeline = layout.timeline
        devices = Counter(timeline.processes[device.process].pid for device in timeline.devices)
        self._several_devices = {pid for pid, count in devices.items() if count > 1}
        taken = {thread.tid for thread in timeline.threads} | {p.pid for p in timeline.processes}
        self._spare_ids = (tid for tid in itertools.count(1) if tid not in taken)
        self._pids, self._tids = [0], [0]  # by track number
        self._counter_names: dict[int, str] = {}
        self._name_uses: Counter[tuple[int, str]] = Counter()
        self._object = functools.lru_cache(1 << 16)(layout.strings.object)

    def events(self, item: Track | Slices | Samples) -> list[Any]:
        if isinstance(item, Track):
            return self._track(item)
        return self._slices(item) if isinstance(item, Slices) else self._samples(item)

    def _microseconds(self, time_ns: I64) -> list[float]:
        rebased: list[float] = ((time_ns - self._origin_ns) / 1000).tolist()
        return rebased

    def _track(self, track: Track) -> list[Any]:
        is_front = track.is_group and track.parent is None
        if is_front or track.pid is None:
            pid = next(self._spare_ids)
        elif track.parent and track.unit is None:
            pid = self._pids[track.parent.number]
        else:  # counters are tall and cannot be folded away here, so they follow the threads
            pid = track.pid
        tid = next(self._spare_ids) if track.tid is None or track.lane else track.tid
        self._pids.append(pid)
        self._tids.append(tid)
        if is_front:
            return _front_process(track.name, pid)
        if track.is_group:
            return []
        if track.pid is not None and track.parent is None:
            return _naming("process_name", track.name, pid=pid)
        name = track.name
        if track.lane:
            name = f"{name or f'Thread {track.tid}'} #{track.lane + 1}"
        group = track.parent
        while group and group.is_group and group.parent:
            name += f" [{group.name}]"
            group = group.parent if track.pid in self._several_devices else None
        if track.unit is None:
            return _naming("thread_name", name, pid=pid, tid=tid)
        self._name_uses[pid, name] += 1  # counters of one name would be merged
        uses = self._name_uses[pid, name]
        self._counter_names[track.number] = name if uses == 1 else f"{name} #{uses}"
        return []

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
        if arrows and len(arrows.other_ids):
            events += self._other_arrows(slices, arrows)
        return events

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

    def _args(self, args: Sequence[Arg], count: int) -> Column:
        """Slices mostly repeat their arguments, and then each set of them is encoded once."""
        picks = _number_distinct_rows([arg.values for arg in args])
        if picks is None or (distinct := int(picks.max()) + 1) > count // 2:
            return self._arg_objects(args, count)
        examples = np.empty(distinct, np.intp)
        examples[picks] = np.arange(count)
        objects = self._arg_objects([a._replace(values=a.values[examples]) for a in args], distinct)
        encoded = map(msgspec.Raw, map(_JSON.encode, objects))
        return np.fromiter(encoded, object, distinct)[picks].tolist()

    def _arg_objects(self, args: Sequence[Arg], count: int) -> list[Any]:
        columns: dict[str, Column] = {}
        spread = None
        for name, kind, values in args:
            if kind is Kind.SPREAD:
                spread = [{} if n == ABSENT else self._object(n) for n in values.tolist()]
            elif kind is Kind.OBJECT:
                columns[name] = [UNSET if n == ABSENT else self._object(n) for n in values.tolist()]
            elif kind is Kind.TIME:
                columns[name] = _column(np.where(values < 0, ABSENT, values - self._origin_ns))
            elif kind is Kind.FLAG:
                columns[name] = _flags(values != ABSENT)
            else:
                columns[name] = _column(values, self._strings.texts if kind is Kind.TEXT else None)
        if spread is None:
            return _objects(count, **columns)
        if not columns:
            return spread
        own = msgspec.to_builtins(_objects(count, **columns))
        return list(map(operator.or_, own, spread))


def _number_distinct_rows(columns: Sequence[NDArray[Any]]) -> NDArray[np.intp] | None:
    """Equal rows get equal numbers, from 0. None if the columns' ranges do not fit one key."""
    key, room = np.zeros(len(columns[0]), np.int64), 1
    for values in columns:
        low = int(values.min())
        if (value_count := int(values.max()) - low + 1) > 1:
            room *= value_count
            if room >> 62:
                return None
            key = key * value_count + (values - low)
    return np.unique(key, return_inverse=True)[1]
