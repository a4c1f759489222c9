"""Notes what the capture can vouch for about each allocation's life."""

from dataclasses import replace

import numpy as np

from vktrace.capture.reader import ProcessCapture
from vktrace.columns import ABSENT
from vktrace.timeline.model import Allocations, Seen


def with_what_was_seen(
    allocations: Allocations, capture: ProcessCapture, knows_all_work: bool
) -> Allocations:
    """`knows_all_work` says that every access of the process's GPU work was placed."""
    header = capture.header
    is_whole = not header.stop_reason and not capture.truncated
    has_ended = not header.open_devices or bool(header.exited and not header.exit_code)
    whole_life = is_whole & (has_ended | (allocations.freed_ns != ABSENT))
    all_use = whole_life & knows_all_work & (allocations.external == 0)
    seen = whole_life * int(Seen.WHOLE_LIFE) | all_use * int(Seen.ALL_USE)
    return replace(allocations, seen=np.asarray(seen, np.uint8))
