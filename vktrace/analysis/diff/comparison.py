"""Tells whether a change made a program's GPU work slower, and decides the gate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from vktrace.analysis.diff.matching import match_work
from vktrace.analysis.diff.runs import QUANTITIES, Run, WorkRun
from vktrace.analysis.diff.timing import (
    Paired,
    Ratio,
    Timings,
    compare_kernels,
    compare_totals,
    pair_shapes,
)
from vktrace.analysis.work import Identity, Work, titles
from vktrace.errors import VktraceError
from vktrace.timeline.model import Category
from vktrace.units import plural

RISK = 0.025  # that any true ratio lies below its interval; the same again above
_TOTAL_SHARE_OF_RISK = 0.2
_DEFAULT_TOLERANCE = 0.05
_ADVISED_RUNS = 5
QUIET_VERDICTS = ("inconclusive", "same", "enclosed", "untimed")
_VERDICTS = ("slower", "faster", "added", "removed", *QUIET_VERDICTS)


@dataclass(frozen=True)
class Gate:
    fail_above: float | None = None  # 0.1 for 10%
    fail_on_more: Sequence[str] = ()  # of QUANTITIES
    fail_on_change: Sequence[str] = ()
    force: bool = False  # compare across devices and timing modes


@dataclass(frozen=True)
class Pair:
    """One figure of each side. None if it is not known, or varies between the runs of its side."""

    base: float | None
    new: float | None

    @property
    def changed(self) -> bool:
        return self.base is not None and self.new is not None and self.base != self.new


@dataclass
class KernelDiff:
    name: str
    title: str
    base_name: str | None
    category: str
    verdict: str  # one of _VERDICTS
    matched_by: str | None
    count: Pair
    amounts: dict[str, Pair]  # for each of QUANTITIES
    statistics: dict[str, Pair]  # from the driver's compiler
    time: Ratio | None = None  # of one call
    unmatched_ns: Pair = Pair(None, None)  # the mean call of an added or removed kernel
    invocations_per_s: Pair = Pair(None, None)
    note: str = ""


@dataclass
class Diff:
    runs: Pair
    gate: Gate
    verdict: str  # on the total
    total: Ratio | None
    amounts: dict[str, Pair]
    peak_memory_bytes: Pair
    kernels: list[KernelDiff]
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why the comparison cannot be trusted
    failures: list[str] = field(default_factory=list)  # why the gate fails

    @property
    def status(self) -> int:
        return 2 if self.problems else 1 if self.failures else 0


def compare(base: list[Run], new: list[Run], gate: Gate, risk: float = RISK) -> Diff:
    notices = list(_mismatches(base, new, gate.force))
    tolerance = _DEFAULT_TOLERANCE if gate.fail_above is None else gate.fail_above
    timings = [Timings(base), Timings(new)]
    kernels, paired = _matched_kernels(timings)
    kernel_risk = risk * (1 - _TOTAL_SHARE_OF_RISK)
    ratios = compare_kernels(timings, list(paired.values()), kernel_risk, 1 + tolerance)
    for (place, item), ratio in zip(paired.items(), ratios, strict=True):
        kernel = kernels[place]
        kernel.time, kernel.verdict = ratio, ratio.verdict(tolerance)
        kernel.note = item.note or (
            "too few calls or ticks" if None in (ratio.low, ratio.high) else ""
        )
    total = compare_totals(timings, risk * _TOTAL_SHARE_OF_RISK)
    diff = Diff(
        runs=Pair(len(base), len(new)),
        gate=gate,
        verdict=total.verdict(tolerance) if total else "untimed",
        total=total,
        amounts={name: _sum(kernel.amounts[name] for kernel in kernels) for name in QUANTITIES},
        peak_memory_bytes=Pair(*(_most(r.peak_memory_bytes for r in side) for side in (base, new))),
        kernels=sorted(kernels, key=_importance),
        notices=notices,
    )
    diff.problems += dict.fromkeys(_problems(diff, [*base, *new]))
    _gate_times(diff, min(len(base), len(new)))
    _gate_amounts(diff)
    return diff


def _mismatches(base: list[Run], new: list[Run], force: bool) -> Iterator[str]:
    runs = [*base, *new]
    kinds = {
        "timing modes": {run.timing for run in runs},
        "devices": {" and ".join(sorted({d.name for d in run.devices})) for run in runs} - {""},
    }
    for what, values in kinds.items():
        if len(values) > 1:
            message = f"The traces come from different {what}: {'; '.join(sorted(values))}."
            if not force:
                raise VktraceError(f"{message} Record them alike, or add --force.")
            yield message
    drivers = {" and ".join(sorted({d.driver for d in run.devices})) for run in runs} - {""}
    if len(drivers) > 1:
        yield f"The traces come from different drivers: {'; '.join(sorted(drivers))}."
    if len({device.validated for run in runs for device in run.devices}) > 1:
        yield "A validation layer was on in only some of the runs."
    if len({any(w.amounts["invocations"] for w in run.works.values()) for run in runs}) > 1:
        yield "Only some of the runs were recorded with --counters, which adds to their times."
    for side in (base, new):
        if any(run.works for run in side) and not set.intersection(*(set(r.works) for r in side)):
            raise VktraceError(
                f"{side[0].source} and the traces beside it have no kernel in common, so they are "
                "not runs of one program. Give each program a subfolder of its own."
            )


def _steady(values: Iterable[float | None]) -> float | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _most(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _sum(pairs: Iterable[Pair]) -> Pair:
    sides = list(zip(*((pair.base, pair.new) for pair in pairs), strict=True)) or [(), ()]
    return Pair(*(None if None in side else sum(side) for side in sides))


def _matched_kernels(timings: list[Timings]) -> tuple[list[KernelDiff], dict[int, Paired]]:
    base, new = (side.runs for side in timings)
    everything: list[dict[Identity, WorkRun]] = [{}, {}]
    for seen, side in zip(everything, (base, new), strict=True):
        for run in side:
            seen |= {key: work for key, work in run.works.items() if key not in seen}
    matches = match_work(*(list(seen.values()) for seen in everything))
    for match in matches:
        del everything[0][match.base.identity], everything[1][match.new.identity]
    pairs: list[tuple[Work | None, Work | None, str | None, Work]] = [
        *((match.base, match.new, match.by, match.new) for match in matches),
        *((run.work, None, None, run.work) for run in everything[0].values()),
        *((None, run.work, None, run.work) for run in everything[1].values()),
    ]

    kernels: list[KernelDiff] = []
    paired = {}
    any_lost = any(run.lost_timings for run in (*base, *new))
    for (old, young, by, work), title in zip(pairs, titles([p[3] for p in pairs]), strict=True):
        absent = WorkRun(work, 0, dict.fromkeys(QUANTITIES, 0))
        sides = [
            [run.works.get(which.identity, absent) if which else absent for run in side]
            for which, side in ((old, base), (young, new))
        ]
        if item := pair_shapes(timings, *sides):
            paired[len(kernels)] = item
        timed = any(run.cells for side in sides for run in side)
        unmeasured = "inconclusive" if timed else "untimed" if any_lost else "enclosed"
        reported = [w.kernel.statistics if w and w.kernel else {} for w in (old, young)]
        kernels.append(
            KernelDiff(
                name=work.name,
                title=title,
                base_name=old.name if old else None,
                category=work.category.text,
                verdict=unmeasured if by else "removed" if old else "added",
                matched_by=by,
                count=Pair(*(_steady(run.count for run in side) for side in sides)),
                amounts={
                    name: Pair(*(_steady(run.amounts[name] for run in side) for side in sides))
                    for name in QUANTITIES
                },
                statistics={
                    name: Pair(reported[0].get(name), reported[1].get(name))
                    for name in reported[0] | reported[1]
                },
                unmatched_ns=Pair(None, None) if by else Pair(*map(_mean_call_ns, sides)),
                invocations_per_s=Pair(*map(_invocations_per_s, sides)),
                note="not timed in every run" if by and timed and not item else "",
            )
        )
    return kernels, paired


def _mean_call_ns(runs: list[WorkRun]) -> float | None:
    cells = [cell for run in runs for cell in run.cells.values()]
    calls = sum(cell.calls for cell in cells)
    return sum(cell.calls * cell.mean_ns for cell in cells) / calls if calls else None


def _invocations_per_s(runs: list[WorkRun]) -> float | None:
    rates = sorted(rate for run in runs if (rate := run.invocations_per_s) is not None)
    return rates[len(rates) // 2] if rates else None


def _importance(kernel: KernelDiff) -> tuple[int, float]:
    ratio = kernel.time.ratio if kernel.time else 1
    return _VERDICTS.index(kernel.verdict), -max(ratio, 1 / ratio)


def _problems(diff: Diff, runs: list[Run]) -> Iterator[str]:
    gate = diff.gate
    only_counts = gate.fail_above is None and (gate.fail_on_more or gate.fail_on_change)
    for run in runs:
        if run.partial:
            yield f"{run.source} is partial, so it may only look fast. Record it again."
        elif run.lost_timings and not only_counts:
            lost = plural(run.lost_timings, "command")
            yield f"{run.source} lacks the time of {lost}. `vktrace summary` says why."
    shaders = (Category.GPU_DISPATCH.text, Category.GPU_DRAW.text)
    candidates = [k for k in diff.kernels if k.category in shaders] or diff.kernels
    if not any(kernel.matched_by for kernel in candidates):
        yield "No kernel of one side matches any of the other. Are they traces of one program?"


def _gate_times(diff: Diff, fewest_runs: int) -> None:
    if fewest_runs < _ADVISED_RUNS and diff.total:
        diff.notices.append(
            f"With {plural(fewest_runs, 'run')} on a side, noise between runs is partly assumed. "
            f"Give each side a folder of {_ADVISED_RUNS} runs to measure it."
        )
    if diff.gate.fail_above is None:
        return
    limit = 1 + diff.gate.fail_above
    times = [("The total", diff.total), *((kernel.title, kernel.time) for kernel in diff.kernels)]
    diff.failures += [
        f"{title} takes {time.ratio - 1:.1%} longer, and at least {(time.low or 0) - 1:.1%}."
        for title, time in times
        if time and time.above(limit)
    ]
    open_cases = sum(1 for _, t in times if t and t.ratio > limit and not t.above(limit))
    if open_cases:
        diff.notices.append(
            f"{plural(open_cases, 'ratio')} came out above the limit, but within the noise. "
            "Add runs or calls, or use a quieter machine."
        )


def _gate_amounts(diff: Diff) -> None:
    gate = diff.gate
    for name in dict.fromkeys((*gate.fail_on_more, *gate.fail_on_change)):
        unknown = []
        for kernel in diff.kernels:
            old, young = kernel.amounts[name].base, kernel.amounts[name].new
            if old is None or young is None:
                unknown.append(kernel.title)
            elif young > old or (young < old and name in gate.fail_on_change):
                diff.failures.append(f"{kernel.title}: {name} went from {old:,} to {young:,}.")
        if unknown:
            diff.problems.append(
                f"Cannot gate on {name}, which vary between runs or are not in the trace, for "
                f"{', '.join(unknown[:3])}{', ...' * (len(unknown) > 3)}. Invocations and the size "
                "of indirect dispatches need `record --counters`; --label can leave other work out."
            )
