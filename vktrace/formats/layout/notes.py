"""What a trace says about itself: its losses, its clocks and its unfinished work."""

import numpy as np

from vktrace.columns import ABSENT, I64
from vktrace.formats.layout.scene import Object
from vktrace.text import some
from vktrace.timeline import notices
from vktrace.timeline.model import Device, Measure, State, TimelineData
from vktrace.timeline.window import counted_commands
from vktrace.version import __version__

Note = tuple[str, Object]  # a slice's name and arguments

_LISTED_KERNELS = 8


def run(timeline: TimelineData) -> Note:
    return "run", {
        "vktrace_version": __version__,
        "timing": timeline.timing,
        "partial": timeline.partial,
        "dropped_commands": timeline.dropped_commands,
        **{f"untimed_{reason}": count for reason, count in _untimed(timeline).items()},
    }


def banners(timeline: TimelineData) -> list[Note]:
    """One line for all that the trace lacks, and then the timeline's own notices."""
    untimed = _untimed(timeline)
    untimed.pop(Measure.ENCLOSED.name.lower(), None)  # their batch or pass shows their time
    losses = ["This trace is partial."] if timeline.partial else []
    if timeline.dropped_commands:
        losses.append(f"Commands run after tracing stopped: {timeline.dropped_commands:,}.")
    if untimed:
        reasons = ", ".join(f"{n:,} ({reason.replace('_', ' ')})" for reason, n in untimed.items())
        losses.append(f"Commands not timed: {reasons}.")
    count = timeline.dropped_commands + sum(untimed.values())
    lost = notices.LOSSES.notice(count, losses=" ".join(losses))
    return [
        (n.message, {"kind": n.kind, "count": n.count} if n.count else {"kind": n.kind})
        for n in ([lost, *timeline.notices] if losses else timeline.notices)
    ]


def device_facts(device: Device) -> Object:
    facts = {name: value for name, value in vars(device).items() if name != "process"}
    if device.clock == "none" or device.clock_error_ns == ABSENT:
        return {name: v for name, v in facts.items() if not name.endswith(("_ns", "_ppm"))}
    return facts


def clock_text(device: Device) -> str:
    if "clock_error_ns" not in device_facts(device):
        return "no device clock"
    return f"clock ±{device.clock_error_ns / 1000:,.3f}".rstrip("0").rstrip(".") + " µs"


def unfinished(timeline: TimelineData, rows: I64) -> list[Note]:
    """A mark for each of some submissions that were never seen to end."""
    submissions, commands, strings = timeline.submissions, timeline.commands, timeline.strings
    bounds = np.searchsorted(commands.submission, np.stack([rows, rows + 1], 1).astype(np.int32))
    marks: list[Note] = []
    columns = submissions.state[rows].tolist(), submissions.name[rows].tolist(), bounds.tolist()
    for state, name, (first, stop) in zip(*columns, strict=True):
        kernels = [strings[number] for number in dict.fromkeys(commands.name[first:stop].tolist())]
        listed = some(kernels, _LISTED_KERNELS)
        fate = State(state).name.lower()
        title = f"{fate.replace('_', ' ')}: {'submission' if name == ABSENT else strings[name]}"
        facts: Object = {"state": fate, "command_count": stop - first}
        marks.append(
            (f"{title} ({listed})", facts | {"kernels": listed}) if listed else (title, facts)
        )
    return marks


def _untimed(timeline: TimelineData) -> dict[str, int]:
    commands = timeline.commands
    if (untimed := ~commands.timed).any():
        untimed &= counted_commands(timeline)
    counts = np.bincount(commands.measure[untimed], minlength=len(Measure))
    return {measure.name.lower(): int(counts[measure]) for measure in Measure if counts[measure]}
