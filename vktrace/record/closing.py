"""Writes the trace of a `--duration` window as it closes, while the program runs on."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vktrace.errors import VktraceError

if TYPE_CHECKING:
    from vktrace.timeline.model import TimelineData

_SETTLING_S = 0.05  # the layer collects finished work every 10 ms
_PATIENCE_S = 2.0  # for work in flight, which may be blocked on something that comes much later


class Closing:
    """Works in a thread, since the recorder must go on passing signals and lending files."""

    def __init__(self, capture: Path, write: Callable[["TimelineData"], None]) -> None:
        self.is_final = False  # the trace is written, and the rest of the run cannot add to it
        self._capture, self._write = capture, write
        self._run_ended = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._run_ended.set()
        if self._thread.ident:
            self._thread.join()

    def _run(self) -> None:
        from vktrace.capture.reader import read_capture
        from vktrace.record.finish import finish_recorded

        deadline_s = time.monotonic() + _PATIENCE_S
        with suppress(VktraceError, MemoryError):  # the end of the run tries again, and says why
            while not self._run_ended.wait(_SETTLING_S):
                capture = read_capture(self._capture)
                in_flight = any(len(process.in_flight()) for process in capture.processes)
                if in_flight and time.monotonic() < deadline_s:
                    continue
                if capture.reached_vulkan:
                    timeline = finish_recorded(capture)
                    self._write(timeline)
                    self.is_final = not in_flight and not timeline.partial
                return
