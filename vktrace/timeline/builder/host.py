"""A process's time inside Vulkan, and its memory."""

from dataclasses import dataclass

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import OperationKind, Outcome
from vktrace.capture.reader import ProcessCapture, require
from vktrace.columns import ABSENT, I32, I64, changes, expand_ranges, pick, translate
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.kernels import KernelRows
from vktrace.timeline.builder.work import RUNNING, Work
from vktrace.timeline.model import Activity, Category, Counters, CounterTrack, HostSlices
from vktrace.units import LATEST_NS

_NAMES_OF_NON_CALLS = {
    Activity.RECORD: "record command buffer",
    Activity.REWRITE: "vktrace rewrites shaders",
}
_VK_ERROR_DEVICE_LOST = -4


@dataclass(eq=False)
class Links:
    """For each submission, the rows of its calls, and a time by which it had surely ended."""

    call: I32
    wait: I32
    seen_ns: I64


def host_slices(
    draft: Draft, capture: ProcessCapture, process: int, kernels: KernelRows
) -> HostSlices:
    calls, operations = capture.recent(records.Call), capture[records.Operation]
    start_ns, end_ns = calls["start_ns"].copy(), calls["end_ns"].copy()
    operation = calls["operation"].copy()
    require((start_ns >= 0) & (start_ns <= end_ns) & (end_ns < LATEST_NS), "calls")
    require(operation < len(operations), "calls")

    kinds = [OperationKind(kind).name for kind in operations["kind"].tolist()]
    activities = np.array([Activity.__members__.get(kind, 0) for kind in kinds], np.uint8)
    names = np.full(len(operations), ABSENT, np.int32)
    for used in np.flatnonzero(np.bincount(operation)):
        text = _NAMES_OF_NON_CALLS.get(Activity(activities[used]))
        names[used] = draft.strings.add(text or capture.text(operations["name_text"][used]))

    threads = capture[records.Thread]
    named = dict(zip(threads["id"].tolist(), threads["name_text"].tolist(), strict=True))
    tids = calls["thread"].copy()
    distinct = np.unique(tids)
    require(distinct < 2**31, "calls")
    rows = [
        draft.thread(process, tid, capture.text(named.get(tid, 0))) for tid in distinct.tolist()
    ]

    activity, subject = activities[operation], calls["subject"].view(np.int64)
    count = calls["count"].view(np.int32).copy()
    # One poll is just a call, and a submit call's submissions have rows of their own.
    least = np.where(activity == Activity.WAIT, 2, activity != Activity.RECORD)
    count[(count < least) | (activity == Activity.SUBMIT)] = ABSENT
    allocated, kernel = np.full(len(calls), ABSENT), np.full(len(calls), ABSENT, np.int32)
    allocating = np.flatnonzero(activity == Activity.ALLOCATE)
    allocated[allocating] = np.where(subject[allocating] > 0, subject[allocating], ABSENT)
    compiling = np.flatnonzero(activity == Activity.COMPILE)
    kernel[compiling] = kernels.of_ids(calls["subject"][compiling])
    return HostSlices.of(
        len(calls),
        start_ns=start_ns,
        end_ns=end_ns,
        thread=translate(tids, distinct, np.array(rows, np.int32)),
        category=Category.HOST_API,
        activity=activity,
        name=names[operation],
        count=count,
        bytes=allocated,
        kernel=kernel,
    )


def link_calls(work: Work, host: HostSlices) -> Links:
    capture, submitted = work.capture, work.submitted
    calls, total = capture.recent(records.Call), len(capture.recent(records.Submission))
    submits = np.flatnonzero(host.activity == Activity.SUBMIT)
    first = calls["subject"][submits].view(np.int64) - capture.skipped(records.Submission)
    counts = np.clip(calls["count"][submits], 0, np.clip(total - first, 0, total)) * (first >= 0)
    require(counts.sum() <= total, "calls")
    call = np.full(total, ABSENT, np.int32)
    call[expand_ranges(first, counts)] = np.repeat(submits, counts)

    sightings = capture.recent(records.Sighting)
    seen_by = sightings["call"].astype(np.int64) - capture.skipped(records.Call)
    usable = (seen_by >= 0) & (seen_by < len(host))
    wait = np.full(len(submitted.record), ABSENT, np.int32)
    edges = np.searchsorted(submitted.queue, np.arange(len(work.queues) + 1))
    for row, queue_id in enumerate(work.queues["id"]):
        own, rows = usable & (sightings["queue"] == queue_id), slice(edges[row], edges[row + 1])
        earliest = np.searchsorted(sightings["serial"][own], submitted.serial[rows])
        wait[rows] = pick(seen_by[own], earliest)
    waited_ns = pick(host.end_ns, wait, LATEST_NS)
    require(waited_ns >= submitted.submit_ns, "waits")
    return Links(call[submitted.record], wait, np.minimum(submitted.collected_ns, waited_ns))


def mark_in_flight(work: Work, links: Links) -> None:
    """The layer reports a lost device only for submissions with queries. This marks the rest."""
    outcome, device = work.submitted.outcome, work.queues["device"][work.submitted.queue]
    lost = np.isin(device, device[outcome == Outcome.DEVICE_LOST])
    if len(work.capture[records.Device]) == 1:  # a call's record does not name its device
        lost |= (work.capture.recent(records.Call)["result"] == _VK_ERROR_DEVICE_LOST).any()
    outcome[lost & (outcome == RUNNING) & (links.wait == ABSENT)] = Outcome.DEVICE_LOST


def heap_counters(
    draft: Draft, capture: ProcessCapture, process: int, device_rows: dict[int, int]
) -> Counters:
    heaps, tracks, parts = capture.recent(records.Heap), draft.timeline.counter_tracks, []
    require((heaps["time_ns"] >= 0) & (heaps["time_ns"] < LATEST_NS), "heap samples")
    for device_id, device in device_rows.items():
        own = heaps[heaps["device"] == device_id]
        for heap in np.unique(own["heap"]):
            samples = own[own["heap"] == heap]
            samples = samples[np.argsort(samples["time_ns"], kind="stable")]
            budgeted = samples[samples["budget_bytes"] > 0]
            for kind, rows in (("allocated", samples), ("usage", budgeted), ("budget", budgeted)):
                values = rows[f"{kind}_bytes"]
                if not values.any():
                    continue
                rows = rows[changes(values)]
                time_ns, value = rows["time_ns"], rows[f"{kind}_bytes"]
                parts.append(
                    Counters.of(len(rows), time_ns=time_ns, value=value, track=len(tracks))
                )
                tracks.append(CounterTrack(kind, f"heap {heap} {kind}", "bytes", process, device))
    return Counters.concatenate(parts)
