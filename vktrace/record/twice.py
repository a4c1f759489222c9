"""Runs a program as `vktrace explain` needs it: timed, and then inspected."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vktrace.capture import records
from vktrace.capture.options import Options, Timing
from vktrace.capture.reader import Capture
from vktrace.compute.devices import devices
from vktrace.record.job import Job
from vktrace.record.replay import Replay, redirected
from vktrace.record.signals import starting_threads
from vktrace.record.trial import with_default_timing
from vktrace.timeline.model import TimelineData

_STDOUT, _STDERR = 1, 2


@dataclass
class Runs:
    """A run that was not made, or never reached Vulkan, is None."""

    exit_code: int = 0  # of the last run, or minus its signal
    timed: TimelineData | None = None
    inspected: TimelineData | None = None
    modules: set[bytes] = field(default_factory=set)  # for the source text that they may hold


def record_twice(
    command: Sequence[str], timing: Timing | None, shaders: Path | None, say: Callable[[str], None]
) -> Runs:
    """A program that fails is not run again. Its output goes to stderr, apart from the report."""
    runs, stdin = Runs(), Replay()

    def keep_modules(capture: Capture) -> None:
        for process in capture.processes:
            runs.modules |= set(map(process.blob, process[records.Module]["code_blob"].tolist()))

    def record(options: Options) -> TimelineData | None:
        made: list[TimelineData] = []
        job = Job(
            command,
            Path(os.devnull),
            options,
            shaders,
            delay_ns=0,
            duration_ns=None,
            say=say,
            write=lambda timeline, _: made.append(timeline),
            read=keep_modules,
        )
        with stdin.from_the_start(), redirected(_STDOUT, _STDERR):
            runs.exit_code, _ = job.run()
        return made[0] if made else None

    say("run 1 of 2: timing")
    with starting_threads():
        timing = timing or _timing_of_each_dispatch()
    runs.timed = record(Options(timing))
    if runs.timed and not runs.exit_code and runs.timed.kernels:
        say("run 2 of 2: counting")
        runs.inspected = record(Options(inspect=True))
    return runs


def _timing_of_each_dispatch() -> Timing:
    """Without the shader clock, `auto` gives dispatches that overlap only one time between them."""
    found = devices()
    likely = [device for device in found if device["device_type"] != "cpu"] or found
    ways = (with_default_timing(device)["default_timing"] for device in likely)
    return "auto" if all(way == "shader_clock" for way in ways) else "commands"
