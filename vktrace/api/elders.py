"""What existed before the layer was switched on, and so cannot be traced: devices and workers."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from vktrace import system
from vktrace.record.census import maps_driver
from vktrace.text import some
from vktrace.timeline.model import Notice
from vktrace.timeline.notices import OLDER_DEVICE, OLDER_PROCESSES

_MESA_DRIVER = re.compile(r"/libvulkan_\w+\.so")
# Mesa's layer for choosing a device, and a GPU's memory.
_MESA_AT_WORK = re.compile(r"/libVkLayer_MESA_device_select|/dev/dri/|i915\.gem")


class Elders:
    """Make it just before the layer is switched on."""

    def __init__(self) -> None:
        self._had_instance = _has_instance(os.getpid())
        self._children = set(system.children_of(os.getpid()))
        processes = sys.modules.get("multiprocessing")
        self._workers = {child.pid for child in processes.active_children()} if processes else set()
        self._at_work: set[int] = set()

    def start_window(self) -> None:
        self._had_instance = self._had_instance and _has_instance(os.getpid())
        self._children = self._alive()
        self._at_work = set(filter(_has_instance, system.with_descendants(self._children)))

    def notices(self) -> Iterator[Notice]:
        if self._had_instance:
            yield OLDER_DEVICE.notice()
        alive = self._alive()
        self._at_work |= set(filter(_has_instance, system.with_descendants(alive)))
        # A worker that has ended meanwhile can no longer be asked whether it used Vulkan.
        if pids := sorted(self._at_work | (self._workers & self._children - alive)):
            yield OLDER_PROCESSES.notice(len(pids), pids=some([str(pid) for pid in pids]))

    def _alive(self) -> set[int]:
        if not self._children:
            return set()
        return self._children.intersection(system.children_of(os.getpid()))


def _has_instance(pid: int) -> bool:
    with suppress(PermissionError):
        mappings = system.mappings_of(pid)
        others, mesa_mappings = _MESA_DRIVER.subn("", mappings)
        return maps_driver(others) or (mesa_mappings > 0 and _is_mesa_at_work(pid, mappings))
    return False


def _is_mesa_at_work(pid: int, mappings: str) -> bool:
    """Some builds of its drivers cannot be unloaded, so that they are mapped proves nothing."""
    runs_lavapipe = any(name.startswith("llvmpipe-") for name in system.thread_names_of(pid))
    return runs_lavapipe or bool(_MESA_AT_WORK.search(mappings))
