"""The figures of the steady step, with which a summary leads."""

from dataclasses import dataclass, replace

import numpy as np

from vktrace.analysis.steps.pace import is_paced
from vktrace.analysis.steps.parts import BOUNDS, GPU_PARTS, HOST_PARTS, Part
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.slow import SlowStep, slowest_steps, typical_steps
from vktrace.analysis.workloads import titles
from vktrace.columns import ABSENT, SortedGroups, pick, sum_by
from vktrace.timeline import notices
from vktrace.timeline.steps.kinds import MOST_KINDS
from vktrace.timeline.steps.table import Phase
from vktrace.units import format_share


@dataclass(frozen=True)
class StepKernel:
    """A kernel, or another kind of command, in the mean steady step."""

    title: str
    count: float
    time_ns: int
    path_ns: int  # of that time, on the critical path
    hidden_ns: int  # and the rest
    gain_ns: int  # the most that a step would gain if it took no time


@dataclass(frozen=True)
class OtherKind:
    kind: int
    count: int
    median_ns: float
    costliest: str | None  # of its kernels that the steady steps do not run


@dataclass(frozen=True)
class StepSummary:
    """Counts and times are those of the steady steps. Shares of a step are means."""

    count: int
    found_by: str
    name: str | None  # of the span or label
    noun: str  # "frame" or "step"
    mean_ns: int
    median_ns: float
    p99_ns: float
    per_s: float | None  # None under --inspect, whose times are inflated
    bound: str  # a key of BOUNDS, or "pace"
    verdict: str
    parts: dict[str, int]  # of the critical path, by Part; they add up to `mean_ns`
    own_code: dict[str, int]  # of that part, what lay in each span or Python function
    recording_measured: bool  # if not, recording counts as the program's own code
    hidden: dict[str, int]  # "kernels", "transfers" and "host" time that is off the path
    kernels: list[StepKernel]  # costliest first
    typical_index: int  # among all steps, the one nearest to the median
    slowest: list[SlowStep]
    start_up_ns: int
    warm_up_count: int
    warm_up_ns: int
    pause_count: int
    pause_ns: int
    other_kinds: list[OtherKind]

    @property
    def main_own_code(self) -> str | None:
        """The span or function that holds most of the program's own time, if one does."""
        name, time_ns = next(iter(self.own_code.items()), (None, 0))
        telling = name != self.name  # the step's own span says nothing of where in it
        return name if telling and 2 * time_ns >= self.parts[Part.OWN_CODE.key] else None


def summarise_steps(scope: Scope) -> StepSummary | None:
    analysis, found, count = scope.analysis, scope.analysis.found, scope.steps
    if not count or not found.found_by or scope.total_ns < count:
        return None
    steps, duration_ns = found.table, found.table.duration_ns
    median_ns, p99_ns = np.quantile(duration_ns[steps.steady], (0.5, 0.99)).tolist()
    # Rounding the running sum keeps the parts adding up exactly.
    parts_ns = np.diff((np.cumsum(scope.parts_ns) + count // 2) // count, prepend=0).tolist()
    bound = max(BOUNDS, key=lambda name: scope.of_parts_ns(*BOUNDS[name]))
    if bound != "present" and is_paced(scope):
        bound = "pace"
    typical, warming = typical_steps(analysis), steps.phase == Phase.WARM_UP
    pause_ns = steps.start_ns[1:] - steps.end_ns[:-1]
    before_steps_ns = max(int(steps.start_ns[0]) - analysis.bounds_ns[0], 0)
    summary = StepSummary(
        count=count,
        found_by=found.found_by,
        name=found.name,
        noun=found.noun,
        mean_ns=sum(parts_ns),
        median_ns=median_ns,
        p99_ns=p99_ns,
        per_s=None if scope.timeline.inspected else 1e9 * count / scope.total_ns,
        bound=bound,
        verdict="",
        parts={part.key: parts_ns[part] for part in Part},
        own_code={name: time_ns // count for name, time_ns in _own_code_ns(scope).items()},
        recording_measured=scope.timeline.recording_measured,
        hidden=_hidden(scope),
        kernels=_kernels(scope),
        typical_index=int(typical[0]),
        slowest=slowest_steps(analysis, typical),
        start_up_ns=0 if notices.RECENT.is_in(scope.timeline) else before_steps_ns,
        warm_up_count=int(np.count_nonzero(warming)),
        warm_up_ns=int(duration_ns[warming].sum()),
        pause_count=int(np.count_nonzero(pause_ns)),
        pause_ns=int(pause_ns.sum()),
        other_kinds=_other_kinds(scope),
    )
    return replace(summary, verdict=_verdict(summary))


def _own_code_ns(scope: Scope) -> dict[str, int]:
    """The program's own time on the path, by innermost span or function, costliest first."""
    path, timeline = scope.analysis.path, scope.timeline
    pieces = np.flatnonzero((path.part == Part.OWN_CODE) & (path.host != ABSENT))
    names = timeline.host.name[path.host[pieces]]
    sums_ns = sum_by(names, scope.piece_ns[pieces], len(timeline.strings))
    used = np.flatnonzero(sums_ns)
    return {timeline.strings[n]: int(sums_ns[n]) for n in used[np.argsort(-sums_ns[used])].tolist()}


def _kernels(scope: Scope) -> list[StepKernel]:
    workload_of, workloads = scope.analysis.workloads
    count = len(workloads)
    runs = sum_by(workload_of, scope.commands & scope.timeline.commands.in_totals, count)
    time_ns = sum_by(workload_of, scope.command_ns, count)
    path_ns = np.minimum(sum_by(workload_of, scope.on_path_ns, count), time_ns)
    example = np.full(count, ABSENT)  # of its runs on the path, whose queue stands for all
    on_path = np.flatnonzero(scope.on_path_ns)
    example[workload_of[on_path]] = on_path
    queue = scope.queues_of(example)
    gain_ns = np.minimum(path_ns, pick(scope.room_ns, queue, 0))
    means_ns = (np.stack([time_ns, path_ns, time_ns - path_ns, gain_ns], 1) // scope.steps).tolist()
    names = titles(workloads)
    return [
        StepKernel(names[number], int(runs[number]) / scope.steps, *means_ns[number])
        for number in np.argsort(-time_ns, kind="stable").tolist()
        if runs[number]
    ]


def _hidden(scope: Scope) -> dict[str, int]:
    all_ns = sum_by(scope.analysis.command_parts, scope.command_ns, len(Part))
    hidden_ns = {part.key: int(all_ns[part] - scope.parts_ns[part]) for part in GPU_PARTS}
    on_path = (*HOST_PARTS, Part.SUBMITTING, Part.WAKING, Part.PRESENTING, Part.REWRITING)
    hidden_ns["host"] = scope.host_busy_ns - scope.of_parts_ns(*on_path)
    return {key: max(time_ns, 0) // scope.steps for key, time_ns in hidden_ns.items()}


def _verdict(steps: StepSummary) -> str:
    noun, bound = steps.noun, steps.bound
    if bound == "pace":
        return (
            f"A {noun} is held to a fixed pace by a limiter, vsync, its input or another thread. "
            "Time that is saved in its work would be spent waiting."
        )
    times_ns = {part: steps.parts[part.key] for part in BOUNDS[bound]}
    share = format_share(sum(times_ns.values()) / steps.mean_ns)
    if bound == "present":
        return f"A {noun} is bound by presenting, which takes {share} of it, as under vsync."
    if bound == "unclear":
        return f"What bounds a {noun} is unclear: {share} of it is untimed work and other waits."
    part = max(times_ns, key=times_ns.__getitem__)
    name, time_ns = part.title, times_ns[part]
    if bound == "gpu" and steps.kernels:
        kernel = max(steps.kernels, key=lambda kernel: kernel.path_ns)
        name, time_ns = kernel.title, kernel.path_ns
    elif part == Part.OWN_CODE and (named := steps.main_own_code):
        name, time_ns = named, steps.own_code[named]
    subject = {"gpu": "the GPU", "host": "the host", "launch": "launching"}[bound]
    largest = f"{name} ({format_share(time_ns / steps.mean_ns)})"
    verdict = f"A {noun} is bound by {subject}, which takes {share} of it, above all in {largest}."
    return verdict + (" That may be work or sleep." if part == Part.OWN_CODE else "")


def _other_kinds(scope: Scope) -> list[OtherKind]:
    analysis = scope.analysis
    steps, commands = analysis.found.table, analysis.timeline.commands
    other = steps.phase == Phase.OTHER
    if not other.any():
        return []
    workload_of, workloads = analysis.workloads
    times = SortedGroups(steps.kind[other], steps.duration_ns[other], MOST_KINDS)
    kind_of = pick(np.where(other, steps.kind, ABSENT), analysis.found.of_commands)
    distinctive = sum_by(workload_of, scope.commands, len(workloads)) == 0
    medians_ns, names, kinds = times.quantile(0.5), titles(workloads), []
    for kind in np.flatnonzero(times.sizes).tolist():
        rows = np.flatnonzero((kind_of == kind) & commands.in_totals)
        time_ns = commands.end_ns[rows] - commands.start_ns[rows]
        sums_ns = sum_by(workload_of[rows], time_ns, len(workloads)) * distinctive
        costliest = names[sums_ns.argmax()] if sums_ns.any() else None
        kinds.append(OtherKind(kind, int(times.sizes[kind]), float(medians_ns[kind]), costliest))
    return kinds
