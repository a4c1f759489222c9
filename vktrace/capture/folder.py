"""Creates a capture folder and works the switch that all its processes share."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from ctypes import Structure, sizeof
from pathlib import Path
from typing import TypeVar

from vktrace import system
from vktrace.capture.enums import TimingMode
from vktrace.capture.options import Options
from vktrace.capture.records import CAPTURE_MAGIC, CAPTURE_VERSION, Control, Process
from vktrace.errors import VktraceError
from vktrace.units import NEVER_NS

S = TypeVar("S", bound=Structure)

CAPTURE_PREFIX = "vktrace-capture-"
CONTROL_FILE = "control"
PROCESS_PREFIX = "vulkan-"  # of the folder that the layer makes for each process
HEADER_FILE = "process"
RECORDER_LOCK = "recorder"  # held by `vktrace record --last`, so that the layer can tell if it dies
SHADERS_LINK = "shaders"  # to the folder of `vktrace record --shaders`

_MOST_RESERVE_BYTES = 32 << 20


class CaptureFolder:
    """An existing capture. Changes to `control` reach the traced processes at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.control = _map_record(path / CONTROL_FILE, Control)

    @classmethod
    def create_private(cls, options: Options) -> "CaptureFolder":
        """Make a capture where no program will trip on it."""
        parent = captures_parent()
        try:
            return cls.create(parent, CAPTURE_PREFIX, options)
        except OSError as error:
            raise VktraceError(
                f"Cannot start a capture in {parent}: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from error

    @classmethod
    def create(cls, parent: Path, prefix: str, options: Options) -> "CaptureFolder":
        """Make a private folder with tracing switched off."""
        path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        try:
            (path / CONTROL_FILE).write_bytes(Control(CAPTURE_MAGIC, CAPTURE_VERSION))
        except OSError:
            shutil.rmtree(path)
            raise
        folder = cls(path)
        folder.configure(options)
        folder.allow_bytes(options.max_bytes)
        return folder

    def configure(self, options: Options) -> None:
        """Counters, inspection and shader timing reach only the devices created afterwards."""
        self.control.timing = TimingMode[options.timing.upper()]
        self.control.labels = options.labels
        self.control.counters = options.counters
        self.control.inspect = options.inspect
        self.control.python = options.python
        self.control.boot_offset_ns = system.boot_offset_ns()

    def allow_bytes(self, more_bytes: int) -> None:
        """A little short of the limit, new work is only counted, so that work in flight can end."""
        control, reserve_bytes = self.control, min(more_bytes // 8, _MOST_RESERVE_BYTES)
        limit_bytes = control.used_bytes + more_bytes
        control.pause_bytes = max(control.pause_bytes, limit_bytes - reserve_bytes)
        control.max_bytes = max(control.max_bytes, limit_bytes)

    def process_headers(self, names: Iterable[str] | None = None) -> dict[Path, Process]:
        """Writable, for the named process folders or for all."""
        every = self.path.glob(f"{PROCESS_PREFIX}*")
        headers = {}
        for folder in every if names is None else (self.path / name for name in names):
            with suppress(OSError):  # it is not there yet, or found no room
                headers[folder] = _map_record(folder / HEADER_FILE, Process)
        return headers

    def set_window(self, from_ns: int, until_ns: int = NEVER_NS) -> None:
        self.control.window_serial += 1
        self.control.from_ns = min(from_ns, NEVER_NS)
        self.control.until_ns = min(until_ns, NEVER_NS)

    def remove(self) -> None:
        # Processes that outlive the trace may still be adding files.
        shutil.rmtree(self.path, ignore_errors=True)


def captures_parent() -> Path:
    """/tmp is often held in memory, which a capture could fill and a restart would empty."""
    for folder in (os.environ.get("TMPDIR", ""), "/var/tmp"):
        if folder and Path(folder).is_dir() and os.access(folder, os.W_OK | os.X_OK):
            return Path(folder)
    return Path("/tmp")


def is_running(folder: Path) -> bool:
    """Whether the process that made a folder of the capture can still add to it.

    Its pid would not tell, since a sandbox numbers its processes anew.
    """
    return system.may_be_locked(folder / HEADER_FILE)


def left_by_killed_records() -> list[Path]:
    """This user's captures whose `vktrace record` has gone."""
    left = []
    for path in captures_parent().glob(f"{CAPTURE_PREFIX}*"):
        with suppress(OSError):
            if path.lstat().st_uid == os.geteuid():
                pid = CaptureFolder(path).control.recorder_pid
                left += [path] if pid and not system.is_mapping(pid, path.name) else []
    return sorted(left)


def recovery_command(capture: Path) -> str:
    return f"vktrace export {shlex.quote(str(capture))} -o OUT"


def _map_record(path: Path, layout: type[S]) -> S:
    return layout.from_buffer(system.map_file(path, 0, sizeof(layout), writable=True))
