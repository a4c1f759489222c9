"""Writes Perfetto's protobuf format: the Timeline, then TrackEvents in compressed packets."""

from collections.abc import Callable
from functools import partial

import numpy as np
from isal import isal_zlib
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from vktrace.formats.layout.arrange import Layout
from vktrace.formats.layout.scene import CATEGORIES, Slices, Track
from vktrace.formats.perfetto import packets
from vktrace.formats.perfetto.packets import Encoding, Packets
from vktrace.formats.sink import Sink
from vktrace.formats.stored import codec, timeline_pb2

_ROWS_IN_A_JOB = 4096  # fewer than this wait for more, since tiny packets compress badly


def write(layout: Layout, sink: Sink) -> None:
    for make_record in codec.record_makers(layout.timeline):
        sink.write_later(_record_packet, make_record)
    sink.write(_preamble(layout.first_ns, layout.timeline.boot_offset_ns))
    encoder = packets.SliceEncoder(layout.strings)
    pending: list[Encoding] = []
    rows = 0
    for item in layout:
        if isinstance(item, Track):
            pending.append(partial(_track_packets, item))
            rows += 1
        elif isinstance(item, Slices):
            pending.append(encoder.prepare(item))
            rows += len(item.start_ns)
        else:
            pending.append(partial(packets.samples, item))
            rows += len(item.time_ns)
        if rows > _ROWS_IN_A_JOB:
            sink.write_later(_compressed, pending)
            pending, rows = [], 0
    sink.write_later(_compressed, pending)


def _record_packet(make_record: Callable[[], timeline_pb2.Record]) -> bytes:
    packet = timeline_pb2.Packet(record=make_record())
    return timeline_pb2.Trace(packet=[packet]).SerializeToString()


def _track_packets(track: Track) -> list[Packets]:
    return [packets.one(track_descriptor=_descriptor(track))]


def _compressed(encodings: list[Encoding]) -> bytes:
    bundles = [bundle for encode in encodings for bundle in encode()]
    trace = pf.Trace()
    for run in packets.runs(np.array([len(bundle) for bundle in bundles])):
        raw = bundles[run.start] if run.stop == run.start + 1 else b"".join(bundles[run])
        trace.packet.add(compressed_packets=isal_zlib.compress(raw, 1))
    return trace.SerializeToString()


def _preamble(first_ns: int, boot_offset_ns: int) -> bytes:
    clock = pf.BUILTIN_CLOCK_MONOTONIC
    snapshot = pf.ClockSnapshot(primary_trace_clock=clock)
    snapshot.clocks.add(clock_id=clock, timestamp=first_ns)
    # Perfetto merges traces through this clock.
    boot_ns = (first_ns + boot_offset_ns) % 2**63
    snapshot.clocks.add(clock_id=pf.BUILTIN_CLOCK_BOOTTIME, timestamp=boot_ns)
    categories = [{"iid": iid, "name": name} for iid, name in enumerate(CATEGORIES, 1)]
    return packets.one(clock_snapshot=snapshot) + packets.one(
        sequence_flags=pf.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED,
        trace_packet_defaults={"timestamp_clock_id": clock},
        interned_data={"event_categories": categories},
    )


def _descriptor(track: Track) -> pf.TrackDescriptor:
    described = pf.TrackDescriptor(uuid=track.number)
    if track.pid is not None and track.parent is None and not track.is_group:
        described.process.pid = track.pid
        described.process.process_name = track.name
        return described
    if track.pid is not None and track.tid is not None and not track.lane:
        described.thread.pid = track.pid
        described.thread.tid = track.tid
        described.thread.thread_name = track.name
        return described
    row = track.first_lane or track
    described.name = track.name
    described.sibling_order_rank = row.number
    if parent := track.parent if track.tid is None else row:
        described.parent_uuid = parent.number
    if track.is_group:
        described.child_ordering = described.EXPLICIT
        described.sibling_merge_behavior = described.SIBLING_MERGE_BEHAVIOR_NONE
    elif track.unit is None:
        described.sibling_merge_behavior = described.SIBLING_MERGE_BEHAVIOR_BY_SIBLING_MERGE_KEY
        described.sibling_merge_key = str(row.number)
    elif track.unit == "bytes":
        described.counter.unit = described.counter.UNIT_SIZE_BYTES
    else:
        described.counter.unit_name = track.unit
    return described
