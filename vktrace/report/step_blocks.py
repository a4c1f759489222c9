"""Lays the steady step out as tables and sentences."""

from collections.abc import Callable, Iterator
from itertools import islice

from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.steady import StepSummary
from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.analysis.totals.step_rows import StepRow
from vktrace.report.tables import SHOWN_ROWS, Block, tabulate
from vktrace.units import format_count, format_share, format_time, plural

_SHOWN_KERNELS = 10
_SHOWN_NAMES = 5
_LEAST_SHOWN_SHARE = 0.0005  # less would read 0.0%
_LEAST_COLUMN_SHARE = 0.05
_LEAST_SLOW_RATIO = 1.1
_HIDDEN = {"kernels": "kernels", "transfers": "transfers", "host": "the host's work"}


def lead_block(steps: StepSummary | None) -> Block:
    """The count, the rate, the verdict and what was set apart."""
    if steps is None:
        return Block(sentences=["No steady steps: nothing repeats. --step NAME can name a step."])
    source = {"present": "presents", "pattern": "the pattern of submissions"}.get(
        steps.found_by, f"the {steps.found_by} {steps.name}"
    )
    rate = "Inflated by --inspect"
    if per_s := steps.per_s:
        rate = f"{per_s:,.0f} a second" if per_s >= 100 else f"{per_s:.3g} a second"
    times = (format_time(ns) for ns in (steps.mean_ns, steps.median_ns, steps.p99_ns))
    figures = "{}; mean {}, median {}, p99 {}.".format(rate, *times)
    apart = {
        "start-up": steps.start_up_ns,
        plural(steps.warm_up_count, f"warm-up {steps.noun}"): steps.warm_up_ns,
        plural(steps.pause_count, "pause"): steps.pause_ns,
    }
    listed = ", ".join(f"{what} ({format_time(ns)})" for what, ns in apart.items() if ns)
    others = [
        f"Of another kind: {plural(kind.count, steps.noun)}"
        + (f" with {kind.costliest}" if kind.costliest else "")
        + f", median {format_time(kind.median_ns)}."
        for kind in steps.other_kinds
    ]
    heading = f"{plural(steps.count, f'steady {steps.noun}')}, found by {source}"
    set_apart = [f"Set apart: {listed}."] if listed else []
    return Block(heading, sentences=[figures, steps.verdict, *set_apart, *others])


def step_blocks(steps: StepSummary | None) -> Iterator[Block]:
    if steps is not None:
        yield from (parts_block(steps), step_kernel_block(steps), slowest_block(steps))


def parts_block(steps: StepSummary) -> Block:
    def shown(times_ns: dict[str, int]) -> list[tuple[str, int]]:
        large = (item for item in times_ns.items() if item[1] >= _LEAST_SHOWN_SHARE * steps.mean_ns)
        return sorted(large, key=lambda item: -item[1])

    def row(title: str, time_ns: int) -> tuple[str, ...]:
        return format_time(time_ns), format_share(time_ns / steps.mean_ns), title

    rows = []
    for key, time_ns in shown(steps.parts):
        rows.append(row(Part[key.upper()].title, time_ns))
        if key == Part.OWN_CODE.key:
            named = islice(shown(steps.own_code), _SHOWN_NAMES)
            rows += [row(f"  in {name}", named_ns) for name, named_ns in named]
    hidden = ", ".join(f"{format_time(ns)} of {_HIDDEN[key]}" for key, ns in shown(steps.hidden))
    sentences = [f"Hidden behind these, and so costing nothing: {hidden}."] if hidden else []
    if not steps.recording_measured:
        sentences.append("The program's own code includes recording, which 0.1.0 did not measure.")
    return Block(f"Where a {steps.noun} goes, along its critical path", (), rows, sentences)


def step_kernel_block(steps: StepSummary) -> Block:
    shown, rest = steps.kernels[:_SHOWN_KERNELS], steps.kernels[_SHOWN_KERNELS:]
    rest_ns = sum(kernel.time_ns for kernel in rest)
    least_ns = _LEAST_SHOWN_SHARE * steps.mean_ns
    return tabulate(
        f"GPU time in a {steps.noun} (gain: the most that it would save if it took no time)",
        shown,
        {
            "runs": lambda k: f"{k.count:,.0f}" if k.count >= 100 else f"{k.count:.3g}",
            "time": lambda k: format_time(k.time_ns),
            "share": lambda k: format_share(k.time_ns / steps.mean_ns),
            "hidden": lambda k: format_time(k.hidden_ns if k.hidden_ns >= least_ns else None),
            "gain": lambda k: format_time(k.gain_ns),
            "kernel": lambda k: k.title,
        },
        [f"... and {len(rest):,} more, together {format_time(rest_ns)}"] if rest else [],
    )


def slowest_block(steps: StepSummary) -> Block:
    return tabulate(
        f"Slowest {steps.noun}s, against a typical one of {format_time(steps.median_ns)}",
        [s for s in steps.slowest if s.duration_ns >= _LEAST_SLOW_RATIO * steps.median_ns],
        {
            steps.noun: lambda s: format_count(s.index),
            "time": lambda s: format_time(s.duration_ns),
            "over": lambda s: format_time(s.duration_ns - steps.median_ns),
            "cause": lambda s: s.cause,
        },
    )


def each_step_block(rows: list[KernelSummary]) -> Block:
    """The rows of `--by step`, with a column for each part that matters in some of them."""
    shown = [row for row in rows[:SHOWN_ROWS] if isinstance(row, StepRow)]

    def time_of(key: str) -> Callable[[StepRow], str]:
        return lambda row: format_time(row.parts.get(key))

    large = {
        key
        for row in shown
        for key, time_ns in row.parts.items()
        if time_ns > _LEAST_COLUMN_SHARE * (row.duration_ns or 0)
    }
    columns: dict[str, Callable[[StepRow], str]] = {
        "time": lambda row: format_time(row.duration_ns),
        "commands": lambda row: format_count(row.count),
        **{part.key.replace("_", " "): time_of(part.key) for part in Part if part.key in large},
        "step": lambda row: row.title,
    }
    more = [f"... and {len(rows) - len(shown):,} more, which --csv and --json list"]
    heading = "Each step, with the larger parts of its critical path"
    return tabulate(heading, shown, columns, more if len(rows) > len(shown) else [])
