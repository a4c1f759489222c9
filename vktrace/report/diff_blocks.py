"""Lays a comparison out as tables and sentences."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vktrace.analysis.diff.checks import TOTAL
from vktrace.analysis.diff.folders import Comparison
from vktrace.analysis.diff.ratios import Ratio
from vktrace.analysis.diff.results import (
    QUIET_VERDICTS,
    RISK,
    Diff,
    Gate,
    KernelDiff,
    Pair,
    Row,
    Section,
    StepDiff,
)
from vktrace.analysis.steps.parts import Part
from vktrace.report.tables import SHOWN_ROWS, Block, plain, tabulate
from vktrace.units import (
    MISSING,
    format_bytes,
    format_count,
    format_rate,
    format_time,
    plural,
)

_STATUSES = ("ok", "failed", "untrusted")
_COUNTED = ("dispatches", "draws")  # a kernel's row already shows how many
_QUIET_ROWS = 12  # kernels with nothing to report, beyond which they are only counted


def _pair(pair: Pair, form: Callable[[float | None], str] = format_count) -> str:
    if pair.base == pair.new:
        return form(pair.new)
    if form(pair.base) == form(pair.new):  # show the digits that differ
        form = format_count
    return f"{form(pair.base)} → {form(pair.new)}"


def _interval(time: Ratio | None) -> str:
    if time is None:
        return MISSING
    return f"{time.low or 0:.3f}–{'∞' if time.high is None else format(time.high, '.3f')}"


def _title(row: Row) -> str:
    notes = [row.note]
    if isinstance(row, KernelDiff) and row.base_name not in (None, row.name):
        notes.append(f"was {row.base_name}, matched by {row.matched_by}")
    if row.proof and row.proof.basis != TOTAL:
        notes.append(f"{row.proof.ratio:.3f} by its {row.proof.basis}")
    return f"{row.title} ({'; '.join(filter(None, notes))})" if any(notes) else row.title


def _is_quiet(kernel: KernelDiff) -> bool:
    counts = [*kernel.amounts.values(), *([] if kernel.count_varies else [kernel.count])]
    quiet = kernel.verdict in QUIET_VERDICTS and not kernel.doubt
    return quiet and not any(pair.changed for pair in counts)


def _format_mean_count(count: float | None) -> str:
    return f"{count:,.2f}" if count and count % 1 else format_count(count)


def _count(row: Row) -> str:
    if not isinstance(row, KernelDiff):
        return MISSING
    return "~" * row.count_varies + _pair(row.count, _format_mean_count)


def _mean_call(row: Row) -> str:
    if not isinstance(row, KernelDiff):
        return MISSING
    times = (format_time(ns) for ns in (row.call_ns.base, row.call_ns.new) if ns is not None)
    return " → ".join(dict.fromkeys(times)) or MISSING


_TIME_COLUMNS: dict[str, Callable[[Row], str]] = {
    "verdict": lambda row: row.verdict,
    "base": lambda row: format_time(row.total_ns.base),
    "new": lambda row: format_time(row.total_ns.new),
    "ratio": lambda row: f"{row.time.ratio:.3f}" if row.time else MISSING,
    "interval": lambda row: _interval(row.time),
}


def _warm_up(section: Section) -> list[str]:
    left_out = section.all_work.warm_up_ns
    if not (left_out.base or left_out.new):
        return []
    kernels = sum(bool(k.warm_up_ns.base or k.warm_up_ns.new) for k in section.kernels)
    return [
        f"Left out as warm-up: the first call of {plural(kernels, 'kernel')}, together "
        f"{format_time(left_out.base)} in BASE and {format_time(left_out.new)} in NEW."
    ]


def _times_block(section: Section, quiet_rows: int) -> Block:
    hidden = {id(kernel) for kernel in list(filter(_is_quiet, section.kernels))[quiet_rows:]}
    shown = [kernel for kernel in section.kernels if id(kernel) not in hidden][:SHOWN_ROWS]
    sentences = _warm_up(section)
    if len(shown) < len(section.kernels):
        listed = set(map(id, shown))
        rest = Counter(kernel.verdict for kernel in section.kernels if id(kernel) not in listed)
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in rest.items())
        sentences.insert(0, f"... and {rest.total():,} more ({counts}), which --json lists.")
    columns = _TIME_COLUMNS | {"count": _count, "mean call": _mean_call, "kernel": _title}
    rows = [section.all_work, *section.groups[:SHOWN_ROWS], *shown]
    return tabulate(f"GPU time of {section.of}", rows, columns, sentences, left=1)


def _step_blocks(steps: StepDiff) -> list[Block]:
    columns = _TIME_COLUMNS | {"count": lambda _: _pair(steps.count), "of": _title}
    time = tabulate(f"Time of the mean steady {steps.noun}", [steps], columns, left=1)
    if steps.verdict not in ("slower", "faster"):
        return [time]

    def change_ns(key: str) -> float:
        return (steps.parts[key].new or 0) - (steps.parts[key].base or 0)

    keys = sorted(steps.parts, key=lambda key: -abs(change_ns(key)))
    parts: dict[str, Callable[[str], str]] = {
        "base": lambda key: format_time(steps.parts[key].base),
        "new": lambda key: format_time(steps.parts[key].new),
        "change": lambda key: "+-"[change_ns(key) < 0] + format_time(abs(change_ns(key))),
        "part": lambda key: Part[key.upper()].title,
    }
    return [time, tabulate("What made up the change", keys, parts)]


def _method(runs: Pair) -> Block:
    sentence = (
        f"{plural(int(runs.base or 0), 'run')} against {runs.new}. Times are those of each side's "
        f"median run. All intervals hold together with {1 - 2 * RISK:.0%} confidence."
    )
    return Block(sentences=[sentence])


def _counters_block(diff: Diff) -> Block:
    def row(name: str, pair: Pair, title: str) -> tuple[str, str, str]:
        form = format_bytes if name.startswith(("bytes", "peak memory")) else format_count
        return name, _pair(pair, form), title

    totals = diff.amounts | {"peak memory": diff.peak_memory_bytes}
    rows = [row(name, pair, "total") for name, pair in totals.items() if pair.base or pair.new]
    for kernel in diff.kernels:
        if kernel.matched_by:
            amounts = {name: pair for name, pair in kernel.amounts.items() if name not in _COUNTED}
            rows += [row(n, pair, kernel.title) for n, pair in amounts.items() if pair.changed]
        for name, pair in kernel.statistics.items():
            if pair.changed:
                rows.append((name, _pair(pair, lambda value: f"{value:,.12g}"), kernel.title))
        if kernel.verdict in ("slower", "faster") and kernel.invocations_per_s.changed:
            rows.append(
                ("invocation rate", _pair(kernel.invocations_per_s, format_rate), kernel.title)
            )
    more = [f"... and {len(rows) - SHOWN_ROWS:,} more"] if len(rows) > SHOWN_ROWS else []
    return Block("Counters", ("counter", "value", "of"), rows[:SHOWN_ROWS], more, left=1)


def _rules(gate: Gate) -> list[str]:
    rules = [] if gate.fail_above is None else [f"slowdown proved above {100 * gate.fail_above:g}%"]
    beyond = f" of more than {100 * gate.count_tolerance:g}%" if gate.count_tolerance else ""
    rules += [f"rise in {name}{beyond}" for name in gate.fail_on_more]
    return rules + [f"change in {name}{beyond}" for name in gate.fail_on_change]


def diff_blocks(diff: Diff, case: str = "") -> list[Block]:
    passed = [f"No {rule}." for rule in _rules(diff.gate)] if diff.status == 0 else []
    blocks = [
        *(_step_blocks(diff.steps) if diff.steps else ()),
        _times_block(diff, _QUIET_ROWS),
        *(_times_block(section, 0) for section in diff.other_work),
        _counters_block(diff),
        Block("Notices", sentences=diff.notices),
        Block("Gate passed", sentences=passed),
        Block("Gate failed", sentences=diff.failures[:SHOWN_ROWS]),
        Block("This comparison cannot be trusted", sentences=diff.problems[:SHOWN_ROWS]),
    ]
    if case:
        return [replace(block, heading=f"{case}: {block.heading}") for block in blocks]
    return [_method(diff.runs), *blocks]


def _cases_blocks(cases: dict[str, Diff]) -> list[Block]:
    """A suite may have hundreds of cases, so only those with something to report show in full."""
    blocks, notices = [], []
    for name, diff in cases.items():
        if (
            diff.status
            or any(row.verdict not in QUIET_VERDICTS for row in (diff.all_work, diff.steps) if row)
            or not all(map(_is_quiet, diff.kernels))
        ):
            blocks += diff_blocks(diff, name)
        else:
            notices += diff.notices
    rows = [replace(diff.all_work, title=name) for name, diff in cases.items()]
    rows.sort(key=lambda row: -cases[row.title].status)
    columns: dict[str, Callable[[Row], str]] = {
        "status": lambda row: _STATUSES[cases[row.title].status],
        **_TIME_COLUMNS,
        "case": lambda row: row.title,
    }
    heading = "GPU time, without warm-up, in the median run of each case"
    return [*blocks, tabulate(heading, rows, columns, [*dict.fromkeys(notices)], left=2)]


def comparison_blocks(comparison: Comparison) -> list[Block]:
    if "" in comparison.cases:
        return diff_blocks(comparison.cases[""])
    missing = [
        f"NEW has no run of {name}. If it is gone, delete it in BASE."
        for name in comparison.removed
    ]
    return [
        *_cases_blocks(comparison.cases),
        Block("Only in NEW", sentences=comparison.added),
        Block("Missing", sentences=missing),
    ]


def comparison_dict(comparison: Comparison) -> dict[str, Any]:
    """What `--json` prints."""
    cases = {name: {"status": d.status, **plain(d)} for name, d in comparison.cases.items()}
    if "" in cases:
        return cases[""]
    return {
        "status": comparison.status,
        "cases": cases,
        "added": comparison.added,
        "removed": comparison.removed,
    }
