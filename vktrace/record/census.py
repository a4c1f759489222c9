"""Looks through the program's processes for those that use Vulkan out of the layer's reach."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from vktrace import system
from vktrace.capture.folder import PROCESS_PREFIX
from vktrace.capture.missed import Cause, Missed
from vktrace.layer.environment import CAPTURE_VARIABLE, LIBRARY, spoilt_variable

_LOADER = re.compile(r"/libvulkan[.-]")
_DRIVER = re.compile(r"/(libvulkan_\w+|amdvlk\d*|libvk_swiftshader)\.so")
_NVIDIA = re.compile(r"/libnvidia-glvkspirv\.so")  # it serves OpenGL too
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl")


class Census:
    """It sees only the processes that are there when it looks."""

    def __init__(self, capture: Path) -> None:
        self._capture = capture
        self._noted: set[Missed] = set()
        # Those that the layer could not reach, had they used Vulkan. They may explain an empty run.
        self.suspects: dict[int, Missed] = {}

    def look_at(self, pids: Iterable[int]) -> None:
        for pid in pids:
            found, counts = self._examine(pid)
            if found and not counts:
                self.suspects[pid] = found
            elif found and found not in self._noted:
                self._noted.add(found)
                found.add_to(self._capture)

    def note_unless_missed(self, found: Missed) -> None:
        if all(found.pid != earlier.pid for earlier in self._noted):
            found.add_to(self._capture)

    def has_used_vulkan(self, pid: int, arrived: Collection[int]) -> bool:
        """One that has arrived may since have replaced itself with another program."""
        with suppress(PermissionError):
            return f"{self._capture.name}/{PROCESS_PREFIX}" in system.mappings_of(pid)
        return pid in arrived

    def _examine(self, pid: int) -> tuple[Missed | None, bool]:
        """What keeps the layer out of a process, and whether that belongs in the trace."""
        name, user = system.name_of(pid), system.user_of(pid)
        is_foreign = user not in (None, os.geteuid())
        try:
            environment, mappings = system.environment_of(pid), system.mappings_of(pid)
        except PermissionError:
            return Missed(pid, name, Cause.HIDDEN_USER, str(user)) if is_foreign else None, True
        has_loader = bool(_LOADER.search(mappings))
        if not mappings or (has_loader and LIBRARY.name in mappings):
            return None, False  # it has ended, or the layer speaks for itself
        self.suspects.pop(pid, None)
        has_driver = maps_driver(mappings)
        if environment.get(CAPTURE_VARIABLE) not in (None, "", str(self._capture)):
            return None, False  # it is a nested `record`'s to look after
        if has_driver and not has_loader:
            return Missed(pid, name, Cause.NO_LOADER), True
        if is_foreign:
            return Missed(pid, name, Cause.OTHER_USER, str(user)), has_driver
        if variable := spoilt_variable(environment):
            return Missed(pid, name, Cause.ENVIRONMENT, variable), has_driver
        return Missed(pid, name, Cause.CONTAINER) if name in _CONTAINER_TOOLS else None, False


def maps_driver(mappings: str) -> bool:
    """The loader maps its drivers for an instance. Some of Mesa's then stay for good."""
    return bool(_DRIVER.search(mappings) or (_LOADER.search(mappings) and _NVIDIA.search(mappings)))
