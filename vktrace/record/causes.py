"""Finds out why a recorded program left no trace."""

import os
from collections.abc import Sequence

from vktrace.capture.missed import Cause, Missed
from vktrace.capture.reader import Capture
from vktrace.errors import VktraceError
from vktrace.record.finish import known_causes, missed_notices
from vktrace.text import decode, some


def why_no_trace(capture: Capture, suspects: Sequence[Missed]) -> list[str]:
    lines = known_causes(capture) or _deduce(capture, suspects)
    return ["there is no trace, as the layer saw no Vulkan device.", *lines]


def _deduce(capture: Capture, suspects: Sequence[Missed]) -> list[str]:
    try:
        from vktrace.compute.devices import devices

        names = some([device["device_name"] for device in devices()])
    except VktraceError as error:
        return [str(error), "`vktrace devices` shows whether Vulkan works."]
    if capture.processes:
        programs = some([decode(process.header.name) for process in capture.processes])
        return [
            f"{programs} created a Vulkan instance, but no device. It could choose from: {names}. "
            "See the program's options for its choice of GPU."
        ]
    if suspects:
        return [notice.message for notice in missed_notices(suspects)]
    if os.environ.get("NCNN_VULKAN_DRIVER"):
        return ["NCNN_VULKAN_DRIVER makes ncnn bypass the Vulkan loader. Unset it."]
    unawaited = [each for each in capture.missed if each.cause == Cause.NOT_AWAITED]
    remedy = "It failed first." if capture.control.exit_code else "See its options for a backend."
    return [
        f"Vulkan works here, but the program was not seen to use it. {remedy}",
        *(notice.message for notice in missed_notices(unawaited)),
    ]
