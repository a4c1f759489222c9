"""Creates a capture folder and works the switch that all its processes share."""

import shutil
import tempfile
from ctypes import sizeof
from pathlib import Path

from vktrace import system
from vktrace.capture.options import Options
from vktrace.capture.records import CAPTURE_MAGIC, CAPTURE_VERSION, Control, TimingMode

CONTROL_FILE = "control"
NEVER_NS = 2**63 - 1


class CaptureFolder:
    """An existing capture. Changes to `control` reach the traced processes at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        mapped = system.map_file(path / CONTROL_FILE, 0, sizeof(Control), writable=True)
        self.control = Control.from_buffer(mapped)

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
        return folder

    def configure(self, options: Options) -> None:
        """Counters and shader timing reach only the devices created afterwards."""
        self.control.timing = TimingMode[options.timing.upper()]
        self.control.labels = options.labels
        self.control.counters = options.counters
        self.control.python = options.python
        self.control.max_bytes = self.control.used_bytes + options.max_bytes
        self.control.boot_offset_ns = system.boot_offset_ns()

    def set_window(self, from_ns: int, until_ns: int = NEVER_NS) -> None:
        self.control.window_serial += 1
        self.control.from_ns = min(from_ns, NEVER_NS)
        self.control.until_ns = min(until_ns, NEVER_NS)

    def remove(self) -> None:
        # Processes that outlive the trace may still be adding files.
        shutil.rmtree(self.path, ignore_errors=True)
