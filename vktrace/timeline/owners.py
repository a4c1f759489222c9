"""The queue, device or process that each row of a timeline belongs to."""

import numpy as np

from vktrace.columns import I32, Mask, pick, referred
from vktrace.timeline.model import TimelineData


def device_of_submissions(timeline: TimelineData) -> I32:
    devices = np.array([queue.device for queue in timeline.queues], np.int32)
    return pick(devices, timeline.submissions.queue)


def process_of_submissions(timeline: TimelineData) -> I32:
    processes = [timeline.devices[queue.device].process for queue in timeline.queues]
    return pick(np.array(processes, np.int32), timeline.submissions.queue)


def queue_of_commands(timeline: TimelineData) -> I32:
    return pick(timeline.submissions.queue, timeline.commands.submission)


def device_of_commands(timeline: TimelineData) -> I32:
    return pick(device_of_submissions(timeline), timeline.commands.submission)


def used_devices(timeline: TimelineData) -> list[int]:
    """Those to which something was submitted."""
    is_used = referred(device_of_submissions(timeline), len(timeline.devices))
    devices: list[int] = np.flatnonzero(is_used).tolist()
    return devices


def own_host_slices(timeline: TimelineData, process: int) -> Mask:
    own = np.array([thread.process == process for thread in timeline.threads], np.bool_)
    return pick(own, timeline.host.thread, False)
