"""Turns chunks of slices and samples into Perfetto's TrackEvent packets."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from vktrace.columns import ABSENT, I64, U8, groups
from vktrace.formats.layout.scene import Arg, Kind, Samples, Slices, Strings
from vktrace.formats.perfetto import wire

BUNDLE_BYTES = 480_000  # a compressed packet must stay under 512 KB

Packets = bytes | memoryview  # whole ones, as a Trace holds them
_Some = slice | I64  # rows of a chunk

_SEQUENCE = 1
_STRINGS_IN_A_PACKET = 64
_VALUE_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}
_FIXED_SIZE_FIELDS = {
    Kind.NUMBER: "int_value",
    Kind.TIME: "int_value",
    Kind.FLAG: "bool_value",
    Kind.TEXT: "string_value_iid",
}
_EVENT_NAMES, _ARG_TEXTS = "event_names", "debug_annotation_string_values"


class _Tail(NamedTuple):
    """Fields of no fixed size, for some events. Each picks one of the encoded choices."""

    rows: _Some
    choices: list[bytes]
    picks: _Some


def one(**fields: Any) -> bytes:
    trace = pf.Trace()
    trace.packet.add(trusted_packet_sequence_id=_SEQUENCE, **fields)
    return trace.SerializeToString()


def samples(chunk: Samples) -> list[Packets]:
    event = wire.message(
        pf.TrackEvent,
        type=pf.TrackEvent.TYPE_COUNTER,
        track_uuid=chunk.track.number,
        double_counter_value=chunk.value,
    )
    return _bundles(_event(chunk.time_ns, event).matrix(len(chunk.value)))


def runs(sizes: I64) -> Iterator[slice]:
    """Cut a sequence into runs that fit a bundle, or that have one member."""
    ends, first = sizes.cumsum(), 0
    while first < len(sizes):
        room = ends[first] - sizes[first] + BUNDLE_BYTES
        stop = max(first + 1, int(np.searchsorted(ends, room, "right")))
        yield slice(first, stop)
        first = stop


class SliceEncoder:
    """Interns each string before its first use."""

    def __init__(self, strings: Strings) -> None:
        self._strings = strings
        self._arg_names: dict[str, int] = {}
        self._arg_names_unsent: list[dict[str, Any]] = []
        self._sent = {_EVENT_NAMES: bytearray(), _ARG_TEXTS: bytearray()}
        self._object = functools.lru_cache(1 << 16)(self._encode_object)

    def encode(self, slices: Slices) -> list[Packets]:
        events = self._events(slices)
        interned = list(self._intern(_EVENT_NAMES, slices.name))
        for arg in slices.args:
            if arg.kind is Kind.TEXT:
                interned += self._intern(_ARG_TEXTS, arg.values)
        if self._arg_names_unsent:
            interned.append(one(interned_data={"debug_annotation_names": self._arg_names_unsent}))
            self._arg_names_unsent = []
        return [*interned, *events]

    def _events(self, slices: Slices) -> list[Packets]:
        """Slices with the same fields share a matrix, and their rows are then put back in order."""
        count = len(slices.start_ns)
        args = [arg for arg in slices.args if arg.kind in _FIXED_SIZE_FIELDS]
        chain = slices.arrows.chain if slices.arrows else np.full(count, ABSENT)
        optional = [v for v in (chain, *(a.values for a in args)) if v.min() == ABSENT != v.max()]
        tails = list(self._tails(slices))
        if not optional and not tails:
            begin = self._begin(slices, slice(None), args, chain, 0)
            return _bundles(wire.join(begin, _end(slices, slice(None))).matrix(count))
        shape = np.zeros(count, np.int64)
        for bit, values in enumerate(optional):
            shape |= (values != ABSENT).astype(np.int64) << bit
        pieces = np.full((count, len(tails) + 2 if tails else 1), b"", object)
        sizes = np.zeros(count, np.int64)
        for column, (some, choices, picks) in enumerate(tails, 1):
            pieces[some, column] = np.array(choices, object)[picks]
            sizes[some] += np.fromiter(map(len, choices), np.int64)[picks]
        for _, rows in groups(shape):
            begin, end = self._begin(slices, rows, args, chain, sizes[rows]), _end(slices, rows)
            sizes[rows] += len(begin.shared) + len(end.shared)
            pieces[rows, 0] = (begin if tails else wire.join(begin, end)).each(len(rows))
            if tails and end.shared:
                pieces[rows, -1] = end.each(len(rows))
        return [b"".join(pieces[run].reshape(-1).tolist()) for run in runs(sizes)]

    def _begin(
        self, slices: Slices, rows: _Some, args: list[Arg], chain: I64, tail_bytes: int | I64
    ) -> wire.Rows:
        event = pf.TrackEvent
        head = wire.message(
            event,
            type=event.TYPE_INSTANT if slices.end_ns is None else event.TYPE_SLICE_BEGIN,
            track_uuid=slices.track[rows],
            category_iids=slices.category[rows] + 1,
            name_iid=slices.name[rows] + 1,
        )
        fields = [head]
        if (chain := chain[rows])[0] != ABSENT:
            fields.append(wire.message(event, flow_ids=chain))
        for name, kind, column in args:
            if (values := column[rows])[0] != ABSENT:
                value = {_FIXED_SIZE_FIELDS[kind]: values + 1 if kind is Kind.TEXT else values}
                annotation = wire.message(pf.DebugAnnotation, name_iid=self._iid(name), **value)
                fields.append(wire.message(event, debug_annotations=annotation))
        return _event(slices.start_ns[rows], wire.join(*fields), tail_bytes)

    def _tails(self, slices: Slices) -> Iterator[_Tail]:
        for name, kind, values in slices.args:
            if kind not in _FIXED_SIZE_FIELDS:
                numbers, picks = np.unique(values, return_inverse=True)
                under = name if kind is Kind.OBJECT else None
                yield _Tail(slice(None), [self._object(n, under) for n in numbers.tolist()], picks)
        if slices.arrows and len(ids := slices.arrows.other_ids):
            matrix = wire.message(pf.TrackEvent, flow_ids=ids).matrix(len(ids))
            rows, firsts = np.unique(slices.arrows.other_rows, return_index=True)
            raw, cuts = matrix.tobytes(), (np.append(firsts, len(ids)) * matrix.shape[1]).tolist()
            yield _Tail(rows, [raw[a:b] for a, b in itertools.pairwise(cuts)], slice(None))

    def _encode_object(self, number: int, under: str | None) -> bytes:
        if number == ABSENT:
            return b""
        event = pf.TrackEvent()
        entries = event.debug_annotations
        if under:
            entries = entries.add(name_iid=self._iid(under)).dict_entries
        for key, value in self._strings.object(number).items():
            entry = entries.add()
            entry.name_iid = self._iid(key)
            setattr(entry, _VALUE_FIELDS[type(value)], value)
        return event.SerializeToString()

    def _iid(self, arg_name: str) -> int:
        if arg_name not in self._arg_names:
            self._arg_names[arg_name] = len(self._arg_names) + 1
            self._arg_names_unsent.append({"iid": self._arg_names[arg_name], "name": arg_name})
        return self._arg_names[arg_name]

    def _intern(self, table: str, numbers: NDArray[Any]) -> Iterator[bytes]:
        texts, sent = self._strings.texts, self._sent[table]
        sent += bytes(len(texts) - len(sent))
        new = numbers[np.frombuffer(sent, np.uint8).take(numbers) == 0]
        unsent = sorted(set(new[new != ABSENT].tolist()))
        for first in range(0, len(unsent), _STRINGS_IN_A_PACKET):
            interned = pf.InternedData()
            add = getattr(interned, table).add
            for number in unsent[first : first + _STRINGS_IN_A_PACKET]:
                sent[number] = True
                entry = add()
                entry.iid = number + 1
                if table == _EVENT_NAMES:
                    entry.name = texts[number]
                else:
                    entry.str = texts[number].encode()
            yield one(interned_data=interned)


def _end(slices: Slices, rows: _Some) -> wire.Rows:
    if slices.end_ns is None:
        return wire.Rows()
    kind = pf.TrackEvent.TYPE_SLICE_END
    event = wire.message(pf.TrackEvent, type=kind, track_uuid=slices.track[rows])
    return _event(slices.end_ns[rows], event)


def _event(time_ns: I64, event: wire.Rows, tail_bytes: int | I64 = 0) -> wire.Rows:
    packet = wire.join(
        wire.message(pf.TracePacket, trusted_packet_sequence_id=_SEQUENCE, timestamp=time_ns),
        wire.nested(pf.TracePacket, "track_event", event, tail_bytes),
    )
    return wire.nested(pf.Trace, "packet", packet, tail_bytes)


def _bundles(matrix: U8) -> list[Packets]:
    step = BUNDLE_BYTES // matrix.shape[1]
    return [matrix[first : first + step].reshape(-1).data for first in range(0, len(matrix), step)]
