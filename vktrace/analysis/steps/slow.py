"""Explains the slowest steps, by what they hold more of than typical ones do."""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import GPU_PARTS, HOST_PARTS, Part
from vktrace.analysis.steps.path import Path
from vktrace.analysis.workloads import titles
from vktrace.columns import ABSENT, I64, Mask, among, number_distinct, pick, sum_by
from vktrace.timeline.titles import kernel_titles
from vktrace.units import format_time

_LISTED = 5
_MOST_TYPICAL = 16
_NEARLY = 0.8
# Timed in the shader, a kernel starts only once it is compiled.
_MAY_HOLD_COMPILING = (Part.KERNELS, Part.GAPS, Part.QUEUE_LATENCY)

Cause = tuple[Part, str]  # with the name of a kernel, span or function, if it has one


@dataclass(frozen=True)
class SlowStep:
    index: int  # among all steps
    start_ns: int
    duration_ns: int
    part: str  # that grew the most
    name: str | None  # of the kernel, span or function in which it did
    extra_ns: int  # by how much
    cause: str  # the same in words


def typical_steps(analysis: StepAnalysis) -> I64:
    """The steady steps whose times are nearest to the median, nearest first."""
    steps = analysis.found.table
    steady = np.flatnonzero(steps.steady)
    off_ns = np.abs(steps.duration_ns[steady] - np.median(steps.duration_ns[steady]))
    return steady[_least(off_ns, min(_MOST_TYPICAL, (len(steady) + 1) // 2))]


def slowest_steps(analysis: StepAnalysis, typical: I64) -> list[SlowStep]:
    found, commands = analysis.found, analysis.timeline.commands
    steps, duration_ns = found.table, found.table.duration_ns
    slower = np.flatnonzero(steps.steady & (duration_ns > duration_ns[typical].mean()))
    slowest = slower[_least(-duration_ns[slower], _LISTED)]
    wanted = np.zeros(len(steps) + 1, np.bool_)
    wanted[slowest] = wanted[typical] = True
    path = analysis.path.take(wanted[analysis.path.step])
    ran = np.flatnonzero(wanted[found.of_commands] & commands.in_totals)
    runs = Path.of(
        len(ran),
        start_ns=commands.start_ns[ran],
        end_ns=commands.end_ns[ran],
        step=found.of_commands[ran],
        part=analysis.command_parts[ran],
        command=ran,
    )
    on_path, in_commands = (_Excess(analysis, pieces, wanted, typical) for pieces in (path, runs))
    listed, first_runs = [], _first_runs(analysis)
    for index in slowest.tolist():
        cause, extra_ns = on_path.largest(index)
        # A step ends with its last kernel, even where the host is so far ahead that it hides it.
        kernel, kernel_ns = in_commands.largest(index)
        if cause[0] not in GPU_PARTS and kernel_ns >= _NEARLY * extra_ns:
            cause, extra_ns = kernel, kernel_ns
        words = _in_words(*cause, extra_ns, usual=cause in on_path.usual | in_commands.usual)
        words += first_runs.get(index, "") if cause[0] in _MAY_HOLD_COMPILING else ""
        words += _next_call(analysis, path, index) if cause[0] == Part.OWN_CODE else ""
        times = int(steps.start_ns[index]), int(duration_ns[index])
        listed.append(SlowStep(index, *times, cause[0].key, cause[1] or None, extra_ns, words))
    return listed


def _least(values: I64, count: int) -> I64:
    some = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return some[np.argsort(values[some], kind="stable")]


class _Excess:
    def __init__(self, analysis: StepAnalysis, pieces: Path, wanted: Mask, typical: I64) -> None:
        """`pieces` are those of the `wanted` steps, each of which gets a row of sums."""
        numbers, self._causes = causes_of(analysis, pieces)
        self._parts = np.array([part for part, _ in self._causes], np.uint8)
        self._row_of_step = np.cumsum(wanted) - 1
        rows, columns = int(wanted.sum()), len(self._causes)
        cells = self._row_of_step[pieces.step] * columns + numbers
        self._sums_ns = sum_by(cells, pieces.duration_ns, rows * columns).reshape(rows, columns)
        self._usual_ns = self._sums_ns[self._row_of_step[typical]].sum(axis=0) // len(typical)
        self.usual = {self._causes[number] for number in np.flatnonzero(self._usual_ns)}

    def largest(self, step: int) -> tuple[Cause, int]:
        """The part that grew the most, with the name in it that did, and by how much."""
        if not self._causes:
            return (Part.KERNELS, ""), 0
        extra_ns = self._sums_ns[self._row_of_step[step]] - self._usual_ns
        parts = np.unique(self._parts)
        grown_ns = sum_by(self._parts, extra_ns, len(Part))
        part = Part(parts[grown_ns[parts].argmax()])
        own = np.flatnonzero(self._parts == part)
        most = own[extra_ns[own].argmax()]
        cause, time_ns, part_ns = self._causes[most], int(extra_ns[most]), int(grown_ns[part])
        return (cause, time_ns) if 2 * time_ns >= part_ns else ((part, ""), part_ns)


def causes_of(analysis: StepAnalysis, pieces: Path) -> tuple[I64, list[Cause]]:
    """Each piece's place in a list of causes."""
    timeline, (workload_of, workloads) = analysis.timeline, analysis.workloads
    subjects = np.where(among(pieces.part, GPU_PARTS), pick(workload_of, pieces.command), ABSENT)
    names = dict.fromkeys(GPU_PARTS, titles(workloads))
    if len(own := np.flatnonzero(pieces.part == Part.OWN_CODE)):
        subjects[own] = pick(timeline.host.name, pieces.host[own])
        names[Part.OWN_CODE] = timeline.strings
    if len(compiles := np.flatnonzero(pieces.part == Part.COMPILING)):
        subjects[compiles] = pick(timeline.host.kernel, pieces.host[compiles])
        names[Part.COMPILING] = kernel_titles(timeline)
    numbers, firsts = number_distinct(
        pieces.part.astype(int) * (subjects.max(initial=0) + 2) + subjects
    )
    parts = map(Part, pieces.part[firsts].tolist())
    return numbers, [
        (part, "" if subject == ABSENT else names[part][subject])
        for part, subject in zip(parts, subjects[firsts].tolist(), strict=True)
    ]


def _first_runs(analysis: StepAnalysis) -> dict[int, str]:
    """Words for each step in which a kernel first ran, since some drivers compile it then."""
    rows = analysis.first_runs
    names = kernel_titles(analysis.timeline) if len(rows) else []
    steps, kernels = analysis.found.of_commands[rows], analysis.timeline.commands.kernel[rows]
    pairs = zip(steps.tolist(), kernels.tolist(), strict=True)
    return {step: f", as {names[kernel]} first ran" for step, kernel in pairs}


def _next_call(analysis: StepAnalysis, path: Path, step: int) -> str:
    """The Vulkan call that follows the step's longest stretch of the program's own code."""
    timeline, pieces = analysis.timeline, path.take(path.step == step)
    own_ns = pieces.duration_ns * (pieces.part == Part.OWN_CODE)
    later = pieces.start_ns >= pieces.end_ns[own_ns.argmax()]
    calls = pieces.take(later & (pieces.part != Part.OWN_CODE) & (pieces.host != ABSENT))
    if not len(calls):
        return ""
    first = calls.start_ns.argmin()
    name = timeline.host.name[calls.host[first]]
    vague = calls.part[first] == Part.RECORDING or name == ABSENT
    return f", before {Part(calls.part[first]).title if vague else timeline.strings[name]}"


def _in_words(part: Part, name: str, extra_ns: int, usual: bool) -> str:
    time = format_time(extra_ns)
    if part in GPU_PARTS and name and not usual:
        return f"{name} ran for {time}, and does not in a typical step"
    if part in GPU_PARTS:
        return f"{name or 'the ' + part.title} ran {time} longer"
    if part == Part.COMPILING:
        return f"compiling {name or 'pipelines'} took {time}"
    if part in HOST_PARTS:
        place = part.title if part != Part.OWN_CODE else f"in {name or 'its own code'}"
        return f"the host stalled for {time} {place}"
    return f"{part.title} took {time} longer"
