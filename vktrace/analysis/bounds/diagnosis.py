"""Says what limits each cohort of dispatches, with the evidence. `_verdict` orders the rules."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vktrace.analysis.bounds import roofs
from vktrace.analysis.bounds.cohorts import Cohort, find_cohorts
from vktrace.analysis.bounds.occupancy import Occupancy, occupancy_of
from vktrace.analysis.bounds.roofs import Use
from vktrace.columns import ABSENT, I64, StringTable, optional, pick
from vktrace.timeline.attributes import Choices, with_attributes
from vktrace.timeline.model import TimelineData
from vktrace.timeline.peaks import Peaks
from vktrace.timeline.window import inside_ns
from vktrace.units import format_time, plural

UNCLEAR = "unclear"
BOUNDS = ("memory", "compute", "launch", "parallelism", UNCLEAR)

_NEAR = 0.5  # of a peak: then nothing else could make the dispatch twice as fast
_BEYOND_BELIEF = 1.5  # of a roof: the driver must have left out some of the counted work
_LEAST_INSTRUCTION_SHARE = 1.0  # since a driver may well remove half of them
# In launches. A pair of timestamps also holds the launch itself, and draining the device.
_BRIEF, _BRIEF_WITH_STAMPS = 1.5, 4
_FASTEST_CLOCK_HZ = 3e9  # of any GPU, so that a peak gives the fewest lanes that it can have
_INVOCATIONS_A_LANE = 2  # fewer cannot cover even the latency of arithmetic
_MOSTLY_IDLE = 0.5  # of a subgroup's lanes
_UNEVEN = 2  # times the quick runs
_WAKING_NS = 1_000_000_000  # of work, in which a GPU may keep its idle clock; an H200 took a fifth


@dataclass(frozen=True)
class Diagnosis:
    """Of a cohort. All but `count`, `total_ns` and `share` are of its typical dispatch."""

    title: str
    shape: str | None
    device: int  # its place in the timeline's devices
    count: int
    total_ns: int
    share: float | None  # of the GPU time of all commands
    time_ns: int | None
    bound: str  # one of BOUNDS
    evidence: str
    remedy: str
    roof_ns: float | None  # its time if memory or arithmetic ran at the peak
    bytes_distinct_per_s: float | None
    flops_per_s: float | None
    memory_share: float | None
    arithmetic_share: float | None
    active_share: float | None  # of lanes
    occupancy: Occupancy | None
    work: dict[str, int]


class _Verdict(NamedTuple):
    bound: str
    evidence: str
    remedy: str = ""


def diagnose(timeline: TimelineData) -> tuple[list[Diagnosis], I64]:
    """The diagnoses, and each command's place among them or ABSENT. Inflated times give none."""
    if timeline.inspected or not len(timeline.tallies):
        return [], np.broadcast_to(ABSENT, len(timeline.commands))
    cohorts, of_commands = find_cohorts(timeline)
    commands = timeline.commands
    gpu_ns = int(inside_ns(timeline, commands.start_ns, commands.end_ns)[commands.in_totals].sum())
    diagnoses = [_diagnosis(c, timeline.devices.index(c.device), gpu_ns) for c in cohorts]
    if gpu_ns < _WAKING_NS:
        diagnoses = _doubting_the_clock(timeline, diagnoses)
    return diagnoses, of_commands


def _doubting_the_clock(timeline: TimelineData, diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """After little work, only a kernel near some peak shows that the GPU had its full clock."""
    awake = {each.device for each in diagnoses if each.bound in ("memory", "compute")}
    doubt = " The GPU also worked so briefly that it may have kept its idle clock: run it longer."

    def is_doubtful(each: Diagnosis) -> bool:
        is_gpu = not timeline.devices[each.device].software
        has_far_roof = each.bound == UNCLEAR and each.roof_ns is not None
        return has_far_roof and is_gpu and each.device not in awake

    return [replace(d, remedy=d.remedy + doubt) if is_doubtful(d) else d for d in diagnoses]


def costliest_first(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    return sorted((each for each in diagnoses if each.count), key=lambda each: -each.total_ns)


def with_bounds(timeline: TimelineData) -> TimelineData:
    """Give each dispatch its cohort's figures as attributes, which every output shows."""
    diagnoses, of_commands = diagnose(timeline)
    rows, strings = np.flatnonzero(of_commands != ABSENT), StringTable(timeline.strings)
    attributes = {}
    for name in "bound", "roof_ns", "memory_share", "arithmetic_share":
        values = [getattr(diagnosis, name) for diagnosis in diagnoses]
        values = [round(value, 3) if isinstance(value, float) else value for value in values]
        known = np.array([value is not None for value in values], bool)[of_commands[rows]]
        attributes[name] = Choices(values, np.where(known, of_commands[rows], ABSENT))
    commands = with_attributes(timeline.commands, strings, rows, **attributes)
    return replace(timeline, commands=commands, strings=strings.strings)


def bound_columns(
    timeline: TimelineData, rows: I64, groups: I64, time_ns: I64, count: int
) -> dict[str, list[Any]]:
    """The `bound` and `roof_ns` of each group of some timed commands."""
    diagnoses, of_commands = diagnose(timeline)
    own = of_commands[rows]
    bound = pick(np.array([BOUNDS.index(each.bound) for each in diagnoses], int), own)
    by_bound = [np.bincount(groups, time_ns * (bound == n), count) for n in range(len(BOUNDS))]
    bounds = list(map(_prevailing, np.transpose(by_bound).tolist()))
    shares = [
        d.roof_ns / d.time_ns if d.roof_ns is not None and d.time_ns else None for d in diagnoses
    ]
    roof_ns = np.bincount(groups, time_ns * pick(np.array(shares, float), own, np.nan), count)
    has_time = np.bincount(groups, minlength=count) > 0
    return {"bound": bounds, "roof_ns": optional(np.where(has_time, roof_ns, np.nan))}


def _prevailing(times_ns: list[float]) -> str | None:
    """The bound that has over half of the time, given that of each."""
    most_ns = max(times_ns)
    if not most_ns:
        return None
    return BOUNDS[times_ns.index(most_ns)] if 2 * most_ns > sum(times_ns) else UNCLEAR


def _diagnosis(cohort: Cohort, device: int, gpu_ns: int) -> Diagnosis:
    work, peaks, time_ns = cohort.work, cohort.device.peaks, cohort.time_ns
    memory = arithmetic = roof_ns = None
    if not time_ns:
        verdict = _Verdict(UNCLEAR, "It has no time of its own.", "Use `--timing commands`.")
    elif not peaks:
        verdict = _Verdict(UNCLEAR, "The peaks of its device are not known.")
    else:
        memory = roofs.memory_use(cohort, time_ns / 1e9, peaks)
        arithmetic = roofs.arithmetic_use(cohort, time_ns / 1e9, peaks)
        known = [use for use in (memory, arithmetic) if use]
        verdict = _verdict(cohort, time_ns, peaks, known)
        if memory and arithmetic and (share := _nearest(known).share) <= _BEYOND_BELIEF:
            roof_ns = time_ns * min(share, 1.0)

    def rate(count: str) -> float | None:
        return work[count] * 1e9 / time_ns if time_ns and count in work else None

    return Diagnosis(
        title=cohort.title,
        shape="×".join(map(str, cohort.groups)) or None,
        device=device,
        count=cohort.count,
        total_ns=cohort.total_ns,
        share=cohort.total_ns / gpu_ns if cohort.total_ns and gpu_ns else None,
        time_ns=time_ns,
        **verdict._asdict(),
        roof_ns=roof_ns,
        bytes_distinct_per_s=rate("bytes_distinct"),
        flops_per_s=rate("flops"),
        memory_share=memory.share if memory else None,
        arithmetic_share=arithmetic.share if arithmetic else None,
        active_share=_active_share(cohort),
        occupancy=occupancy_of(cohort),
        work=work,
    )


def _verdict(cohort: Cohort, time_ns: int, peaks: Peaks, at_roofs: list[Use]) -> _Verdict:
    """The surest evidence goes first. The driver changes the number of instructions most."""
    seconds = time_ns / 1e9
    believable = [use for use in at_roofs if use.share <= _BEYOND_BELIEF]
    traffic = list(roofs.traffic_uses(cohort, seconds, peaks))
    starting = roofs.starting_use(cohort, seconds, peaks)
    instructions = roofs.instruction_use(cohort, seconds, peaks)
    full = instructions if instructions and instructions.share >= _LEAST_INSTRUCTION_SHARE else None
    return (
        _at_a_peak(*believable)
        or _too_brief(cohort, time_ns, peaks)
        or _beyond_belief(at_roofs)
        or _too_few_invocations(cohort, peaks)
        or _at_a_peak(roofs.joint_memory_use(cohort, seconds, peaks))
        or _at_a_peak(*traffic, starting)
        or _idle_lanes(cohort, full)
        or _at_a_peak(full)
        or _unclear(cohort, [*at_roofs, *traffic], instructions)
    )


def _nearest(uses: list[Use]) -> Use:
    return max(uses, key=lambda use: use.share)


def _at_a_peak(*uses: Use | None) -> _Verdict | None:
    if not (near := [use for use in uses if use and use.share >= _NEAR]):
        return None
    use = _nearest(near)
    return _Verdict(use.bound, f"It {use.evidence}.", use.remedy)


def _too_brief(cohort: Cohort, time_ns: int, peaks: Peaks) -> _Verdict | None:
    if time_ns > peaks.launch_ns * (_BRIEF_WITH_STAMPS if cohort.includes_launch else _BRIEF):
        return None
    return _Verdict(
        "launch",
        f"It takes {format_time(time_ns)} {'with' if cohort.includes_launch else 'without'} its "
        f"launch, and launching an empty kernel takes {format_time(peaks.launch_ns)}.",
        "Fuse it with the kernels beside it, or give each dispatch more to do.",
    )


def _beyond_belief(at_roofs: list[Use]) -> _Verdict | None:
    if not at_roofs or (use := _nearest(at_roofs)).share <= _BEYOND_BELIEF:
        return None
    return _Verdict(
        UNCLEAR,
        f"By its counts it {use.evidence}, so the driver leaves some of that work out.",
        "If the device was busy when its peaks were measured, use `--measure-peaks`.",
    )


def _too_few_invocations(cohort: Cohort, peaks: Peaks) -> _Verdict | None:
    groups, units = roofs.workgroups_of(cohort), cohort.device.compute_units
    invocations = cohort.work.get("invocations")
    lanes = peaks.operations_per_second.get("float32", 0) / 2 / _FASTEST_CLOCK_HZ
    if groups and groups <= _NEAR * units:
        evidence = f"It has {plural(groups, 'workgroup')} for {units} compute units."
    elif invocations and invocations < _INVOCATIONS_A_LANE * lanes:
        evidence = f"It has {plural(invocations, 'invocation')} for {lanes:,.0f} lanes or more."
    else:
        return None
    return _Verdict("parallelism", evidence, "Split its work among more workgroups.")


def _idle_lanes(cohort: Cohort, instructions: Use | None) -> _Verdict | None:
    active = _active_share(cohort)
    if not instructions or active is None or active >= _MOSTLY_IDLE:
        return None
    subgroup_size = cohort.work.get("subgroup_size", 0)
    remedy = "Let neighbouring invocations take the same branches, and loop equally often."
    if 0 < math.prod(cohort.kernel.local_size or [0]) < subgroup_size:
        remedy = f"Give each workgroup a multiple of {subgroup_size} invocations."
    evidence = f"It {instructions.evidence}, but only {active:.0%} of its lanes are active."
    return _Verdict("parallelism", evidence, remedy)


def _unclear(cohort: Cohort, uses: list[Use], instructions: Use | None) -> _Verdict:
    evidence = "It is near no peak"
    if uses:
        evidence += f": the nearest is that of {_nearest(uses).name}, at {_nearest(uses).share:.0%}"
    if cohort.in_slow_start:
        remedy = "It ran only before the device reached its full speed. Run it again later."
    elif cohort.overlapped:
        remedy = "It shared the device with other commands; `--timing commands` runs it alone."
    elif cohort.is_first_run:
        remedy = "This was its first run, which may hold compilation. Run it several times."
    elif (cohort.time_ns or 0) >= _UNEVEN * cohort.quick_ns:
        evidence += f". But a tenth of its runs do the same work in {format_time(cohort.quick_ns)}"
        remedy = "Look for what differs in the others: the data, other programs or the GPU's clock."
    elif instructions and instructions.share >= _NEAR:
        evidence += f". But it {instructions.evidence}"
        remedy = f"That may be its limit. {instructions.remedy}"
    else:
        waits = ["scattered or dependent reads"]
        waits += [name for name in ("atomics", "workgroup_barriers") if cohort.work.get(name)]
        remedy = f"It may be waiting for {', or '.join(waits).replace('_', ' ')}."
    return _Verdict(UNCLEAR, f"{evidence}.", remedy)


def _active_share(cohort: Cohort) -> float | None:
    work = cohort.work
    known = work.get("lane_slots") and "instructions" in work
    return work["instructions"] / work["lane_slots"] if known else None
