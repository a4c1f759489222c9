"""What a trace says about itself: its losses, its clocks and its unfinished work."""

import numpy as np

from vktrace.export.scene import Object
from vktrace.timeline.model import Device, Measure, Notice, State, TimelineData
from vktrace.timeline.table import ABSENT
from vktrace.version import __version__

_LISTED_KERNELS = 8


def untimed_counts(timeline: TimelineData) -> dict[str, int]:
    counts = np.bincount(
        timeline.commands.measure[~timeline.commands.timed], minlength=len(Measure)
    )
    return {measure.name.lower(): int(counts[measure]) for measure in Measure if counts[measure]}


def run_facts(timeline: TimelineData) -> Object:
    return {
        "vktrace_version": __version__,
        "timing": timeline.timing,
        "partial": timeline.partial,
        "dropped_commands": timeline.dropped_commands,
        **{f"untimed_{reason}": count for reason, count in untimed_counts(timeline).items()},
    }


def device_facts(device: Device) -> Object:
    facts = {name: value for name, value in vars(device).items() if name != "process"}
    if device.clock == "none" or device.clock_error_ns == ABSENT:
        return {name: v for name, v in facts.items() if not name.endswith(("_ns", "_ppm"))}
    return facts


def clock_text(device: Device) -> str:
    if "clock_error_ns" not in device_facts(device):
        return "no device clock"
    return f"clock ±{device.clock_error_ns / 1000:,.3f}".rstrip("0").rstrip(".") + " µs"


def banners(timeline: TimelineData) -> list[Notice]:
    """One line for all that the trace lacks, and then the timeline's own notices."""
    untimed = untimed_counts(timeline)
    untimed.pop(Measure.ENCLOSED.name.lower(), None)  # their batch or pass shows their time
    losses = ["This trace is partial."] if timeline.partial else []
    if timeline.dropped_commands:
        losses.append(f"Commands run after tracing stopped: {timeline.dropped_commands:,}.")
    if untimed:
        reasons = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in untimed.items())
        losses.append(f"Commands not timed: {reasons}.")
    lost = Notice("losses", " ".join(losses), timeline.dropped_commands + sum(untimed.values()))
    return [lost, *timeline.notices] if losses else timeline.notices


def unfinished(timeline: TimelineData, row: int, commands: slice) -> tuple[str, Object]:
    """The name and arguments of the mark for a submission that was never seen to end."""
    submissions, strings = timeline.submissions, timeline.strings
    state = State(submissions.state[row]).name.lower()
    names = [
        strings[n] for n in dict.fromkeys(timeline.commands.name[commands].tolist()) if n != ABSENT
    ]
    more = len(names) - _LISTED_KERNELS
    kernels = ", ".join(names[:_LISTED_KERNELS]) + (f" and {more:,} more" if more > 0 else "")
    title = "submission" if submissions.name[row] == ABSENT else strings[submissions.name[row]]
    facts: Object = {
        "state": state,
        "submission": title,
        "command_count": commands.stop - commands.start,
    }
    if kernels:
        facts["kernels"] = kernels
        title += f" ({kernels})"
    return f"{state.replace('_', ' ')}: {title}", facts
