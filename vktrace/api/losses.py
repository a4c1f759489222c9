"""How a user is told that a timeline lacks something."""

from vktrace.text import printable
from vktrace.timeline.model import TimelineData
from vktrace.timeline.notices import is_loss

NO_DEVICE = (
    "No Vulkan device joined this Tracer. A device joins only if its instance is created later "
    "than the first Tracer or vktrace.enable(), so call vktrace.enable() before any use of Vulkan."
)


class VktraceWarning(UserWarning):
    """A trace lacks something that was asked for. Its timeline's notices say the same."""


def losses_of(timeline: TimelineData) -> list[str]:
    return [printable(notice.message) for notice in timeline.notices if is_loss(notice)]
