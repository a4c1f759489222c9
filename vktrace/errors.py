"""The one error that users are meant to see."""

import sys


class VktraceError(Exception):
    """Names a cause and its remedy. The commands print it without a traceback."""


def require_linux(action: str) -> None:
    if sys.platform != "linux":
        raise VktraceError(
            f"{action} needs Linux. Do that on a Linux machine; its traces can be read here, "
            "with summary, explain, diff, export, open and vktrace.load."
        )
