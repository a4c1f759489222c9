"""The one capture of this process. The layer opens it once, so it lasts as long as the process."""

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from vktrace.annotate import spans
from vktrace.annotate.functions import FunctionTracer
from vktrace.annotate.injection import STARTUP_PACKAGE, python_environment
from vktrace.api import sharing
from vktrace.api.elders import Elders
from vktrace.api.settings import Given, Settings
from vktrace.api.sharing import Claim, Locks
from vktrace.capture.enums import TimingMode
from vktrace.capture.folder import CONTROL_FILE, CaptureFolder, captures_parent
from vktrace.capture.reader import Capture, read_capture
from vktrace.capture.release import release
from vktrace.errors import VktraceError, require_linux
from vktrace.layer.environment import CAPTURE_VARIABLE, LIBRARY_VARIABLE, layer_environment
from vktrace.spirv.service import SpawnedService

SELF_TRACING_PREFIX = "tracer-"  # and a pid: a file for each process that has Tracers of its own
# At `max_bytes` the layer stops for good, but later Tracers need the pipelines made past a pause.
_LEEWAY_BYTES = 256 << 20

_session: "Session | None" = None
_lock = threading.RLock()


def current_session() -> "Session":
    global _session
    require_linux("Tracing")
    with _lock:
        try:
            _session = _session or Session()
        except OSError as error:
            raise VktraceError(
                f"Cannot start a capture in {captures_parent()}: "
                f"{error.strerror or error}. Set TMPDIR to a folder with room."
            ) from error
        return _session


class Session:
    """Joins the capture that the environment names, or else makes a private one."""

    def __init__(self) -> None:
        inherited = Path(os.environ.get(CAPTURE_VARIABLE) or os.devnull)
        joins = (inherited / CONTROL_FILE).is_file()
        if joins:
            read_capture(inherited)  # refuses one of another version
            self.folder = CaptureFolder(inherited)
        else:
            sharing.remove_abandoned()
            self.folder = CaptureFolder.create_private(Settings())
        self.path, self.control = self.folder.path, self.folder.control
        self._maker = None if joins else os.getpid()
        self.elders = None if joins else Elders()
        atexit.register(self._end)
        self._service: SpawnedService | None = None
        self._locks = Locks(self.path)
        self._locks.share(Claim.PRESENT)
        if not joins:
            (self.path / sharing.PRIVATE_FILE).touch()
            self._prepare_to_end_as_worker()
        self.private = (self.path / sharing.PRIVATE_FILE).exists()

        os.environ.update(layer_environment(self.path, os.environ))
        self._library = ctypes.CDLL(os.environ[LIBRARY_VARIABLE])
        self.writer = spans.attach(str(self.path), os.environ[LIBRARY_VARIABLE])
        self.writer.defers_names = not joins
        self.defaults = self._in_force(Settings())
        # The layer's options under which this process may have recorded command buffers.
        self.recorded_under: list[Settings] = []
        self._windows = self._function_users = 0
        self._functions = FunctionTracer(self.writer)
        self._python_path: str | None = None
        os.register_at_fork(after_in_child=self._start_in_child)

    @property
    def made_here(self) -> bool:
        return self._maker == os.getpid()

    def enable(self, given: Given) -> list[str]:
        """Set what later Tracers inherit. Returns what could not be granted."""
        wanted = self.defaults.updated(given)
        with self._changing():
            self._claim_own_work()
            if wanted.of_layer != self.defaults.of_layer and self.read().reached_vulkan:
                self.recorded_under.append(self.defaults)
            granted, refusals = self._configure(wanted, given)
            if granted.python != self.defaults.python:
                refusals += self._use_functions(1 if granted.python else -1)
            self.defaults = granted
        return refusals

    def begin(self, given: Given) -> tuple[Settings, list[str], bool]:
        """A new window's settings, what was refused, and whether it has the capture to itself."""
        wanted = self.defaults.updated(given)
        with self._changing():
            self._claim_own_work()
            alone = self._is_alone()
            granted, refusals = self._configure(wanted, given)
            if alone:
                # The layer samples fewer workgroups as this grows, and old windows must not count.
                self.control.open_tracers = self.control.used_bytes = self.control.pause_bytes = 0
            if self.private:
                self._allow_bytes(granted.max_bytes)
            self._locks.share(Claim.TRACING)
            (self.path / sharing.OPEN_FILE).touch()
            self._windows += 1
            self.writer.write_names()
            if granted.python:
                refusals += self._use_functions(1)
        return granted, refusals, alone

    def switch(self, on: bool, timed_ns: tuple[int, int] | None) -> None:
        """Turn tracing on or off for one window: at once, or between two times."""
        with self._changing():
            self.control.window_serial += on
            if timed_ns:
                self.control.from_ns, self.control.until_ns = timed_ns if on else (0, 0)
            else:
                self.control.open_tracers = max(self.control.open_tracers + (1 if on else -1), 0)

    def stop_functions(self) -> None:
        with _lock:
            self._use_functions(-1)

    def end(self) -> None:
        """A window has no more use for its records."""
        with self._changing():
            self._windows -= 1
            if not self._windows:
                self._locks.drop(Claim.TRACING)
            if self._is_alone():
                # Also closes the windows of processes that were killed.
                self.control.open_tracers = self.control.from_ns = self.control.until_ns = 0
                self._configure(self.defaults, {})
                (self.path / sharing.OPEN_FILE).unlink(missing_ok=True)
                if not (self.path / sharing.KEPT_FILE).exists():
                    with suppress(OSError, VktraceError):
                        release(self.read())
                        for file in self.path.glob(f"{SELF_TRACING_PREFIX}*"):
                            file.unlink()  # each window makes its process's anew

    def read(self, since: dict[Path, int] | None = None) -> Capture:
        """All that has finished so far. Never waits for a device."""
        self._library.vktrace_flush()
        return read_capture(self.path, since)

    def keep(self) -> None:
        with suppress(OSError):
            (self.path / sharing.KEPT_FILE).touch()
        self._maker = None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with _lock, self._locks.changing():
            yield

    def _allow_bytes(self, more_bytes: int) -> None:
        self.folder.allow_bytes(more_bytes)
        control = self.control
        control.max_bytes = max(control.max_bytes, control.pause_bytes + _LEEWAY_BYTES)

    def _is_alone(self) -> bool:
        return self.private and not self._windows and self._locks.is_free(Claim.TRACING)

    def _claim_own_work(self) -> None:
        try:
            (self.path / f"{SELF_TRACING_PREFIX}{os.getpid()}").touch()
        except OSError as error:
            raise VktraceError(
                f"The capture {self.path} cannot be used: {error.strerror}. It ends with the "
                "process that made it, so let that one wait for this one."
            ) from error

    def _in_force(self, settings: Settings) -> Settings:
        control = self.control
        return replace(
            settings,
            timing=TimingMode(control.timing).name.lower(),  # type: ignore[arg-type]
            counters=bool(control.counters),
            inspect=bool(control.inspect),
            labels=bool(control.labels),
        )

    def _configure(self, wanted: Settings, given: Given) -> tuple[Settings, list[str]]:
        if self._is_alone():
            if wanted.inspect or TimingMode[wanted.timing.upper()].rewrites_shaders:
                self._service = self._service or SpawnedService()
                self.control.rewriter_socket = os.fsencode(self._service.socket_path)
            python = bool(self.control.python)
            self.folder.configure(replace(wanted, python=python))
        granted = self._in_force(wanted)
        holder = "another Tracer is open" if self.private else "`vktrace record` is running"
        return granted, [
            f"{name}={given.get(name)!r} was not applied: {holder} with {name}={value!r}. "
            "Give the option there."
            for name, value in granted.of_layer.items()
            if given.get(name) not in (None, value)
        ]

    def _use_functions(self, change: int) -> list[str]:
        self._function_users += change
        if hasattr(sys.modules.get(STARTUP_PACKAGE), "tracer"):
            return []  # they have been traced since the interpreter started
        if self._function_users and not self._functions.running:
            if not self._functions.start():
                return ["python=True was not applied, as another profiler is running. Stop it."]
            self._python_path = os.environ.get("PYTHONPATH")
            os.environ.update(python_environment(os.environ))
            self.control.python = True
        elif not self._function_users and self._functions.running:
            self._functions.stop()
            injected = python_environment({"PYTHONPATH": self._python_path or ""})
            if os.environ.get("PYTHONPATH") == injected.get("PYTHONPATH", self._python_path):
                os.environ["PYTHONPATH"] = self._python_path or ""
                if self._python_path is None:
                    del os.environ["PYTHONPATH"]
        return []

    def _start_in_child(self) -> None:
        global _lock
        _lock = threading.RLock()
        self._windows = 0
        self._locks = Locks(self.path)
        self._locks.share(Claim.PRESENT)

    def _prepare_to_end_as_worker(self) -> None:
        """A worker of `multiprocessing` may skip `atexit`, and a pool ends its own by SIGTERM."""
        processes = sys.modules.get("multiprocessing")
        if processes and processes.current_process().name != "MainProcess":
            from multiprocessing.util import Finalize

            Finalize(None, self._end, exitpriority=-1)
            sharing.start_janitor(self.path)

    def _end(self) -> None:
        if self._service:
            self._service.close()
        if self.made_here and not (self.path / sharing.KEPT_FILE).exists():
            self.folder.remove()
