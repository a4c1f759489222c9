"""The spans that are open on a thread, and in each task or greenlet that takes its turn on it."""

import sys
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..capture.records import ThreadContext
from .greenlets import ThreadLocal, follow_greenlets
from .writer import Ending, Name, ThreadState

SPAN_FIELDS = slice(0, ThreadContext.function.offset)


class Entry:
    """One entry into a span. It has no initialiser, since a call would slow every span."""

    __slots__ = (
        "context",
        "ending",
        "in_loop",
        "lineage",
        "parent",
        "path",
        "serial",
        "span",
        "stack",
    )

    span: object  # None once it has ended
    parent: "Entry"
    path: Name
    serial: int
    lineage: int
    context: bytes  # the span fields of its ThreadContext
    stack: "Stack"
    in_loop: bool  # entered by a task or callback of an event loop
    ending: Ending | None


ROOT = Entry()
ROOT.span, ROOT.path, ROOT.lineage, ROOT.in_loop = ROOT, Name(""), 0, False
ROOT.serial = 0
ROOT.context = bytes(SPAN_FIELDS.stop)

task_top: ContextVar[Entry] = ContextVar("vktrace span")
_looping = ThreadLocal()


class Stack:
    __slots__ = ("entries", "follows_greenlets", "thread", "top")

    def __init__(self, thread: ThreadState, depths: int) -> None:
        self.thread = thread
        self.top = ROOT
        self.entries = [0] * depths  # how often each depth was entered
        self.follows_greenlets = False

    def innermost(self, span: object) -> Entry | None:
        entry = self.top
        while entry is not ROOT and entry.span is not span:
            entry = entry.parent
        return None if entry is ROOT else entry

    def switch_to(self, task: Entry | None) -> None:
        """Stand in a task's innermost open span, or else in the one around the event loop."""
        top = task
        if top is None or top.stack is not self:
            top = self.top
            while top.in_loop:
                top = top.parent
        self._stand_in(top)

    def follow_greenlets(self) -> None:
        self.follows_greenlets = follow_greenlets(lambda: self.top, self._stand_in, lambda top: top)

    def _stand_in(self, top: Entry) -> None:
        while top.span is None:
            top = top.parent
        self.top = top
        self.thread.cell[SPAN_FIELDS] = top.context


def follow_event_loop(stack: Stack) -> bool:
    """Whether an event loop is running. If so, the stack is now that of the current task."""
    running_loop = getattr(sys.modules["asyncio"], "_get_running_loop", None)
    if not running_loop or not running_loop():
        return False
    _watch_task_switches()
    _looping.stack = stack
    stack.switch_to(task_top.get(None))
    return True


@cache
def _watch_task_switches() -> None:
    """The layer knows only threads, and asyncio has no hook for a switch of tasks."""
    handle_class = sys.modules["asyncio"].Handle
    run = handle_class._run

    def _run(handle: Any) -> Any:
        if stack := getattr(_looping, "stack", None):
            stack.switch_to(handle._context.get(task_top))
        try:
            return run(handle)
        finally:
            if stack:
                stack.switch_to(None)

    handle_class._run = _run
