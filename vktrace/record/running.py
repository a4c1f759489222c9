"""Finds the user's running `vktrace record`s, whatever folder each keeps its capture in."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vktrace import system
from vktrace.capture.folder import CAPTURE_PREFIX, CONTROL_FILE, CaptureFolder
from vktrace.errors import VktraceError

_MAPPED_CAPTURE = re.compile(rf" (/.*/{CAPTURE_PREFIX}\w+)/{CONTROL_FILE}$", re.MULTILINE)


@dataclass(frozen=True)
class Running:
    pid: int  # of `vktrace record`
    program_pid: int
    capture: Path

    def __str__(self) -> str:
        return f"{self.pid} ({system.name_of(self.program_pid) or 'its program has ended'})"


def find_running(pid: int | None) -> Running:
    """`pid` is that of `record` or of anything that it runs. With none, there must be only one."""
    every = _all_running()
    named = [each for each in every if pid in (None, each.pid)]
    if not named:
        around = [each for each in every if pid in system.with_descendants([each.pid])]
        # Of nested ones, the innermost traces the process.
        named = sorted(around, key=lambda each: len(system.with_descendants([each.pid])))[:1]
    if len(named) == 1:
        return named[0]
    listed = ", ".join(map(str, every))
    if named:
        raise VktraceError(
            f"You have {len(named)} recordings running. Give the PID of one: {listed}."
        )
    lack = (
        "You have no recording running" if pid is None else f"You are not recording process {pid}"
    )
    start = "Start one with `vktrace record -- PROGRAM`, or ask as the user who did"
    raise VktraceError(f"{lack}. {f'Give the PID of one of yours: {listed}' if every else start}.")


def _all_running() -> list[Running]:
    found = []
    # Reading a process's mappings briefly keeps it from changing them, so few are asked.
    for pid in system.own_processes_naming("vktrace"):
        with suppress(OSError):
            for path in map(Path, set(_MAPPED_CAPTURE.findall(system.mappings_of(pid)))):
                control = CaptureFolder(path).control
                if control.recorder_pid == pid and path.stat().st_uid == os.geteuid():
                    found.append(Running(pid, control.program_pid, path))
    return found
