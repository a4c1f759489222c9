"""Imports what writing the trace needs while the program starts, instead of after its end."""

import threading
from contextlib import suppress
from importlib import import_module

from vktrace.capture.folder import CaptureFolder

# In steps of a tenth of a second at most, since it can stop only between them.
MODULES = (
    "numpy",
    "vktrace.timeline.model",
    "vktrace.capture.reader",
    "vktrace.clock.aligner",
    "vktrace.record.finish",
    "vktrace.formats.write",
    "vktrace.formats.perfetto.pftrace",
    "vktrace.report.summary_blocks",
    "numpy.ma",  # NumPy loads it at the first median
)
_LOOK_S = 0.005


class Preloader:
    """It stops once the program has a Vulkan device, so as to slow nothing that is traced.

    Make it while the recorder's signals are held, so that NumPy's threads never take one.
    """

    def __init__(self, folder: CaptureFolder) -> None:
        self._folder, self._closed = folder, threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._folder.control.program_pid and not self._closed.wait(_LOOK_S):
            pass
        with suppress(ImportError, MemoryError):  # the end of the run tries again, and says why
            for name in MODULES:
                headers = self._folder.process_headers().values()
                if self._closed.is_set() or any(header.open_devices for header in headers):
                    return
                import_module(name)
