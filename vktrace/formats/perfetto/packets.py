"""Turns chunks of slices and samples into Perfetto's TrackEvent packets."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from vktrace.columns import ABSENT, I64, U8, groups, number_distinct, starts_of
from vktrace.formats.layout.scene import Arg, Kind, Samples, Slices, Strings
from vktrace.formats.perfetto import wire

BUNDLE_BYTES = 480_000  # a compressed packet must stay under 512 KB

Packets = bytes | memoryview  # whole ones, as a Trace holds them
Encoding = Callable[[], list[Packets]]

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
    """A field of no fixed size. Each slice picks one of the encoded choices, which may be empty."""

    choices: list[bytes]
    picks: I64

    def pieces(self) -> Iterator[wire.Piece]:
        sizes = np.fromiter(map(len, self.choices), np.int64)
        choices, place = np.array(self.choices, object), np.empty(len(sizes), np.int64)
        tables = {}
        for size, alike in groups(sizes, sizes > 0):
            tables[size] = np.frombuffer(b"".join(choices[alike]), np.uint8).reshape(-1, size)
            place[alike] = np.arange(len(alike))
        picked = sizes[self.picks]
        for size, rows in groups(picked, picked > 0):
            yield wire.Piece(rows, tables[size].take(place[self.picks[rows]], axis=0))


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

    def prepare(self, slices: Slices) -> Encoding:
        """Does all that depends on earlier slices, and leaves the rest to any thread."""
        args = [arg for arg in slices.args if arg.kind in _FIXED_SIZE_FIELDS]
        numbered = {self._iid(arg.name): arg for arg in args}
        tails = [self._tail(arg) for arg in slices.args if arg.kind not in _FIXED_SIZE_FIELDS]
        interned = list(self._intern(_EVENT_NAMES, slices.name))
        for arg in args:
            if arg.kind is Kind.TEXT:
                interned += self._intern(_ARG_TEXTS, arg.values)
        if self._arg_names_unsent:
            interned.append(one(interned_data={"debug_annotation_names": self._arg_names_unsent}))
            self._arg_names_unsent = []
        return lambda: [*interned, *_events(slices, numbered, tails)]

    def _tail(self, arg: Arg) -> _Tail:
        picks, firsts = number_distinct(arg.values)
        under = arg.name if arg.kind is Kind.OBJECT else None
        return _Tail([self._object(n, under) for n in arg.values[firsts].tolist()], picks)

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
        unsent = np.unique(new[new != ABSENT]).tolist()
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


def _events(slices: Slices, args: dict[int, Arg], tails: list[_Tail]) -> list[Packets]:
    """Slices with the same fields share a matrix, and their rows are then put back in order."""
    count, arrows = len(slices.start_ns), slices.arrows
    chain = arrows.chain if arrows else np.full(count, ABSENT)
    optional = [v for v in (chain, *(a.values for a in args.values())) if _is_optional(v)]
    middles = [piece for tail in tails for piece in tail.pieces()]
    if arrows and len(ids := arrows.other_ids):
        flows = wire.message(pf.TrackEvent, flow_ids=ids).matrix(len(ids))
        middles.append(wire.Piece(arrows.other_rows, flows))
    if not optional and not middles:
        begin = _begin(slices, slice(None), args, chain, 0)
        return _bundles(wire.join(begin, _end(slices)).matrix(count))

    tail_bytes = np.zeros(count, np.int64)
    for rows, matrix in middles:
        np.add.at(tail_bytes, rows, matrix.shape[1])
    shape = np.zeros(count, np.int64)
    for bit, values in enumerate(optional):
        shape |= (values != ABSENT).astype(np.int64) << bit
    pieces = [
        wire.Piece(rows, _begin(slices, rows, args, chain, tail_bytes[rows]).matrix(len(rows)))
        for _, rows in groups(shape)
    ]
    pieces += middles
    if slices.end_ns is not None:
        pieces.append(wire.Piece(np.arange(count), _end(slices).matrix(count)))
    joined, sizes = wire.interleave(pieces, count)
    starts = starts_of(sizes)
    return [joined[starts[run.start] : starts[run.stop]].data for run in runs(sizes)]


def _is_optional(values: NDArray[Any]) -> bool:
    return bool(values.min() == ABSENT != values.max())


def _begin(
    slices: Slices, rows: slice | I64, args: dict[int, Arg], chain: I64, tail_bytes: int | I64
) -> wire.Rows:
    """`args` go by the interned number of their name."""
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
    for name_iid, (_, kind, column) in args.items():
        if (values := column[rows])[0] != ABSENT:
            value = {_FIXED_SIZE_FIELDS[kind]: values + 1 if kind is Kind.TEXT else values}
            annotation = wire.message(pf.DebugAnnotation, name_iid=name_iid, **value)
            fields.append(wire.message(event, debug_annotations=annotation))
    return _event(slices.start_ns[rows], wire.join(*fields), tail_bytes)


def _end(slices: Slices) -> wire.Rows:
    if slices.end_ns is None:
        return wire.Rows()
    kind = pf.TrackEvent.TYPE_SLICE_END
    event = wire.message(pf.TrackEvent, type=kind, track_uuid=slices.track)
    return _event(slices.end_ns, event)


def _event(time_ns: I64, event: wire.Rows, tail_bytes: int | I64 = 0) -> wire.Rows:
    packet = wire.join(
        wire.message(pf.TracePacket, trusted_packet_sequence_id=_SEQUENCE, timestamp=time_ns),
        wire.nested(pf.TracePacket, "track_event", event, tail_bytes),
    )
    return wire.nested(pf.Trace, "packet", packet, tail_bytes)


def _bundles(matrix: U8) -> list[Packets]:
    step = BUNDLE_BYTES // matrix.shape[1]
    return [matrix[first : first + step].reshape(-1).data for first in range(0, len(matrix), step)]
