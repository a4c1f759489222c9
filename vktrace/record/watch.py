"""Stays beside the program until it has ended, and then beside whatever it left running."""

import os
import time
from collections.abc import Callable, Collection

from vktrace import system
from vktrace.capture.folder import CaptureFolder, is_running
from vktrace.capture.missed import Cause, Missed
from vktrace.record.arrivals import Arrivals
from vktrace.record.census import Census
from vktrace.record.signals import PASSED_ON, WATCHED, Relay, asks_to_stop
from vktrace.text import some

PATIENCE_S = 10.0  # for a leftover to begin using Vulkan
_GRACE_S = 2.0  # for work in flight, once the program was told to stop or the window has closed
_UNSAID_S = 0.5  # helpers that end with their program are not worth a line
_SHORTEST_REST_S, _LONGEST_REST_S = 0.01, 0.5
_REST_FOR_EACH_WORK = 50  # so that watching takes 2% of a core at most


class Watch:
    def __init__(
        self,
        child: int,
        strangers: Collection[int],
        capture: CaptureFolder,
        arrivals: Arrivals,
        relay: Relay,
        window_closed: Callable[[], None],
    ) -> None:
        """`strangers` are the children that this process had before the program."""
        self.census = Census(capture.path)
        self.stop_signal: int | None = None  # the one that ended the wait for leftovers
        self._child, self._strangers = child, strangers
        self._capture, self._arrivals, self._relay = capture, arrivals, relay
        self._window_closed = window_closed
        self._processes: list[int] = []
        self._window_is_open = True
        self._started_s = self._next_look_s = time.monotonic()
        self._told_to_stop_s = -PATIENCE_S

    def until_program_ends(self) -> int:
        """Return its exit code, or minus the signal that ended it."""
        control = self._capture.control
        while not control.exited:
            if received := self._rest():
                self._relay.pass_on(*received)
                if asks_to_stop(received[0]):
                    self._told_to_stop_s = time.monotonic()
            self._catch_up()
        exit_code: int = control.exit_code
        return exit_code

    def until_leftovers_end(self, say: Callable[[str], None]) -> None:
        """Wait for all that have used Vulkan, and a while for the rest, which may be about to."""
        began_s = last_use_s = self._started_s = time.monotonic()
        was_stopped = began_s - self._told_to_stop_s < PATIENCE_S
        said = False
        self._look()
        while self._processes:
            now_s, wants_more = time.monotonic(), self._window_is_open and not was_stopped
            if wants_more and any(map(self._has_used_vulkan, self._processes)):
                last_use_s = now_s
            if now_s - last_use_s > (PATIENCE_S if wants_more else _GRACE_S):
                break
            if not said and now_s - began_s > _UNSAID_S:
                said = True
                names = some([f"{system.name_of(pid)} ({pid})" for pid in self._processes])
                say(f"waiting for what the program left running: {names}. Ctrl-C stops waiting.")
            if (received := self._rest()) and asks_to_stop(received[0]):
                self.stop_signal = received[0]
                break
            self._catch_up()
            self._processes = self._descendants()
        self._catch_up()
        if self._window_is_open:
            self._note_abandoned()

    def _rest(self) -> tuple[int, bool] | None:
        """Until the next look, the window's end or a signal. Gives a signal for the program."""
        until_s = self._next_look_s
        if self._window_is_open:
            until_s = min(until_s, self._capture.control.until_ns / 1e9)
        received = system.next_signal(WATCHED, max(until_s - time.monotonic(), 0))
        return received if received and received[0] in PASSED_ON else None

    def _catch_up(self) -> None:
        control, reaped = self._capture.control, system.reap()
        if self._child in reaped and not control.exited:
            control.exit_code, control.exited = reaped[self._child], True
        self._arrivals.serve()
        self._arrivals.note_exits(reaped)
        if self._window_is_open and time.monotonic_ns() >= control.until_ns:
            self._close_window()
        if time.monotonic() >= self._next_look_s:
            self._look()

    def _close_window(self) -> None:
        """How a process ends from now on says nothing about the trace."""
        self._window_is_open = False
        self._capture.control.outlasted_window = not self._capture.control.exited
        for folder, header in self._capture.process_headers().items():
            header.outlasted_window = is_running(folder)
        self._window_closed()

    def _look(self) -> None:
        """Often at first, since a short program must be seen too, and then less and less."""
        before_s = time.thread_time()
        self._arrivals.look_for_exits()
        self._processes = self._descendants()
        if self._window_is_open:
            self.census.look_at(pid for pid in self._processes if pid not in self._arrivals.running)
        work_s, now_s = time.thread_time() - before_s, time.monotonic()
        rest_s = min(max((now_s - self._started_s) / 10, _SHORTEST_REST_S), _LONGEST_REST_S)
        self._next_look_s = now_s + max(rest_s, work_s * _REST_FOR_EACH_WORK)

    def _descendants(self) -> list[int]:
        others = {*self._strangers, self._relay.witness_pid}
        return system.with_descendants(sorted(set(system.children_of(os.getpid())) - others))

    def _has_used_vulkan(self, pid: int) -> bool:
        return self.census.has_used_vulkan(pid, self._arrivals.running)

    def _note_abandoned(self) -> None:
        for pid in self._descendants():
            if not self._has_used_vulkan(pid) and (name := system.name_of(pid)):
                self.census.note_unless_missed(Missed(pid, name, Cause.NOT_AWAITED))
