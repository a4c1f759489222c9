"""Decides the gate: it fails, it passes, or it could not have told."""

from dataclasses import replace

from vktrace.analysis.diff.checks import TOTAL
from vktrace.analysis.diff.conditions import ADVISED_RUNS, RUNS_TO_TRUST_FIRSTS
from vktrace.analysis.diff.figures import TALLIED
from vktrace.analysis.diff.ratios import Ratio
from vktrace.analysis.diff.results import RUN, Diff, KernelDiff, Row, Section
from vktrace.text import some
from vktrace.units import format_time, plural

_BLIND = 5  # a gate that would not have proved a slowdown by this factor is no gate
_MORE_RUNS = f"Record {ADVISED_RUNS} or more runs a side"
_DOUBTS = {
    "first calls": "{title} went from {base} to {new}, but in first calls, which may hold "
    f"compilation. Record {RUNS_TO_TRUST_FIRSTS} or more runs a side, so that they can be judged.",
    "load": "{title} went from {base} to {new}, but the calls of most kernels scatter more in NEW, "
    "as on a busier machine. Record several runs of the two sides in turn.",
    "unsteady": "{title} took up to {slowest_new}, and at most {slowest_base} before, but is too "
    f"unsteady to judge. {_MORE_RUNS}, on a quieter machine.",
    "few runs": "{title} went from {base} to {new}, but so few runs cannot tell that from noise. "
    f"{_MORE_RUNS}.",
}


def gate_times(diff: Diff) -> None:
    """Call this last: a gate that has failed on counts need not be able to judge times."""
    fewest_runs = int(min(diff.runs.base or 0, diff.runs.new or 0))
    if fewest_runs < ADVISED_RUNS and diff.total:
        diff.notices.append(
            f"With {plural(fewest_runs, 'run')} on a side, noise between runs is partly assumed. "
            f"Give each side a folder of {ADVISED_RUNS} runs to measure it."
        )
    if diff.gate.fail_above is None:
        return
    if diff.total is None:
        diff.problems.append("A run has no timed GPU work, so --fail-above has nothing to judge.")
        return
    rows: list[Row] = []
    if diff.steps:
        rows.append(replace(diff.steps, title=f"The mean {diff.steps.noun}"))
    for section in (diff, *diff.other_work):
        rows += [replace(row, title=_title(row, section)) for row in section.rows]
    diff.failures += [_failure(row.title, row.proof) for row in rows if row.proof]
    if diff.failures:
        return

    doubts = [_doubt(row) for row in rows if row.doubt] + _new_kinds_of_work(diff)
    diff.problems += doubts or _blindness(diff, fewest_runs)
    limit, blur = 1 + diff.gate.fail_above, diff.all_work.blur or 1
    if not diff.problems and limit < blur <= _BLIND:
        diff.notices.append(f"In this noise, a total under {blur:.2f} times the base cannot fail.")
    if unproved := sum(row.time.ratio > limit for row in rows if row.time):
        diff.notices.append(
            f"{plural(unproved, 'ratio')} came out above the limit, but within the noise. "
            "Add runs or calls, or use a quieter machine."
        )


def _title(row: Row, section: Section) -> str:
    title = "The total" if row is section.all_work else row.title
    return title if section.of == RUN else f"{title} in {section.of}"


def _new_kinds_of_work(diff: Diff) -> list[str]:
    """Work beside the steady steps that only NEW has is in no ratio, however long it takes."""
    matters_ns = diff.gate.tolerance * (diff.all_work.total_ns.base or 0)
    return [
        f"Only NEW has GPU time in {section.of}: {format_time(total_ns.new)}. "
        "Record runs of equal length, so that their totals can be judged."
        for section in diff.other_work
        if not (total_ns := section.all_work.total_ns).base and (total_ns.new or 0) > matters_ns
    ]


def _failure(title: str, proof: Ratio) -> str:
    by = "" if proof.basis == TOTAL else f" by its {proof.basis}"
    least = proof.low or 1
    if proof.ratio >= 2:
        return f"{title} takes {proof.ratio:,.1f} times as long{by}, and at least {least:,.2f}."
    return f"{title} takes {proof.ratio - 1:.1%} longer{by}, and at least {least - 1:.1%}."


def _doubt(row: Row) -> str:
    return _DOUBTS[row.doubt or ""].format(
        title=row.title,
        base=format_time(row.total_ns.base),
        new=format_time(row.total_ns.new),
        slowest_base=format_time(row.slowest_ns.base),
        slowest_new=format_time(row.slowest_ns.new),
    )


def _blindness(diff: Diff, fewest_runs: int) -> list[str]:
    """Whether the gate would have passed most of the work, however slow."""

    def is_watched(row: Row) -> bool:
        return row.blur is not None and row.blur <= _BLIND

    watched_ns = sum(kernel.total_ns.new or 0 for kernel in diff.kernels if is_watched(kernel))
    if is_watched(diff.all_work) or watched_ns > (diff.all_work.total_ns.new or 0) / 2:
        return []
    remedy = (
        f"{_MORE_RUNS}, or run each kernel several times"
        if fewest_runs < ADVISED_RUNS
        else "Give the kernels more work, or record more runs on a quieter machine"
    )
    return [f"The gate could not have failed, even at {_BLIND} times the time. {remedy}."]


def gate_amounts(diff: Diff, section: Section) -> None:
    gate = diff.gate
    for name in dict.fromkeys((*gate.fail_on_more, *gate.fail_on_change)):
        unknown = []
        for kernel in section.kernels:
            old, young = kernel.amounts[name].base, kernel.amounts[name].new
            if old is None or young is None:
                unknown.append(kernel.title)
            elif abs(young - old) > gate.count_tolerance * old and (
                young > old or name in gate.fail_on_change
            ):
                went = f"went from {round(old, 3):,} to {round(young, 3):,}"
                went += f" ({young / old - 1:+.2%})" if old and name in TALLIED else ""
                line = _line_behind(kernel, name, rose=young > old)
                diff.failures.append(f"{_title(kernel, section)}: {name} {went}{line}.")
        if unknown:
            needs = (
                "They need `record --inspect`, or `pytest --vktrace-inspect`"
                if name in TALLIED
                else "Invocations and the size of indirect dispatches need `record --counters`"
            )
            diff.problems.append(
                f"Cannot gate on {name}, which vary between runs or are not in the trace, for "
                f"{some(unknown)}. {needs}; --label can leave other work out."
            )


def _line_behind(kernel: KernelDiff, name: str, *, rose: bool) -> str:
    line = kernel.lines.get(name)
    if not line or (line.new > line.base) != rose:  # the number of dispatches made the difference
        return ""
    went = f"{line.base:,.0f} to {line.new:,.0f} a dispatch"
    return f", most of all at {line.place}{'' if rose else ' of BASE'} ({went})"
