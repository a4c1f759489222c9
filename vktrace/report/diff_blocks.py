"""Lays a comparison out as tables and sentences."""

from collections.abc import Callable
from dataclasses import replace

from vktrace.analysis.diff.comparison import QUIET_VERDICTS, RISK, Diff, Gate, KernelDiff, Pair
from vktrace.analysis.diff.timing import Ratio
from vktrace.report.tables import SHOWN_ROWS, Block, Row, tabulate
from vktrace.units import (
    MISSING,
    format_bytes,
    format_count,
    format_rate,
    format_time,
    plural,
)

_STATUSES = ("ok", "failed", "untrusted")
_QUIET_ROWS = 12  # kernels with nothing to report, beyond which they are only counted


def _pair(pair: Pair, form: Callable[[float | None], str] = format_count) -> str:
    if pair.base == pair.new:
        return form(pair.new)
    if form(pair.base) == form(pair.new):
        form = format_count
    return f"{form(pair.base)} → {form(pair.new)}"


def _interval(time: Ratio | None) -> str:
    if time is None:
        return MISSING
    return f"{time.low or 0:.3f}–{'∞' if time.high is None else format(time.high, '.3f')}"


def _title(kernel: KernelDiff) -> str:
    notes = [kernel.note]
    if kernel.base_name not in (None, kernel.name):
        notes.append(f"was {kernel.base_name}, matched by {kernel.matched_by}")
    if kernel.matched_by and kernel.time and kernel.time.basis == "all":
        notes.append("counting its slow calls")
    return f"{kernel.title} ({'; '.join(filter(None, notes))})" if any(notes) else kernel.title


def _is_quiet(kernel: KernelDiff) -> bool:
    counts = (kernel.count, *kernel.amounts.values())
    return kernel.verdict in QUIET_VERDICTS and not any(pair.changed for pair in counts)


def _time_columns(time_of: Callable[[Row], Ratio | None]) -> dict[str, Callable[[Row], str]]:
    return {
        "base": lambda row: format_time(time.base_ns if (time := time_of(row)) else None),
        "new": lambda row: format_time(time.new_ns if (time := time_of(row)) else None),
        "ratio": lambda row: f"{time.ratio:.3f}" if (time := time_of(row)) else MISSING,
        "interval": lambda row: _interval(time_of(row)),
    }


def _times_block(diff: Diff) -> Block:
    quiet = list(filter(_is_quiet, diff.kernels))
    hidden = {id(kernel) for kernel in quiet[_QUIET_ROWS:]}
    shown = [kernel for kernel in diff.kernels if id(kernel) not in hidden][:SHOWN_ROWS]
    total = KernelDiff(
        "", "total", None, "", diff.verdict, None, Pair(None, None), {}, {}, diff.total
    )
    sentences = [f"All intervals hold together with {1 - 2 * RISK:.0%} confidence."]
    if len(shown) < len(diff.kernels):
        listed = set(map(id, shown))
        rest = [kernel.verdict for kernel in diff.kernels if id(kernel) not in listed]
        counts = ", ".join(f"{rest.count(verdict):,} {verdict}" for verdict in dict.fromkeys(rest))
        sentences.insert(0, f"... and {len(rest):,} more ({counts}), which --json lists.")
    runs = f"{plural(int(diff.runs.base or 0), 'run')} against {diff.runs.new}"
    columns: dict[str, Callable[[KernelDiff], str]] = {
        "verdict": lambda k: k.verdict,
        **_time_columns(lambda k: k.time),
        "base": lambda k: format_time(k.time.base_ns if k.time else k.unmatched_ns.base),
        "new": lambda k: format_time(k.time.new_ns if k.time else k.unmatched_ns.new),
        "count": lambda k: _pair(k.count),
        "kernel": _title,
    }
    heading = f"GPU time of a run, and of one call of each kernel ({runs})"
    return replace(tabulate(heading, [total, *shown], columns, sentences), left=1)


def _counters_block(diff: Diff) -> Block:
    def row(name: str, pair: Pair, title: str) -> tuple[str, str, str]:
        return (
            name,
            _pair(pair, format_bytes if name in ("bytes", "peak memory") else format_count),
            title,
        )

    totals = diff.amounts | {"peak memory": diff.peak_memory_bytes}
    rows = [row(name, pair, "total") for name, pair in totals.items() if pair.base or pair.new]
    for kernel in diff.kernels:
        if kernel.matched_by:
            amounts = {name: pair for name, pair in kernel.amounts.items() if name != "dispatches"}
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
    rules += [f"rise in {name}" for name in gate.fail_on_more]
    return rules + [f"change in {name}" for name in gate.fail_on_change]


def diff_blocks(diff: Diff, case: str = "") -> list[Block]:
    passed = [f"No {rule}." for rule in _rules(diff.gate)] if diff.status == 0 else []
    blocks = [
        _times_block(diff),
        _counters_block(diff),
        Block("Notices", sentences=diff.notices),
        Block("Gate passed", sentences=passed),
        Block("Gate failed", sentences=diff.failures[:SHOWN_ROWS]),
        Block("This comparison cannot be trusted", sentences=diff.problems),
    ]
    return (
        [replace(block, heading=f"{case}: {block.heading}") for block in blocks] if case else blocks
    )


def cases_blocks(cases: dict[str, Diff]) -> list[Block]:
    """A suite may have hundreds of cases, so only those with something to report show in full."""
    blocks, notices = [], []
    for name, diff in cases.items():
        if (
            diff.status
            or diff.verdict not in QUIET_VERDICTS
            or not all(map(_is_quiet, diff.kernels))
        ):
            blocks += diff_blocks(diff, name)
        else:
            notices += diff.notices
    columns: dict[str, Callable[[str], str]] = {
        "status": lambda name: _STATUSES[cases[name].status],
        "verdict": lambda name: cases[name].verdict,
        **_time_columns(lambda name: cases[name].total),
        "case": str,
    }
    names = sorted(cases, key=lambda name: -cases[name].status)
    totals = tabulate("GPU time of a run of each case", names, columns, [*dict.fromkeys(notices)])
    return [*blocks, replace(totals, left=2)]
