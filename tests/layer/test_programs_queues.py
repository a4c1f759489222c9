"""Waits, threads, queues, devices and processes, traced from real programs."""

import numpy as np
import pytest

from tests.support.faults import faulty
from tests.support.harness import case, check_accounts, measures, record, rows, texts, traced
from vktrace.timeline.model import Activity, Category, Measure, Trait

MILLISECOND_NS = 1_000_000


def several_queues(stack):
    """Keywords for `record`. Lavapipe has one queue, so there a layer pretends to more."""
    return {} if stack.gpu else faulty(queues=1)


@pytest.mark.gpu_only
@pytest.mark.slowest
@pytest.mark.parametrize("timing", ["auto", "commands"])
def test_a_minute_on_all_queues_stays_within_the_clocks_error(stack, timing):
    result = record(stack, case("queues", "threads", 0, 0, 60), f"--timing={timing}")
    timeline, facts = result.timeline, result.facts
    (device,) = timeline.devices
    commands = timeline.commands
    figures = (
        f"{len(commands)} commands on {len(timeline.queues)} queues, "
        f"{np.count_nonzero(~commands.timed)} untimed, "
        f"{np.count_nonzero(commands.traits & Trait.CLAMPED)} clamped; {device}; {timeline.notices}"
    )
    print(figures)
    check_accounts(timeline, facts["dispatches"], facts["transfers"])
    # Under `auto`, the transfers of a buffer that two queues could run at once share one batch.
    shared = (commands.measure == Measure.ENCLOSED) & (commands.category == Category.GPU_TRANSFER)
    assert (commands.timed | (shared & (timing == "auto"))).all(), figures
    assert (timeline.submissions.wait >= 0).all(), figures
    assert device.clock == "calibrated" and device.max_clamp_ns <= device.clock_error_ns, figures
    assert {queue.name.split()[0] for queue in timeline.queues} == {
        "graphics",
        "compute",
        "transfer",
    }


@pytest.mark.gpu
@pytest.mark.parametrize("aliases", [0, 1], ids=["core", "KHR"])
def test_each_kind_of_wait_is_linked_to_its_submission(routed, aliases):
    timeline = traced(routed, case("waits", "kinds", aliases))
    assert measures(timeline) == {routed.by_default: 8}
    assert texts(timeline, timeline.host.name[timeline.submissions.call]) == ["vkQueueSubmit2"] * 8
    assert texts(timeline, timeline.host.name[timeline.submissions.wait]) == [
        *["vkWaitForFences"] * 2,
        "vkGetFenceStatus",
        *["vkWaitSemaphores"] * 2,
        "vkGetSemaphoreCounterValue",
        "vkQueueWaitIdle",
        "vkDeviceWaitIdle",
    ]


def traced_polls(stack, polls, gap_ms):
    result = record(stack, case("waits", "polls", polls, gap_ms), validate=False)
    timeline = result.timeline
    check_accounts(timeline, 2)
    waits = timeline.host.take(timeline.host.activity == Activity.WAIT)
    waits = waits.take(np.array(texts(timeline, waits.name)) == "vkGetFenceStatus")
    assert np.maximum(waits.count, 1).sum() == result.facts["polls"]
    return waits, result.facts


@pytest.mark.gpu
def test_spinning_on_a_fence_is_one_wait(stack):
    waits, facts = traced_polls(stack, 200_000, 0)
    # A thread that loses its core for long enough starts another slice.
    assert len(waits) <= 1 + facts["pauses"]
    assert waits.start_ns.min() <= facts["after_first_ns"] or facts["pauses"]
    assert waits.end_ns.max() >= facts["before_last_ns"]


@pytest.mark.gpu
def test_gaps_between_sparse_polls_are_not_waiting(stack):
    waits, facts = traced_polls(stack, 30, 5)
    assert len(waits) == 1 and waits.start_ns[0] >= facts["before_last_ns"]


@pytest.mark.gpu
def test_a_buffer_that_merely_stays_open_is_not_recording(stack):
    result = record(stack, case("waits", "idle_recording"), validate=False)
    host = result.timeline.host
    recording = host.take(host.activity == Activity.RECORD)
    assert recording.count.sum() == 400 and (recording.end_ns > recording.start_ns).any()
    idle_ns = np.column_stack([result.reported("idle_from_ns"), result.reported("idle_until_ns")])
    assert len(idle_ns) == 3
    for from_ns, until_ns in idle_ns:
        assert ((recording.end_ns <= from_ns) | (recording.start_ns >= until_ns)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("timing", ["auto", "commands", "batches", "shader"])
def test_a_semaphore_hold_is_queue_latency_with_every_stage_mask(stack, timing):
    result = record(stack, case("waits", "held"), f"--timing={timing}")
    timeline = result.timeline
    check_accounts(timeline, result.facts["dispatches"])
    held = timeline.commands.take(slice(1, None))
    assert len(held) == 9 and held.timed.all()
    latency_ms = (held.start_ns - timeline.submissions.submit_ns[1:]) / MILLISECOND_NS
    error_ns = timeline.devices[0].clock_error_ns
    assert latency_ms.min() + stack.basic * error_ns / MILLISECOND_NS >= 99.9, latency_ms
    # With `check_accounts`, this puts each kernel between its signal and the end of its wait.
    assert (held.start_ns >= result.reported("signal_ns") - error_ns).all()
    if stack.gpu:  # whose kernels take no longer when the host is busy
        kernel_ms = held.duration_ns / MILLISECOND_NS
        assert kernel_ms.max() < 40 and np.median(kernel_ms) < 0.1, kernel_ms


@pytest.mark.gpu
def test_many_threads_on_all_queues(routed):
    result = record(routed, case("queues", "threads", 12, 40), **several_queues(routed))
    timeline, facts = result.timeline, result.facts
    check_accounts(timeline, facts["dispatches"], transfers=12 * 40 * 2)
    assert len(timeline.queues) == facts["queues"]
    # Only the host can read the queries of a transfer-only queue.
    unread = facts["transfer_only"] if routed.route == "copy" else 0
    assert np.count_nonzero(timeline.commands.measure == Measure.NO_READBACK) == unread
    assert np.count_nonzero(timeline.commands.measure == Measure.NO_TIMESTAMPS) == facts["no_clock"]
    assert np.count_nonzero(timeline.commands.lost) == unread + facts["no_clock"]
    assert (Measure.ENCLOSED in measures(timeline)) == routed.basic
    submitters = timeline.host.thread[timeline.submissions.call]
    assert np.unique(submitters, return_counts=True)[1].tolist() == [40] * 12


@pytest.mark.gpu
def test_every_device_of_every_instance_is_kept(stack):
    timeline = traced(stack, case("queues", "devices"))
    assert measures(timeline) == {stack.by_default: 10}
    devices = np.array([queue.device for queue in timeline.queues])
    ran_on = devices[timeline.submissions.queue[timeline.commands.submission]]
    assert np.bincount(ran_on).tolist() == [1, 2, 3, 4]


@pytest.mark.gpu
def test_devices_come_and_go_on_several_threads(stack):
    timeline = traced(stack, case("queues", "opening_at_once"), validate=False)
    assert sorted(np.bincount(timeline.commands.submission)) == [1, 2, 3, 4]
    assert measures(timeline) == {stack.by_default: 10} and len(timeline.devices) == 4


@pytest.mark.gpu
def test_children_by_fork_and_exec_share_the_trace(stack):
    # Only lavapipe works in a fork of a process that has used it. SwiftShader hangs there untraced.
    late_fork = int(not stack.gpu and not stack.basic)
    timeline = traced(stack, case("queues", "children", late_fork))
    processes = np.array([timeline.devices[queue.device].process for queue in timeline.queues])
    ran_in = processes[timeline.submissions.queue[timeline.commands.submission]]
    assert sorted(np.bincount(ran_in)) == [3, 4, 8] + [16] * late_fork
    assert timeline.commands.timed.all() and not timeline.partial


@pytest.mark.gpu
def test_a_buffer_that_races_on_two_queues_is_reported(routed):
    timeline = traced(routed, case("queues", "shared_buffer", 0), **several_queues(routed))
    assert rows(timeline).measure.tolist() == [Measure.RACED] * 4 + [routed.in_a_batch] * 2


@pytest.mark.gpu
def test_a_buffer_on_two_queues_in_turn_is_timed(routed):
    timeline = traced(routed, case("queues", "shared_buffer", 1), **several_queues(routed))
    assert measures(timeline) == {routed.in_a_batch: 6}
    commands = timeline.commands.take(timeline.commands.timed)
    error_ns = timeline.devices[0].clock_error_ns
    assert (commands.start_ns[1:] + error_ns >= commands.end_ns[:-1]).all(), commands


@pytest.mark.gpu
def test_work_seen_only_through_another_queue_keeps_its_own_times(routed):
    timeline = traced(routed, case("queues", "seen_from_another_queue"), **several_queues(routed))
    commands = timeline.commands
    assert measures(timeline) == {routed.by_default: 60}
    assert (commands.start_ns[1:] >= commands.end_ns[:-1]).all(), commands


@pytest.mark.gpu
def test_simultaneous_use_on_a_transfer_queue_is_reported(stack):
    timeline = traced(stack, case("queues", "shared_transfer"), **several_queues(stack))
    assert measures(timeline, Category.GPU_TRANSFER) == {Measure.NO_READBACK: 2}


@pytest.mark.gpu_only
def test_timeline_values_promised_out_of_order_find_their_own_waits(stack):
    timeline = traced(stack, case("queues", "signals_out_of_order"))
    second_ns, first_ns = timeline.host.end_ns[timeline.submissions.wait]
    assert measures(timeline) == {stack.by_default: 2} and first_ns < second_ns
