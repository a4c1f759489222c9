"""`span`, `mark` and `counter`."""

import os
import sys
from collections.abc import Callable
from itertools import count
from time import monotonic_ns
from typing import Any, NoReturn, SupportsFloat, TypeVar, cast

from ..capture.annotations import LINEAGE_BITS, LINEAGE_DEPTHS, PASSING_PATH, EventKind, SpanPath
from ..capture.records import ThreadContext
from ..errors import VktraceError
from . import nesting
from .arguments import as_text, encode
from .greenlets import ThreadLocal
from .nesting import Entry, Stack
from .streams import packer
from .writer import Name, Writer, inherited_writer, set_parent_path

F = TypeVar("F", bound=Callable[..., Any])

_LINEAGE_MASK = (1 << LINEAGE_BITS) - 1
_SPAN = int(EventKind.SPAN)
_pack_context = packer(ThreadContext, 3).pack
_serials = count(1)
_local = ThreadLocal()
_modules = sys.modules
_writer = inherited_writer()


def attach(capture: str, library: str) -> Writer:
    """Write to this capture from now on."""
    global _writer
    _writer = _writer or Writer(capture, library)
    if os.path.realpath(_writer.capture) != os.path.realpath(capture):
        raise VktraceError(
            f"The capture {_writer.capture} ended with the process that made it. "
            "Let that process wait for this one."
        )
    return _writer


class span:
    """Marks a stretch of host work, as a context manager or a decorator.

    GPU work that the thread submits meanwhile is attributed to it. Commands that the thread records
    meanwhile show under it, as a label, whenever they run.
    """

    __slots__ = ("_args", "_entry", "_name")

    def __init__(self, name: str, /, **args: object) -> None:
        self._name = name
        self._args = args
        self._entry: Entry | None = None

    def __enter__(self) -> None:
        writer = _writer
        if writer is None:
            return
        try:
            stack: Stack = _local.stack
        except AttributeError:
            stack = _local.stack = Stack(writer.this_thread(), LINEAGE_DEPTHS)
        if "greenlet" in _modules and not stack.follows_greenlets:
            stack.follow_greenlets()
        in_loop = "asyncio" in _modules and nesting.follow_event_loop(stack)
        parent, serial = stack.top, next(_serials) & 0xFFFFFFFF
        try:
            path = parent.path.children[self._name]
        except (KeyError, TypeError):
            path = _path(writer, parent.path, as_text(self._name), serial)

        lineage, depth = parent.lineage, parent.path.depth
        if depth < LINEAGE_DEPTHS:
            entries = stack.entries
            entries[depth] = entry_count = (entries[depth] + 1) & _LINEAGE_MASK
            lineage |= entry_count << depth * LINEAGE_BITS
        entry = self._entry = Entry()
        entry.span, entry.parent, entry.path = self, parent, path
        entry.stack, entry.in_loop, entry.lineage = stack, in_loop, lineage
        entry.serial = serial
        entry.context = context = _pack_context(path.number, serial, lineage)
        stack.top = entry
        thread = stack.thread
        thread.cell[nesting.SPAN_FIELDS] = context
        if in_loop:
            nesting.task_top.set(entry)
        serials = parent.serial << 32 | serial
        entry.ending = writer.begin(thread, _SPAN, path, self._args, encode, serials)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        entry = self._entry
        if entry is None:
            return
        stack = getattr(_local, "stack", None)
        if stack is None or stack.top is not entry:
            # One span object may be entered many times at once, and generators end in any order.
            entry = (stack and stack.innermost(self)) or entry
            if entry.span is None:
                return
            stack = entry.stack
            _lift_out(entry)
        if entry.ending:
            window, word = entry.ending
            window.words[word] = monotonic_ns()
        entry.span = entry.ending = None
        top = stack.top
        while top.span is None:
            top = top.parent
        stack.top = top
        stack.thread.cell[nesting.SPAN_FIELDS] = top.context

    def __call__(self, function: F | None = None, /, *_: NoReturn, **__: NoReturn) -> F:
        # After a bare `@span`, it is the user's own call that arrives here.
        if callable(self._name) or not callable(function):
            raise VktraceError('A span needs a name. Write @vktrace.span("name") above a function.')
        from .decorating import decorate

        return cast(F, decorate(function, lambda: span(self._name, **self._args)))


def _path(writer: Writer, parent: Name, text: str, serial: int) -> Name:
    """Once there is no room for more paths, a new one serves only the entry with this serial."""
    if text in parent.children:
        return parent.children[text]
    path = Name(text, parent)
    if parent.number < PASSING_PATH and writer.has_room_for(SpanPath, text):
        parent.children[text] = writer.add_name(SpanPath, path)
    else:
        path.number = PASSING_PATH | serial % PASSING_PATH
    return path


def _lift_out(entry: Entry) -> None:
    """Give the spans inside it to its parent. Else two generators in turn would nest for ever."""
    inner, above = [], entry.stack.top
    while above is not entry and above is not nesting.ROOT:
        inner.append(above)
        above = above.parent
    parent = entry.parent
    for moved in reversed(inner) if above is entry else ():
        assert _writer
        depth, serial = parent.path.depth, moved.serial
        own_bits = (serial & _LINEAGE_MASK) << depth * LINEAGE_BITS
        moved.lineage = (parent.lineage | own_bits) & 0xFFFFFFFF
        moved.parent, moved.path = parent, _path(_writer, parent.path, moved.path.text, serial)
        if moved.ending:
            set_parent_path(moved.ending, parent.path.number)
        moved.context = _pack_context(moved.path.number, serial, moved.lineage)
        parent = moved


def mark(name: str, /, **args: object) -> None:
    """Mark an instant on this thread."""
    if _writer:
        _writer.begin(_writer.this_thread(), EventKind.MARK, Name(as_text(name)), args, encode)


def counter(name: str, value: SupportsFloat) -> None:
    """Set a counter of the user's own, which keeps this value until it is set again."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise VktraceError(
            f"The counter {as_text(name)!r} cannot take {as_text(value)!r}. Give it one number."
        ) from None
    if _writer:
        _writer.sample(as_text(name), number)
