"""One process's annotations: their files, the names that they use, and each thread's place."""

# ruff: noqa: PTH102, PTH119
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic_ns
from weakref import WeakSet

from .. import system
from ..capture import annotations, records
from ..capture.annotations import Event
from ..capture.enums import StopReason
from .greenlets import ThreadLocal
from .streams import Stream, Window, packer

# Of each kind, so many names are kept for good. That bounds a program that makes up new ones.
MOST_NAMES, MOST_NAMES_WHILE_FORGETTING = 200_000, 10_000

_CELL_BYTES = ctypes.sizeof(records.ThreadContext)
_CACHED_TEXTS = 10_000
_PAUSED_STREAMS = ("event", "sample")  # names go on, since later work may refer to them
_PASSING_STREAMS = [records.stream_name(kind) for kind in annotations.PASSING]
_pack_event = packer(Event).pack_into
_pack_name = packer(annotations.SpanPath).pack
_pack_sample = packer(annotations.Sample).pack
_pack_thread = packer(records.Thread).pack
_END_WORD = Event.end_ns.offset // 8

# An open event: a window, and the one of its words that takes the time of the end.
Ending = tuple[Window, int]


def set_parent_path(ending: Ending, number: int) -> None:
    window, end_word = ending
    window.words[end_word - _END_WORD + Event.parent_path.offset // 8] = number


class Name:
    """A path of spans, or a function, under the number that the layer's records know it by."""

    __slots__ = (
        *("args", "args_text", "children", "depth", "last_args"),
        *("name_text", "number", "parent", "text"),
    )

    def __init__(self, text: str, parent: "Name | None" = None, args: str = "") -> None:
        self.text, self.args = text, args
        self.number: int = 0
        self.parent: int = parent.number if parent else 0
        self.depth: int = parent.depth + 1 if parent else 0
        self.name_text = self.args_text = 0
        self.children: dict[str, Name] = {}
        # Of its last event: their text, the key whose value that leaves out, and the arguments.
        self.last_args: tuple[str, str | None, dict[str, object]] = "", None, {}

    @property
    def lasts(self) -> bool:
        """Whether it is kept for good. Otherwise only its events tell of it."""
        return 0 < self.number < annotations.PASSING_PATH


class ThreadState:
    """`cell` is the thread's ThreadContext, inside the layer."""

    def __init__(self, cell: memoryview) -> None:
        self.cell = cell
        self.id = 0  # until its name is in the capture


class _Lease:
    """Dies with its thread's locals, just before the cell's memory does."""

    def __init__(self, thread: ThreadState) -> None:
        self._thread = thread

    def __del__(self) -> None:
        self._thread.cell = memoryview(bytearray(self._thread.cell))


class Writer:
    """Makes no file until there is something to write."""

    def __init__(self, capture: str, library: str) -> None:
        control_bytes = ctypes.sizeof(records.Control)
        mapped = system.map_file(f"{capture}/control", 0, control_bytes, writable=True)
        self.control = records.Control.from_buffer(mapped)
        expected = records.CAPTURE_MAGIC, records.CAPTURE_VERSION
        if (self.control.magic, self.control.version) != expected:
            raise ValueError("the capture is of another version of vktrace")
        self.capture = capture
        layer = ctypes.PyDLL(library)
        self._borrow: system.Borrow = layer.vktrace_borrow_file  # after a change of user
        self._limit_if_orphaned: Callable[[object, bytes], object] = layer.vktrace_limit_if_orphaned
        self._find_cell: Callable[[], int] = layer.vktrace_thread_context
        self._find_cell.restype = ctypes.c_void_p
        self._local = ThreadLocal()
        self.names: dict[type[ctypes.Structure], list[Name]] = {
            annotations.SpanPath: [],
            annotations.Function: [],
        }
        self._start()
        os.register_at_fork(after_in_child=self._start_in_child)

    def _start(self) -> None:
        self.defers_names = False  # to the next Tracer of this process
        self._lock = threading.RLock()
        self._started_ns = monotonic_ns()
        self._folder = ""
        self._header = records.Process()
        self._streams = {kind: Stream(kind, self._map) for kind in annotations.STREAMS}
        self._events, self._blob = self._streams[Event], self._streams[records.Blob]
        self._texts: dict[str, int] = {}
        self._passing_texts: dict[str, int] = {}
        self._introduced: WeakSet[ThreadState] = WeakSet()
        self._written = dict.fromkeys(self.names, 0)

    def _start_in_child(self) -> None:
        self._events.disown()
        self._start()
        self.this_thread().id = 0
        for names in self.names.values():
            for name in names:
                name.name_text = 0
        self.write_names()

    def this_thread(self) -> ThreadState:
        if not hasattr(self._local, "state"):
            cell = (ctypes.c_char * _CELL_BYTES).from_address(self._find_cell())
            state = ThreadState(memoryview(cell).cast("B"))
            self._local.state, self._local.lease = state, _Lease(state)
        thread: ThreadState = self._local.state
        return thread

    def _is_tracing(self, now_ns: int) -> bool:
        control = self.control
        return bool(control.open_tracers or control.from_ns <= now_ns < control.until_ns)

    def has_room_for(self, kind: type[ctypes.Structure], text: str) -> bool:
        """Made-up names mostly hold an id. Those with no digit get as much room again."""
        count = len(self.names[kind])
        most = MOST_NAMES_WHILE_FORGETTING if self.control.segment_bytes else MOST_NAMES
        return count < most or (count < 2 * most and not any(map(str.isdigit, text)))

    def add_name(self, kind: type[ctypes.Structure], name: Name) -> Name:
        """Work that is recorded now may run in a later window, so the name is kept for good."""
        with self._lock:
            names = self.names[kind]
            names.append(name)
            name.number = len(names)
            if not self.defers_names:
                self.write_names()
        return name

    def write_names(self) -> None:
        with self._lock:
            for kind, names in self.names.items():
                while (row := self._written[kind]) < len(names):
                    name = names[row]
                    name.args_text = self.text(name.args) if name.args else 0
                    name.name_text = self.text(name.text)
                    if self._written[kind] != row:  # a signal handler came between
                        continue
                    first = name.args_text if kind is annotations.Function else name.parent
                    record = _pack_name(first, name.name_text)
                    if not name.name_text or not self._streams[kind].append(record):
                        return
                    self._written[kind] = row + 1

    def text(self, text: str) -> int:
        offset = self._texts.get(text)
        if not offset:
            if len(self._texts) >= _CACHED_TEXTS:
                self._texts.clear()
            offset = self._texts[text] = self._blob.append_text(text)
        return offset

    def passing_text(self, text: str) -> int:
        """For a text that only passing records refer to, and that may be forgotten with them."""
        offset = self._passing_texts.get(text)
        if not offset:
            stream = self._streams[records.Text]
            window = stream.window
            offset = stream.append_text(text)
            # The texts of an earlier window may be deleted before a new event is.
            if stream.window is not window or len(self._passing_texts) >= _CACHED_TEXTS:
                self._passing_texts.clear()
                self._introduce_all_anew()
            if offset:
                offset = self._passing_texts[text] = offset + records.PASSING_TEXT
        return offset

    def begin(
        self,
        thread: ThreadState,
        kind: int,
        name: Name,
        args: dict[str, object] | None = None,
        encode: Callable[[dict[str, object], Name], tuple[str, int]] | None = None,
        serials: int = 0,
    ) -> Ending | None:
        """Open an event, if tracing is on. This is the hot path, so it repeats a little."""
        now_ns = monotonic_ns()
        if not (self.control.open_tracers or self._is_tracing(now_ns)):
            return None
        window = self._events.window
        offset = next(window.offsets)
        if offset >= window.size:
            place = self._events.reserve()
            if not place:
                return None
            window, offset = place
        name_text, args_text, number = name.name_text, name.args_text, 0
        if not name_text:
            name_text, args_text = self._write_texts(name)
        if args and encode:
            text, number = encode(args, name)
            args_text = self._passing_texts.get(text) or self.passing_text(text)
        thread_id = thread.id or self._introduce(thread)
        data, path = window.data, name.parent
        _pack_event(
            data, offset, now_ns, 0, name_text, args_text, number, serials, path, thread_id, kind
        )
        return window, (offset >> 3) + _END_WORD

    def _write_texts(self, name: Name) -> tuple[int, int]:
        """Those of the name itself and of its arguments."""
        self.write_names()
        if not name.lasts:
            return self.passing_text(name.text), self.passing_text(name.args) if name.args else 0
        name.name_text = self.text(name.text)
        return name.name_text, name.args_text

    def sample(self, name: str, value: float) -> None:
        if self._is_tracing(now_ns := monotonic_ns()):
            record = _pack_sample(value, self.passing_text(name), now_ns)
            self._streams[annotations.Sample].append(record)

    def _introduce(self, thread: ThreadState) -> int:
        stream, thread_id = self._streams[records.Thread], threading.get_native_id()
        window, name_text = stream.window, self.passing_text(threading.current_thread().name)
        stream.append(_pack_thread(name_text, thread_id))
        if stream.window is not window:
            self._introduce_all_anew()
        with self._lock:
            self._introduced.add(thread)
            thread.id = thread_id
        return thread_id

    def _introduce_all_anew(self) -> None:
        """Each at its next event, since its record or its name may now be deleted."""
        with self._lock:
            introduced, self._introduced = self._introduced, WeakSet()
        for thread in introduced:
            thread.id = 0

    def _map(self, name: str, start: int, size: int) -> memoryview | None:
        reason, number = StopReason.MAX_SIZE, 0
        control = self.control
        self._limit_if_orphaned(ctypes.byref(control), os.fsencode(self.capture))
        paused = name in _PAUSED_STREAMS and 0 < control.pause_bytes <= control.used_bytes
        if start and control.segment_bytes and name in _PASSING_STREAMS:
            name, start = f"{name}-{start}", 0
        try:
            self._folder = self._folder or self._make_folder()
            if not paused and control.used_bytes + size <= control.max_bytes:
                data = system.grow_and_map(f"{self._folder}/{name}", start, size, self._borrow)
                control.used_bytes += size
                return data
        except OSError as error:
            reason, number = StopReason.DISK, error.errno or 0
        self._header.stop_reason, self._header.stop_errno = reason, number
        self._header.dropped_commands += 1
        return None

    def _make_folder(self) -> str:
        """Two threads may both get here. They make the same folder and header."""
        folder = f"{self.capture}/{annotations.FOLDER_PREFIX}{os.getpid()}-{self._started_ns}"
        with suppress(FileExistsError, PermissionError):  # borrowing a file makes its folder too
            os.mkdir(folder, 0o700)
        header_bytes = ctypes.sizeof(records.Process)
        data = system.grow_and_map(f"{folder}/process", 0, header_bytes, self._borrow)
        with suppress(OSError):  # on a disk that has no locks
            system.SharedLock(f"{folder}/process", self._borrow)  # until this process ends
        header = self._header = records.Process.from_buffer(data)
        program = os.path.basename(sys.orig_argv[0] if sys.orig_argv else sys.executable)
        header.name = os.fsencode(program)[: records.Process.name.size - 1]
        header.version, header.pid = records.CAPTURE_VERSION, os.getpid()
        header.started_ns = self._started_ns
        header.magic = records.CAPTURE_MAGIC
        return folder


def inherited_writer() -> Writer | None:
    """A writer to the capture that the environment names, if there still is one."""
    try:
        return Writer(os.environ["VKTRACE_CAPTURE"], os.environ["VKTRACE_LIBRARY"])
    except (KeyError, OSError, ValueError):
        return None
