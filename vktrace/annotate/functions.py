"""Adds the user's own Python functions to a capture. A generator has an event for each resume.

Each thread's cell also holds the line that its function has reached, or 0 where that is not known.
"""

# ruff: noqa: PTH119, PTH120
import atexit
import os
import struct
import sys
import threading
from collections.abc import Callable
from time import monotonic_ns
from types import CodeType, FrameType
from weakref import WeakKeyDictionary

from ..capture.annotations import EventKind, Function
from ..capture.records import ThreadContext
from .greenlets import ThreadLocal, follow_greenlets
from .writer import Ending, Name, ThreadState, Writer

_FUNCTION = int(EventKind.FUNCTION)
_FUNCTION_FIELD = slice(ThreadContext.function.offset, None)  # with its line
_NO_FUNCTION = bytes(ThreadContext.function.size + ThreadContext.line.size)
_LINE_AT = ThreadContext.line.offset
_pack_word = struct.Struct("I").pack_into
_pack_function = struct.Struct("II").pack
_INLINE = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_FOREIGN_FOLDERS = (
    os.path.dirname(threading.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen ",
)
_CACHED_CODES = 20_000
_FOLLOWED_LINES = 20_000  # in each function
_TOOL_IDS = (4, 3)  # those of sys.monitoring that no kind of tool has a claim to
_CO_OPTIMIZED = 1  # the flag of a function's code, as against a module's or a class's
_modules = sys.modules
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x20), *b'"\\')}

_Profile = Callable[[FrameType, str, object], object]
# A function, its number as a ThreadContext holds it, and its code, kept so that its id lasts.
_Known = tuple[Name, bytes, CodeType]
# For each open call: its code, its event, and what the thread's cell held before it.
_Open = list[tuple[CodeType, Ending | None, bytes]]
# A greenlet's open calls and current function, and how often tracing had stopped by then.
_Suspended = tuple[_Open, bytes, int]


class _Calls(ThreadLocal):
    follows_greenlets = False

    def __init__(self, writer: Writer, of_all: WeakKeyDictionary[ThreadState, _Open]) -> None:
        thread = writer.this_thread()
        self.state = thread, of_all.setdefault(thread, [])


class FunctionTracer:
    """Before Python 3.12 it is a profile function, which threads that already run do not get."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._open: WeakKeyDictionary[ThreadState, _Open] = WeakKeyDictionary()
        self._calls = _Calls(writer, self._open)
        self._names: dict[tuple[str, str], Name] = {}
        self._known: dict[int, _Known] = {}
        self._lines_left: dict[int, int] = {}  # for the known codes whose lines are still followed
        self._foreign: set[str] = set()
        self._tool: int | None = None
        self._skip: object = None
        self._stops = 0
        self.running = False

    def start(self) -> bool:
        """Returns False if another profiler is in the way."""
        if sys.version_info >= (3, 12):
            monitoring = sys.monitoring
            self._tool = next((t for t in _TOOL_IDS if not monitoring.get_tool(t)), None)
            if self._tool is None:
                return False
            self._skip, events = monitoring.DISABLE, monitoring.events
            callbacks: dict[int, Callable[..., object]] = {
                events.PY_START: self._enter,
                events.PY_RESUME: self._enter,
                events.PY_RETURN: self._leave,
                events.PY_YIELD: self._leave,
                events.PY_THROW: self._throw,
                events.PY_UNWIND: self._unwind,
            }
            monitoring.use_tool_id(self._tool, "vktrace")
            for event, callback in callbacks.items():
                monitoring.register_callback(self._tool, event, callback)
            monitoring.register_callback(self._tool, events.LINE, self._reach_line)
            monitoring.set_events(self._tool, sum(callbacks) | events.LINE)
        elif sys.getprofile():
            return False
        self.running = True
        atexit.register(self.stop)  # before the interpreter takes this module apart
        self._stand_in_caller()
        if self._tool is None:
            self._install_profile()
        return True

    def stop(self) -> None:
        self.running = False
        self._stops += 1
        atexit.unregister(self.stop)
        if sys.version_info >= (3, 12):
            assert self._tool is not None
            sys.monitoring.set_events(self._tool, 0)
            sys.monitoring.free_tool_id(self._tool)
        elif threading.getprofile() is self._profile:
            threading.setprofile(None)
        if self._tool is None and sys.getprofile() is self._profile:
            sys.setprofile(None)
        for thread, calls in list(self._open.items()):
            if calls or thread is self._writer.this_thread():  # any other may be gone
                thread.cell[_FUNCTION_FIELD] = _NO_FUNCTION
                calls.clear()

    def _install_profile(self) -> None:
        """A profile function hears of no lines, so a line is known only during a call from it."""
        foreign, followed = self._foreign, self._lines_left
        enter, leave, reach_line = self._enter, self._leave, self._reach_line

        def profile(frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                if not self.running:
                    sys.setprofile(None)
                    return
                if (caller := frame.f_back) and id(caller.f_code) in followed:
                    reach_line(caller.f_code, caller.f_lineno or 0)
                if frame.f_code.co_filename not in foreign:
                    enter(frame.f_code, 0)
            elif event == "return":
                if frame.f_code.co_filename not in foreign:
                    leave(frame.f_code, 0, None)
                if (caller := frame.f_back) and id(caller.f_code) in followed:
                    reach_line(caller.f_code, 0)
            elif id(frame.f_code) in followed:  # a built-in begins or ends
                reach_line(frame.f_code, frame.f_lineno or 0 if event == "c_call" else 0)

        self._profile = _keeping_closures_intact(profile) if sys.version_info < (3, 11) else profile
        threading.setprofile(self._profile)
        sys.setprofile(self._profile)

    def _follow_greenlets(self) -> None:
        thread, calls = self._calls.state

        def save() -> _Suspended:
            return calls.copy(), bytes(thread.cell[_FUNCTION_FIELD]), self._stops

        def restore(state: _Suspended) -> None:
            is_current = state[2] == self._stops
            calls[:], thread.cell[_FUNCTION_FIELD] = state[:2] if is_current else ([], _NO_FUNCTION)

        def inherit(creator: _Suspended) -> _Suspended:
            return [], *creator[1:]

        self._calls.follows_greenlets = follow_greenlets(save, restore, inherit)

    def _stand_in_caller(self) -> None:
        """The function that starts tracing has no event, yet may create and record kernels."""
        frame: FrameType | None = sys._getframe()
        while frame and not self._learn(frame.f_code):
            frame = frame.f_back
        if frame:
            self._writer.this_thread().cell[_FUNCTION_FIELD] = self._known[id(frame.f_code)][1]

    def _enter(self, code: CodeType, _: int) -> object:
        try:
            known = self._known.get(id(code)) or self._learn(code)
            if not known:
                return self._skip
            if "greenlet" in _modules and not self._calls.follows_greenlets:
                self._follow_greenlets()
            thread, calls = self._calls.state
            cell = thread.cell
            ending = self._writer.begin(thread, _FUNCTION, known[0])
            calls.append((code, ending, bytes(cell[_FUNCTION_FIELD])))
            cell[_FUNCTION_FIELD] = known[1]
        except RecursionError:  # the program has not reached the limit yet
            pass
        return None

    def _leave(self, code: CodeType, _: int, __: object) -> object:
        thread, calls = self._calls.state
        if not calls or calls[-1][0] is not code:
            if not calls and id(code) in self._known:  # the function that started tracing
                thread.cell[_FUNCTION_FIELD] = _NO_FUNCTION
            return self._skip if code.co_filename in self._foreign else None
        _code, ending, thread.cell[_FUNCTION_FIELD] = calls.pop()
        if ending:
            ending[0].words[ending[1]] = monotonic_ns()
        return None

    def _reach_line(self, code: CodeType, line: int) -> object:
        """Following lines slows a tight loop many times over, so it ends once a function is hot."""
        left = self._lines_left.get(id(code))
        if left is None:
            return (
                self._skip if id(code) in self._known or code.co_filename in self._foreign else None
            )
        try:
            if left or self._may_be_open_elsewhere(code):  # where its line would be left standing
                self._lines_left[id(code)] = (left or _FOLLOWED_LINES) - 1
            else:
                self._lines_left.pop(id(code), None)
                line = 0
            _pack_word(self._calls.state[0].cell, _LINE_AT, line)
        except RecursionError:
            pass
        return None

    def _may_be_open_elsewhere(self, code: CodeType) -> bool:
        stacks = [list(calls) for calls in list(self._open.values())]
        return "greenlet" in _modules or sum(c[0] is code for s in stacks for c in s) > 1

    # These two events cannot be switched off for one function.
    def _throw(self, code: CodeType, offset: int, _: BaseException) -> None:
        self._enter(code, offset)

    def _unwind(self, code: CodeType, offset: int, _: BaseException) -> None:
        if code.co_filename not in self._foreign:
            self._leave(code, offset, None)

    def _learn(self, code: CodeType) -> _Known | None:
        path = code.co_filename
        if path in self._foreign or code.co_name in _INLINE:
            return None
        if _is_foreign(path):
            self._foreign.add(path)
            return None
        file = os.path.basename(path)
        text = file if code.co_name == "<module>" else getattr(code, "co_qualname", code.co_name)
        args = f'{{"file":"{file.translate(_JSON_ESCAPES)}","line":{code.co_firstlineno}}}'
        name = self._names.get((text, args))
        if not name:
            name = Name(text, None, args)
            if self._writer.has_room_for(Function, text):  # or else it has only its slices
                self._names[text, args] = self._writer.add_name(Function, name)
        if len(self._known) >= _CACHED_CODES:
            self._known.clear()
            self._lines_left.clear()
        self._lines_left[id(code)] = _FOLLOWED_LINES
        known = self._known[id(code)] = name, _pack_function(name.number, 0), code
        return known


def _keeping_closures_intact(profile: _Profile) -> _Profile:
    """Python 3.10 copies a frame's variables before it calls a profile function, and writes the
    copies back after. That undoes what other threads did to a closure's variables meanwhile.

    Reading `f_locals` renews the copies, and no thread can get in between that and the return.
    """

    def careful_profile(frame: FrameType, event: str, argument: object) -> object:
        profile(frame, event, argument)
        code = frame.f_code
        if not (code.co_freevars or code.co_cellvars) or not code.co_flags & _CO_OPTIMIZED:
            return None
        # Freeing an old value could run its finaliser, and so let a thread in. Python frees what
        # is returned only after the write.
        old_values = [*frame.f_locals.values()]
        frame.f_locals  # noqa: B018
        return old_values

    return careful_profile


def _is_foreign(path: str) -> bool:
    if path == "<string>":  # code that a library generated, unless it is the whole program
        return sys.argv[:1] != ["-c"]
    return (
        path.startswith(_FOREIGN_FOLDERS) or "/site-packages/" in path or "/dist-packages/" in path
    )
