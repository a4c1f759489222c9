"""The time that figures and findings are about, and how much of it a change could save."""

from functools import cached_property

import numpy as np

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import GPU_PARTS, Part
from vktrace.columns import ABSENT, I32, I64, Mask, among, groups, pick, sum_by
from vktrace.timeline.intervals import covered_before_ns, union
from vktrace.timeline.owners import process_of_submissions


class Scope:
    """The steady steps or, where there are none, the whole run. Times are sums over all of it."""

    def __init__(self, analysis: StepAnalysis) -> None:
        self.analysis, self.timeline = analysis, analysis.timeline
        found, path = analysis.found, analysis.path
        steady = found.table.steady
        self.steps = int(np.count_nonzero(steady))
        first_ns, last_ns = analysis.bounds_ns
        self._stretches_ns = (
            union(found.table.start_ns[steady], found.table.end_ns[steady])
            if self.steps
            else (np.array([first_ns]), np.array([last_ns]))
        )
        self.total_ns = int((self._stretches_ns[1] - self._stretches_ns[0]).sum())
        inside = np.append(steady, False) if self.steps else np.ones(len(steady) + 1, np.bool_)
        self.submissions: Mask = inside[found.of_submissions]
        self.commands: Mask = inside[found.of_commands]
        # For each piece of the path; none for those outside.
        self.piece_ns: I64 = path.duration_ns * inside[path.step]
        self.parts_ns = sum_by(path.part, self.piece_ns, len(Part))

    def of_parts_ns(self, *parts: Part) -> int:
        return int(self.parts_ns[list(parts)].sum())

    def covered_ns(self, start_ns: I64, end_ns: I64) -> int:
        """How much of the scope at least one of the intervals covers."""
        from_ns, to_ns = covered_before_ns(*union(start_ns, end_ns), np.stack(self._stretches_ns))
        return int((to_ns - from_ns).sum())

    @cached_property
    def command_ns(self) -> I64:
        """For each command in the scope, the time that it adds to totals; none for the others."""
        commands = self.timeline.commands
        return (commands.end_ns - commands.start_ns) * (self.commands & commands.in_totals)

    def queues_of(self, commands: I64) -> I32:
        submissions = pick(self.timeline.commands.submission, commands)
        return pick(self.timeline.submissions.queue, submissions)

    @cached_property
    def on_path_ns(self) -> I64:
        """For each command, how much of its time lies on the path and in the scope."""
        path = self.analysis.path
        running_ns = self.piece_ns * among(path.part, GPU_PARTS)
        return sum_by(path.command, running_ns, len(self.timeline.commands))

    @cached_property
    def host_busy_ns(self) -> int:
        waits_ns = self.of_parts_ns(Part.OTHER_WAITS)
        return self.total_ns - self.covered_ns(*self.analysis.blocked_ns) - waits_ns

    @cached_property
    def _queues_ns(self) -> tuple[I64, int]:
        """How long each queue was busy, and how long none had anything in flight."""
        submissions = self.timeline.submissions
        own = process_of_submissions(self.timeline) == self.analysis.found.process
        own &= submissions.start_ns != ABSENT
        busy_ns = np.zeros(len(self.timeline.queues), np.int64)
        for queue, rows in groups(submissions.queue, own):
            busy_ns[queue] = self.covered_ns(submissions.start_ns[rows], submissions.end_ns[rows])
        flying_ns = self.covered_ns(submissions.submit_ns[own], submissions.end_ns[own])
        return busy_ns, self.total_ns - flying_ns

    def host_gain_ns(self, on_path_ns: int) -> int:
        """What taking host time off the path could save, before the busiest queue limits it."""
        return min(on_path_ns, self.total_ns - int(self._queues_ns[0].max(initial=0)))

    @cached_property
    def room_ns(self) -> I64:
        """For each queue, what taking work off it could save, before hidden work limits it.

        The host's work remains. So does that of any other queue, and the time in which the whole
        GPU has nothing to do.
        """
        busy_ns, empty_ns = self._queues_ns
        others_ns = np.where(np.eye(len(busy_ns), dtype=np.bool_), 0, busy_ns).max(1, initial=0)
        room_ns: I64 = self.total_ns - np.maximum(others_ns + empty_ns, self.host_busy_ns)
        return room_ns.clip(0)

    def gpu_gain_ns(self, commands: I64, on_path_ns: I64) -> int:
        """What it could save to take that much time off the path for each of these commands."""
        by_queue_ns = sum_by(self.queues_of(commands), on_path_ns, len(self.room_ns))
        return int(np.minimum(by_queue_ns, self.room_ns).sum())
