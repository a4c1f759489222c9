"""Tells when a Tracer's options came too late for its devices or its command buffers."""

import numpy as np

from vktrace.api.settings import Settings
from vktrace.capture import records
from vktrace.capture.enums import Ability, OperationKind, TimingMode
from vktrace.capture.options import Timing
from vktrace.capture.reader import ProcessCapture, Records
from vktrace.columns import ABSENT, pick
from vktrace.timeline.model import Category, Measure, TimelineData, Trait


def late_options(
    timeline: TimelineData, process: ProcessCapture, settings: Settings, earlier: list[Settings]
) -> dict[str, str]:
    """A message for each option that did not hold. Buffers may date from `earlier` settings."""
    devices = _used_devices(process)
    late: dict[str, str] = {}
    recordings_run = len(np.unique(process.recent(records.Execution)["first_command"]))
    if recordings_run > recordings(process):  # so some date from before the window
        buffers = "command buffers that were already recorded"
        if any(s.timing != settings.timing for s in earlier) and _defies(timeline, settings.timing):
            late["timing"] = buffers
        able = (devices["abilities"] & Ability.PIPELINE_STATISTICS).all()
        is_new = settings.counters and not all(s.counters for s in earlier)
        if is_new and able and _lacks_invocations(timeline):
            late["counters"] = buffers
    if settings.timing == "shader" and _lacks_workgroups(timeline):
        late["timing"] = "pipelines that already existed"
    rewrites_shaders = TimingMode[settings.timing.upper()].rewrites_shaders
    if rewrites_shaders and not (devices["wanted"] & Ability.SHADER_CLOCK).all():
        late["timing"] = "a device that already existed"
    if settings.inspect:  # which takes the place of the timing probes
        late.pop("timing", None)
    if ((devices["wanted"] & Ability.COUNTING != 0) != settings.inspect).any():
        late["inspect"] = "a device that already existed"
    if settings.counters and not (devices["wanted"] & Ability.PIPELINE_STATISTICS).all():
        late["counters"] = "a device that already existed"
    options = {name: f"{name}={getattr(settings, name)!r}" for name in late}
    return {
        name: f"{option} came too late for {late[name]}. Call vktrace.enable({option}) first."
        for name, option in options.items()
    }


def recordings(process: ProcessCapture) -> int:
    """The command buffers that were recorded in the window."""
    kinds = process[records.Operation]["kind"][process.recent(records.Call)["operation"]]
    return int(np.count_nonzero(kinds == OperationKind.RECORD))


def timing_shown(timeline: TimelineData) -> Timing:
    commands = timeline.commands
    if (commands.measure == Measure.SHADER_CLOCK).any():
        return "shader" if len(timeline.workgroups) else "auto"
    return "batches" if (commands.category == Category.GPU_BATCH).any() else "commands"


def _used_devices(process: ProcessCapture) -> Records:
    queues, devices = process[records.Queue], process[records.Device]
    used = queues["device"][np.isin(queues["id"], process.recent(records.Submission)["queue"])]
    return devices[np.isin(devices["id"], used)]


def _defies(timeline: TimelineData, timing: Timing) -> bool:
    """Whether some command was timed in a way that this mode would not have chosen."""
    commands = timeline.commands
    if timing in ("auto", "shader"):
        fit = np.array([not kernel.fallback for kernel in timeline.kernels], bool)
        stamped = np.isin(commands.measure, (Measure.TIMESTAMPS, Measure.ENCLOSED))
        dispatches = commands.category == Category.GPU_DISPATCH
        return bool((stamped & dispatches & pick(fit, commands.kernel, False)).any())
    if timing == "batches":
        any_serialised = bool((commands.traits & Trait.SERIALISED).any())
        return any_serialised or timing_shown(timeline) in ("auto", "shader")
    return timing_shown(timeline) != "commands"


def _lacks_workgroups(timeline: TimelineData) -> bool:
    """Whether some dispatch ran a kernel that had been given the lean probe."""
    by_shader = np.count_nonzero(timeline.commands.measure == Measure.SHADER_CLOCK)
    return len(np.unique(timeline.workgroups.command)) < int(by_shader)


def _lacks_invocations(timeline: TimelineData) -> bool:
    commands = timeline.commands
    finished = (commands.category == Category.GPU_DISPATCH) & ~commands.lost
    return bool((commands.invocations[finished] == ABSENT).any())
