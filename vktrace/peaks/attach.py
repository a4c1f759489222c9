"""Puts the peaks of its devices into a timeline, where this machine can tell them."""

from collections.abc import Callable
from dataclasses import replace

from vktrace.errors import VktraceError
from vktrace.timeline import notices
from vktrace.timeline.model import TimelineData
from vktrace.timeline.owners import used_devices


def with_peaks(
    timeline: TimelineData, say: Callable[[str], None], *, ran_here: bool, measure_anew: bool
) -> TimelineData:
    """Peaks that a trace already holds are those of its own machine, and stay unless asked."""
    used = [timeline.devices[row] for row in used_devices(timeline)]
    wanted = {(each.name, each.driver) for each in used if measure_anew or not each.peaks}
    kept = [notice for notice in timeline.notices if notice.kind != notices.NO_PEAKS.name]
    timeline = replace(timeline, notices=kept if wanted else timeline.notices)
    for name, driver in sorted(wanted):
        try:
            from vktrace.peaks.cache import peaks_of  # a machine that only reads has no Vulkan

            peaks = peaks_of(name, driver, say, measure_anew=measure_anew)
            why = "this machine has no such device and driver"
        except (VktraceError, ImportError) as error:
            peaks, why = None, str(error).rstrip(".")
        timeline.devices = [
            replace(each, peaks=peaks or each.peaks)
            if (each.name, each.driver) == (name, driver)
            else each
            for each in timeline.devices
        ]
        if not peaks and not any(each.peaks for each in timeline.devices if each.name == name):
            notices.NO_PEAKS.add_to(timeline, device=f"{name}, {driver}", why=why)
        elif peaks and not ran_here:
            notices.PEAKS_FROM_HERE.add_to(timeline, device=name)
    return timeline
