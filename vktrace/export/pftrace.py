"""Writes Perfetto's protobuf format: the Timeline, then TrackEvents in compressed packets."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from vktrace.export import stored, timeline_pb2, wire
from vktrace.export.layout import Layout
from vktrace.export.scene import (
    CATEGORIES,
    Arg,
    Kind,
    Object,
    Samples,
    Slices,
    Strings,
    Track,
)
from vktrace.export.sink import Sink
from vktrace.timeline.table import ABSENT, I64, U8
from vktrace.timeline.tracks import groups

_SEQUENCE = 1
_BATCH_BYTES = 480_000  # a compressed packet must stay under 512 KB
_STRINGS_A_PACKET = 64
_VALUE_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}
_ARG_FIELDS = {
    Kind.NUMBER: "int_value",
    Kind.TIME: "int_value",
    Kind.FLAG: "bool_value",
    Kind.TEXT: "string_value_iid",
}

Packets = bytes | U8  # whole ones, as a Trace holds them


def write(layout: Layout, sink: Sink) -> None:
    for record in stored.encode(layout.timeline):
        sink.write(timeline_pb2.Trace(packet=[{"record": record}]).SerializeToString())
    sink.write(_preamble(layout.first_ns))
    encoder = _Encoder(layout.strings)
    pending: list[Packets] = []
    size = 0
    for item in layout:
        if isinstance(item, Track):
            batches = iter([_packet(track_descriptor=_descriptor(item))])
        else:
            batches = encoder.slices(item) if isinstance(item, Slices) else _samples(item)
        for batch in batches:
            pending.append(batch)
            size += len(batch)
        if size > _BATCH_BYTES:
            sink.write_later(_compress, pending)
            pending, size = [], 0
    sink.write_later(_compress, pending)


def _compress(batches: list[Packets]) -> bytes:
    trace = pf.Trace()
    sizes = np.array([len(batch) for batch in batches])
    for run in _runs(sizes):
        raw = batches[run.start] if run.stop == run.start + 1 else b"".join(batches[run])
        trace.packet.add(compressed_packets=isal_zlib.compress(raw, 1))
    return trace.SerializeToString()


def _runs(sizes: I64) -> Iterator[slice]:
    """Cut a sequence into runs that fit a batch, or that have one member."""
    ends, first = sizes.cumsum(), 0
    while first < len(sizes):
        room = ends[first] - sizes[first] + _BATCH_BYTES
        stop = max(first + 1, int(np.searchsorted(ends, room, "right")))
        yield slice(first, stop)
        first = stop


def _packet(**fields: Any) -> bytes:
    packet = pf.TracePacket(trusted_packet_sequence_id=_SEQUENCE, **fields)
    return pf.Trace(packet=[packet]).SerializeToString()


def _preamble(first_ns: int) -> bytes:
    clock = pf.BUILTIN_CLOCK_MONOTONIC
    snapshot = {
        "primary_trace_clock": clock,
        "clocks": [{"clock_id": clock, "timestamp": first_ns}],
    }
    categories = [{"iid": iid, "name": name} for iid, name in enumerate(CATEGORIES, 1)]
    return _packet(clock_snapshot=snapshot) + _packet(
        sequence_flags=pf.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED,
        trace_packet_defaults={"timestamp_clock_id": clock},
        interned_data={"event_categories": categories},
    )


def _descriptor(track: Track) -> pf.TrackDescriptor:
    descriptor = pf.TrackDescriptor(uuid=track.number)
    if track.process and track.is_process:
        descriptor.process.pid = track.process.pid
        descriptor.process.process_name = track.name
    elif track.process and track.tid is not None and not track.lane:
        descriptor.thread.pid = track.process.pid
        descriptor.thread.tid = track.tid
        descriptor.thread.thread_name = track.name
    else:
        descriptor.name = track.name
        descriptor.sibling_order_rank = track.rank
        if track.parent:
            descriptor.parent_uuid = track.parent.number
        if track.short_name:
            descriptor.child_ordering = descriptor.EXPLICIT
            descriptor.sibling_merge_behavior = descriptor.SIBLING_MERGE_BEHAVIOR_NONE
        elif track.unit is None:
            descriptor.sibling_merge_behavior = (
                descriptor.SIBLING_MERGE_BEHAVIOR_BY_SIBLING_MERGE_KEY
            )
            descriptor.sibling_merge_key = track.name
        elif track.unit == "bytes":
            descriptor.counter.unit = descriptor.counter.UNIT_SIZE_BYTES
        else:
            descriptor.counter.unit_name = track.unit
    return descriptor


def _event(time_ns: I64, event: wire.Rows, tail_bytes: int | I64 = 0) -> wire.Rows:
    packet = wire.join(
        wire.message(pf.TracePacket, trusted_packet_sequence_id=_SEQUENCE, timestamp=time_ns),
        wire.nested(pf.TracePacket, "track_event", event, tail_bytes),
    )
    return wire.nested(pf.Trace, "packet", packet, tail_bytes)


def _samples(samples: Samples) -> Iterator[Packets]:
    event = wire.message(
        pf.TrackEvent,
        type=pf.TrackEvent.TYPE_COUNTER,
        track_uuid=samples.track.number,
        double_counter_value=samples.value,
    )
    return _batches(_event(samples.time_ns, event).matrix(len(samples.value)))


def _batches(matrix: U8) -> Iterator[Packets]:
    step = _BATCH_BYTES // matrix.shape[1]
    return (matrix[first : first + step].reshape(-1) for first in range(0, len(matrix), step))


def _row_bytes(matrix: U8) -> NDArray[np.object_]:
    return matrix.view(f"V{matrix.shape[1]}").reshape(-1).astype(object)


class _Encoder:
    """Turns slices into packets, and interns each string before its first use."""

    def __init__(self, strings: Strings) -> None:
        self._strings = strings
        self._arg_names: dict[str, int] = {}
        self._unsent_names: list[dict[str, Any]] = []
        self._sent = {"event_names": bytearray(), "debug_annotation_string_values": bytearray()}
        self._object_bytes = functools.lru_cache(1 << 16)(self._encode_object)

    def slices(self, slices: Slices) -> Iterator[Packets]:
        count = len(slices.start_ns)
        yield from self._intern("event_names", slices.name)
        for arg in slices.args:
            if arg.kind is Kind.TEXT:
                yield from self._intern("debug_annotation_string_values", arg.values)
        fixed = [arg for arg in slices.args if arg.kind in _ARG_FIELDS]
        chain = slices.arrows.chain if slices.arrows else np.full(count, ABSENT)
        tails, tail_bytes = self._tails(slices)
        # Slices that have the same fields share a matrix.
        shape = np.zeros(count, np.int32)
        optional = [
            v for v in (chain, *(arg.values for arg in fixed)) if v.min() == ABSENT != v.max()
        ]
        for bit, values in enumerate(optional):
            shape |= (values != ABSENT).astype(np.int32) << bit
        parts: list[tuple[I64, U8, U8]] = []
        for _, rows in groups(shape):
            some: Any = rows if optional else slice(None)
            begin = self._begin(
                slices, some, fixed, chain[some], 0 if tails is None else tail_bytes[some]
            )
            end = self._end(slices, some)
            if tails is None:
                parts.append((rows, wire.join(begin, end).matrix(len(rows)), _NOTHING))
            else:
                parts.append(
                    (
                        rows,
                        begin.matrix(len(rows)),
                        end.matrix(len(rows)) if end.shared else _NOTHING,
                    )
                )
        if self._unsent_names:
            yield _packet(interned_data={"debug_annotation_names": self._unsent_names})
            self._unsent_names = []
        if len(parts) == 1 and tails is None:
            yield from _batches(parts[0][1])
            return
        pieces = np.full((count, 1 if tails is None else 3), b"", object)
        sizes = tail_bytes.copy()
        for rows, heads, ends in parts:
            pieces[rows, 0] = _row_bytes(heads)
            sizes[rows] += heads.shape[1] + ends.shape[1]
            if ends.size:
                pieces[rows, 2] = _row_bytes(ends)
        if tails is not None:
            pieces[:, 1] = tails
        for run in _runs(sizes):
            yield b"".join(pieces[run].reshape(-1).tolist())

    def _begin(
        self, slices: Slices, rows: Any, args: list[Arg], chain: I64, tail_bytes: int | I64
    ) -> wire.Rows:
        kind = (
            pf.TrackEvent.TYPE_INSTANT if slices.end_ns is None else pf.TrackEvent.TYPE_SLICE_BEGIN
        )
        fields = [
            wire.message(
                pf.TrackEvent,
                type=kind,
                track_uuid=slices.track[rows],
                category_iids=slices.category[rows] + 1,
                name_iid=slices.name[rows] + 1,
            )
        ]
        if chain[0] != ABSENT:
            fields.append(wire.message(pf.TrackEvent, flow_ids=chain))
        for arg in args:
            values = arg.values[rows]
            if values[0] != ABSENT:
                value = {_ARG_FIELDS[arg.kind]: values + 1 if arg.kind is Kind.TEXT else values}
                annotation = wire.message(
                    pf.DebugAnnotation, name_iid=self._name_iid(arg.name), **value
                )
                fields.append(wire.message(pf.TrackEvent, debug_annotations=annotation))
        return _event(slices.start_ns[rows], wire.join(*fields), tail_bytes)

    def _end(self, slices: Slices, rows: Any) -> wire.Rows:
        if slices.end_ns is None:
            return wire.Rows()
        kind = pf.TrackEvent.TYPE_SLICE_END
        return _event(
            slices.end_ns[rows],
            wire.message(pf.TrackEvent, type=kind, track_uuid=slices.track[rows]),
        )

    def _tails(self, slices: Slices) -> tuple[NDArray[np.object_] | None, I64]:
        """The fields of each event that have no fixed size, and their lengths."""
        count = len(slices.start_ns)
        found: list[tuple[Any, list[bytes], Any]] = []
        for arg in slices.args:
            if arg.kind not in _ARG_FIELDS:
                numbers, picks = np.unique(arg.values, return_inverse=True)
                name = arg.name if arg.kind is Kind.OBJECT else None
                found.append(
                    (slice(None), [self._object_bytes(n, name) for n in numbers.tolist()], picks)
                )
        if slices.arrows and len(ids := slices.arrows.other_ids):
            matrix = wire.message(pf.TrackEvent, flow_ids=ids).matrix(len(ids))
            rows, firsts = np.unique(slices.arrows.other_rows, return_index=True)
            raw, cuts = matrix.tobytes(), (np.append(firsts, len(ids)) * matrix.shape[1]).tolist()
            found.append((rows, [raw[a:b] for a, b in itertools.pairwise(cuts)], slice(None)))
        tails, sizes = np.full(count, b"", object) if found else None, np.zeros(count, np.int64)
        for rows, encoded, picks in found:
            assert tails is not None
            tails[rows] += np.array(encoded, object)[picks]
            sizes[rows] += np.fromiter(map(len, encoded), np.int64)[picks]
        return tails, sizes

    def _encode_object(self, number: int, name: str | None) -> bytes:
        if number == ABSENT:
            return b""
        event = pf.TrackEvent()
        members: Object = self._strings.object(number)
        entries = event.debug_annotations
        if name:
            entries = entries.add(name_iid=self._name_iid(name)).dict_entries
        for key, value in members.items():
            entry = entries.add()
            entry.name_iid = self._name_iid(key)
            setattr(entry, _VALUE_FIELDS[type(value)], value)
        return event.SerializeToString()

    def _name_iid(self, name: str) -> int:
        if name not in self._arg_names:
            self._arg_names[name] = len(self._arg_names) + 1
            self._unsent_names.append({"iid": self._arg_names[name], "name": name})
        return self._arg_names[name]

    def _intern(self, table: str, numbers: NDArray[Any]) -> Iterator[bytes]:
        texts, sent = self._strings.texts, self._sent[table]
        sent += bytes(len(texts) - len(sent))
        new = numbers[np.frombuffer(sent, np.uint8).take(numbers) == 0]
        unsent = sorted(set(new.tolist()) - {ABSENT})
        for first in range(0, len(unsent), _STRINGS_A_PACKET):
            interned = pf.InternedData()
            add = getattr(interned, table).add
            for number in unsent[first : first + _STRINGS_A_PACKET]:
                sent[number] = True
                if table == "event_names":
                    add(iid=number + 1, name=texts[number])
                else:
                    add(iid=number + 1, str=texts[number].encode())
            yield _packet(interned_data=interned)


_NOTHING = np.zeros((0, 0), np.uint8)
