"""Devices and queues, and each device's stamps on the host's clock."""

from dataclasses import dataclass

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import Ability, ValueKind
from vktrace.capture.reader import ProcessCapture
from vktrace.clock import Alignment, Bounds, Readings, align
from vktrace.columns import ABSENT, I32, I64, U64, Integers, Mask, expand_ranges, starts_of
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Device, Queue

_QUEUE_KINDS = {1: "graphics", 2: "compute", 0x20: "decode", 0x40: "encode", 4: "transfer"}
_COUNTERS = {
    Ability.PIPELINE_STATISTICS: "shader invocations (pipelineStatisticsQuery)",
    Ability.COMPILER_STATISTICS: "compiler statistics (VK_KHR_pipeline_executable_properties)",
    Ability.MEMORY_BUDGET: "heap usage (VK_EXT_memory_budget)",
}


@dataclass(eq=False)
class Stamps:
    """Every stamp that came back, by execution. One more at the end stands for a missing one."""

    first: I64  # for each execution
    ticks: U64
    host_ns: I64
    clamped: Mask


@dataclass(eq=False)
class Hardware:
    device_rows: dict[int, int]  # by id, in the timeline's devices
    queue_rows: I32  # for each of the work's queues, in the timeline's
    stamps: Stamps


def object_names(capture: ProcessCapture, ids: Integers) -> dict[int, str]:
    names = capture[records.Name]
    latest = {id_: text for text, id_ in names[np.isin(names["object"], ids)].tolist()}
    return {id_: capture.text(text) for id_, text in latest.items()}


def add_hardware(draft: Draft, work: Work, process: int, seen_ns: I64) -> Hardware:
    capture, submitted = work.capture, work.submitted
    counts = work.value_counts[:, ValueKind.STAMP]
    first = starts_of(counts)
    ticks = np.zeros(first[-1] + 1, np.uint64)
    where = expand_ranges(work.first_values(ValueKind.STAMP), counts)
    np.take(capture[records.Value].view(np.uint64), where, out=ticks[:-1])
    del where
    stamps = Stamps(first[:-1], ticks, np.full(len(ticks), ABSENT), np.zeros(len(ticks), np.bool_))
    first_stamps = first[submitted.first_execution]
    stamp_counts = np.diff(first_stamps)
    submitted_to = work.queues["device"][submitted.queue]

    device_rows: dict[int, int] = {}
    # One from before the bookmark counts only if it has done something since.
    devices, heaps = capture[records.Device], capture.recent(records.Heap)
    active = np.isin(devices["id"], np.append(work.queues["device"], heaps["device"]))
    active[capture.skipped(records.Device) :] = True
    for record in devices[active]:
        low, high = (np.searchsorted(submitted_to, record["id"], s) for s in ("left", "right"))
        rows = low + np.flatnonzero(stamp_counts[low:high])
        queue = submitted.queue[rows]
        valid_bits = np.clip(work.queues["valid_bits"], 2, 64).astype(np.uint8)[queue]
        own = slice(first_stamps[low], first_stamps[high])
        alignment = align(
            ticks[own],
            np.repeat(np.arange(len(rows), dtype=np.int32), stamp_counts[rows]),
            Bounds(submitted.submit_ns[rows], seen_ns[rows], queue, valid_bits),
            _readings(capture, record["id"]),
            float(record["period_ns"]),
        )
        stamps.host_ns[own], stamps.clamped[own] = alignment.host_ns, alignment.clamped
        device_rows[int(record["id"])] = _add_device(draft, work, record, process, alignment)

    names = object_names(capture, work.queues["id"])
    queue_rows = np.full(len(work.queues), ABSENT, np.int32)
    for row in np.flatnonzero(np.bincount(submitted.queue)):
        id_, device_id, family, index, flags, _ = work.queues[row].tolist()
        kind = next((name for bit, name in _QUEUE_KINDS.items() if flags & bit), "other")
        name = names.get(id_) or f"{kind} queue {family}.{index}"
        queue_rows[row] = len(draft.timeline.queues)
        draft.timeline.queues.append(Queue(device_rows[device_id], family, index, name))
    return Hardware(device_rows, queue_rows, stamps)


def _readings(capture: ProcessCapture, device_id: int) -> Readings:
    own = capture.recent(records.Calibration)
    own = own[own["device"] == device_id]
    return Readings.of(**{name: own[name] for name in Readings.of().columns()})


def _add_device(
    draft: Draft, work: Work, record: np.void, process: int, alignment: Alignment
) -> int:
    name, version = work.capture.text(record["name_text"]), int(record["api_version"])
    device = Device(
        process,
        name,
        work.capture.text(record["driver_text"]).strip(),
        f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}",
        alignment.method,
        alignment.error_ns,
        alignment.max_clamp_ns,
        alignment.drift_ppm,
        bool(record["validated"]),
        int(record["compute_units"]),
        bool(record["discrete"]),
        bool(record["software"]),
    )
    for note in alignment.notes:
        notices.CLOCK.add_to(draft.timeline, device=name, note=note)
    if alignment.method == "bounds":
        notices.UNCALIBRATED.add_to(draft.timeline, device=name, error_us=alignment.error_ns / 1000)
    missing = int(record["wanted"]) & ~int(record["abilities"])
    counters = [text for ability, text in _COUNTERS.items() if missing & ability]
    if counters and record["wanted"] & Ability.PIPELINE_STATISTICS:  # --inspect can do without
        notices.NO_COUNTERS.add_to(draft.timeline, device=name, counters=" or ".join(counters))
    granted = record["wanted"] & record["abilities"]
    draft.counts_invocations |= bool(granted & Ability.PIPELINE_STATISTICS)
    draft.timeline.inspected |= bool(record["wanted"] & Ability.COUNTING)
    draft.timeline.devices.append(device)
    return len(draft.timeline.devices) - 1
