"""Lays the parts of a summary out as tables and sentences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vktrace.analysis.findings.finding import Finding
from vktrace.analysis.totals.barriers import BarrierSummary
from vktrace.analysis.totals.kernels import KernelSummary, kernel_rows
from vktrace.analysis.totals.overview import Overview, PeakMemory
from vktrace.report.tables import GROUP, SHOWN_ROWS, Block, as_text, tabulate
from vktrace.timeline.model import Category, Notice, TimelineData
from vktrace.units import (
    MISSING,
    format_bytes,
    format_count,
    format_rate,
    format_share,
    format_time,
    plural,
)

_SHOWN_DETAILS = 20
_SHOWN_WORDS = 5


def caveats(partial: bool, notices: list[Notice]) -> list[str]:
    first = ["This trace is partial: it lacks some of the run."] if partial else []
    return first + [notice.message for notice in notices]


def wall_block(overview: Overview, barriers: BarrierSummary, memory: list[PeakMemory]) -> Block:
    def row(title: str, time_ns: float | None, note: str = "") -> tuple[str, ...]:
        share = None if time_ns is None or not overview.wall_ns else time_ns / overview.wall_ns
        return title, format_time(time_ns), format_share(share), note

    work = plural(overview.commands, "command")
    if overview.submissions or not overview.commands:  # a window may begin within a submission
        work += f" in {plural(overview.submissions, 'submission')}"
    rows = [row("GPU busy", overview.gpu_busy_ns, work)]
    if overview.transfer_ns is not None or overview.transfer_bytes:
        moved = format_bytes(overview.transfer_bytes) if overview.transfer_bytes else ""
        rows.append(row("  in transfers", overview.transfer_ns, moved))
    if overview.gpu_between_ns is not None:
        note = "launches and barriers, inside a submission"
        rows.append(row("GPU between commands", overview.gpu_between_ns, note))
    if barriers.count:
        title = "GPU at barriers" if overview.gpu_between_ns is None else "  at barriers"
        rows.append(row(title, barriers.gap_ns, _barrier_note(barriers)))
    unknown = "not known without the time of all work" if overview.gpu_idle_ns is None else ""
    unmeasured = "vktrace 0.1.0 did not measure it" if overview.record_ns is None else ""
    rows += [
        row("GPU idle", overview.gpu_idle_ns, unknown),
        row("host compiling pipelines", overview.compile_ns),
        row("host recording", overview.record_ns, unmeasured),
        row("host submitting", overview.submit_ns),
        row("host waiting", overview.wait_ns),
    ]
    occasional = (
        ("host presenting", overview.present_ns, ""),
        ("host acquiring", overview.acquire_ns, "waiting for a swapchain image"),
        ("host copying images", overview.copy_ns, ""),
        ("vktrace rewriting shaders", overview.rewrite_ns, "not spent in an untraced run"),
    )
    rows += [row(title, time_ns, note) for title, time_ns, note in occasional if time_ns]
    if overview.allocate_ns > overview.wall_ns / 100:
        rows.append(row("host allocating", overview.allocate_ns, "and freeing device memory"))
    if overview.queue_latency_median_ns is not None:
        note = f"median from submit to start; p95 {format_time(overview.queue_latency_p95_ns)}"
        rows.append(("queue latency", format_time(overview.queue_latency_median_ns), "", note))
    if overview.clock_error_ns is not None:
        error = f"±{format_time(overview.clock_error_ns)}"
        rows.append(("clock error", error, "", "between GPU and host times"))
    if overview.enclosed_commands:
        note = "commands timed only with their batch or pass"
        rows.append(("enclosed", format_count(overview.enclosed_commands), "", note))
    if overview.untimed_commands:
        note = "commands whose time is in no figure here"
        rows.append(("untimed", format_count(overview.untimed_commands), "", note))
    rows += [("peak memory", format_bytes(peak.peak_bytes), "", peak.name) for peak in memory]
    return Block(f"Wall time {format_time(overview.wall_ns)}", (), rows, left=1)


def _barrier_note(barriers: BarrierSummary) -> str:
    note = plural(barriers.count or 0, "barrier")
    if barriers.needless is not None:
        return f"{note}: {barriers.needless:,} needless, {barriers.unknown:,} unknown"
    if barriers.gap_ns is None:
        return f"{note}, with no time of their own"
    return note if barriers.measured == barriers.count else f"{barriers.measured:,} of {note}"


def kernel_block(kernels: list[KernelSummary], by: str, limit: int, heading: str = "") -> Block:
    sentences = [] if kernels else ["No GPU commands ran."]
    draws = [k for k in kernels if _is_enclosed_draw(k)]
    kernels = [k for k in kernels if not _is_enclosed_draw(k)]
    shown, rest = kernels[:limit], kernels[limit:]
    if rest:
        sentences.append(_the_rest(rest))
    if draws:
        count = plural(sum(k.count for k in draws), "draw")
        sentences.append(f"The render passes hold the time of {count}, which --json lists.")
    if any(k.enclosed for k in shown):
        sentences.append(
            "Enclosed commands were timed only together, as their batch or pass. Recording with "
            "--timing commands splits a batch."
        )
    if any(k.total_ns and k.share is None for k in shown):
        sentences.append("Draws may overlap, so the share goes to their render pass.")
    columns: dict[str, Callable[[KernelSummary], str]] = {
        "count": lambda k: format_count(k.count),
        "enclosed": lambda k: format_count(k.enclosed or None),
        "untimed": lambda k: format_count(k.untimed or None),
        "total": lambda k: format_time(None if k.median_ns is None else k.total_ns),
        "share": lambda k: format_share(k.share),
        "median": lambda k: format_time(k.median_ns),
        "p95": lambda k: format_time(k.p95_ns),
        "max": lambda k: format_time(k.max_ns),
        "first": lambda k: format_time(k.first_ns),
        "regions": lambda k: format_count(k.regions),
        "a region": lambda k: format_time(k.region_median_ns),
        GROUP: lambda k: k.title,
    }
    return tabulate(heading, shown, columns, sentences, by=by)


def _is_enclosed_draw(row: KernelSummary) -> bool:
    """By default no draw has a time, and a frame's pipelines would fill the table with dashes."""
    return row.category == Category.GPU_DRAW.text and row.enclosed == row.count


def _the_rest(rows: list[KernelSummary]) -> str:
    """Draws are added up apart, since their passes hold the same time."""
    timed = [row for row in rows if row.median_ns is not None]
    own_ns = [row.total_ns for row in timed if row.share is not None]
    draws_ns = [row.total_ns for row in timed if row.share is None]
    parts = [format_time(sum(own_ns))] if own_ns else []
    parts += [f"{format_time(sum(draws_ns))} of draws inside render passes"] if draws_ns else []
    total = f"together {' and '.join(parts)}" if parts else "with no time of their own"
    return f"... and {len(rows):,} more, {total}"


def detail_blocks(kernels: list[KernelSummary], by: str) -> Iterator[Block]:
    kernels = kernels[:SHOWN_ROWS]
    yield tabulate(
        "Throughput (rates leave out the first run)",
        [k for k in kernels if k.invocations is not None or k.bytes is not None],
        {
            "invocations": lambda k: format_count(k.invocations),
            "rate": lambda k: format_rate(k.invocations_per_s),
            "bytes": lambda k: format_bytes(k.bytes),
            "bandwidth": lambda k: format_rate(k.bytes_per_s, "B") if k.category else MISSING,
            GROUP: lambda k: k.title,
        },
        by=by,
    )
    yield tabulate(
        "What a run of each render pass draws, on average",
        [k for k in kernels if k.category == Category.GPU_PASS.text and k.count],
        {
            "draws": lambda k: _mean_count(k.draws, k.count),
            "vertices": lambda k: _mean_count(k.vertices, k.count),
            GROUP: lambda k: k.title,
        },
        by=by,
    )
    yield tabulate(
        "Workgroup times (tail: the share of time under half of peak occupancy)",
        [k for k in kernels if k.workgroup_median_ns is not None],
        {
            "p5": lambda k: format_time(k.workgroup_p5_ns),
            "median": lambda k: format_time(k.workgroup_median_ns),
            "p95": lambda k: format_time(k.workgroup_p95_ns),
            "max": lambda k: format_time(k.workgroup_max_ns),
            "tail": lambda k: format_share(k.tail_share),
            "from": lambda k: "a sample" if k.workgroups_sampled else MISSING,
            GROUP: lambda k: k.title,
        },
        by=by,
    )
    distinct = list({(k.name, k.hash): k for k in kernels if k.hash}.values())
    distinct = [replace(k, title=k.title.removesuffix(f" ({k.shape})")) for k in distinct]
    yield _statistics_block([k for k in distinct if k.statistics])
    fallbacks = [f"{k.title}: {k.fallback}" for k in distinct if k.fallback]
    yield Block("Timed by timestamps, not in the shader", sentences=fallbacks)
    yield _recognition_block(
        [k for k in distinct if k.named_by in ("hash", "turn") or k.title != k.name]
    )


def _mean_count(total: int | None, runs: int) -> str:
    return format_count(None if total is None else round(total / runs))


def _statistics_block(kernels: list[KernelSummary]) -> Block:
    names = list(dict.fromkeys(name for kernel in kernels for name in kernel.statistics))
    rows = [
        [*(f"{k.statistics[n]:,.12g}" if n in k.statistics else MISSING for n in names), k.title]
        for k in kernels
    ]
    return Block("Compiler statistics", [*names, "kernel"], rows)


def _some(words: Sequence[str]) -> str:
    return " ".join(words[:_SHOWN_WORDS]) + " ..." * (len(words) > _SHOWN_WORDS)


def _telling_constants(kernel: KernelSummary, kernels: list[KernelSummary]) -> list[str]:
    """First those that set it apart from its namesakes, and last those that are zero."""
    namesakes = [other.constants for other in kernels if other.name == kernel.name]

    def dullness(item: tuple[str, str]) -> tuple[bool, bool]:
        return all(item in other.items() for other in namesakes), item[1] in ("0", "0.0", "false")

    return [f"{name}={value}" for name, value in sorted(kernel.constants.items(), key=dullness)]


def _recognition_block(kernels: list[KernelSummary]) -> Block:
    rows = []
    for kernel in kernels[:_SHOWN_DETAILS]:
        facts = {
            "first ran in": kernel.first_label,
            "local size": "×".join(map(str, kernel.local_size)),
            "identifiers": _some(kernel.identifiers),
            "constants": _some(_telling_constants(kernel, kernels)),
            "created in": kernel.created_in if kernel.created_in != kernel.recorded_in else None,
            "recorded in": kernel.recorded_in,
            "recorded at": kernel.recorded_at,
            "module": kernel.module,
            "kernel no.": f"{kernel.order} to run" if len(kernels) > 1 else None,
        }
        rows.append((kernel.title, "; ".join(f"{k} {text}" for k, text in facts.items() if text)))
    sentences = []
    if len(kernels) > len(rows):
        sentences.append(f"... and {len(kernels) - len(rows):,} more, which --json lists")
    if any(kernel.named_by == "hash" for kernel in kernels):
        sentences.append(
            "To name kernels after their .spv files, add --shaders DIR. Without such files, "
            "record with --save-shaders DIR and rename what it saves."
        )
        sentences.append(
            "In Python, a vktrace.span names the kernels in it, and record --python shows the line "
            "that recorded each."
        )
    return Block("Which kernel is which", (), rows, sentences, left=1)


def findings_block(findings: list[Finding], noun: str = "step") -> Block:
    lines = []
    for finding in findings:
        step_gain_ns = finding.step_gain_ns
        each = f", or {format_time(step_gain_ns)} a {noun}" if step_gain_ns else ""
        gain = f"Saves up to {format_time(finding.gain_ns)}{each}."
        lines += [finding.message, f"  → {finding.remedy} {gain}"]
    return Block("Findings", sentences=lines)


def costliest_kernels(timeline: TimelineData, limit: int = 8) -> str:
    """A short table, as text."""
    return as_text([kernel_block(kernel_rows(timeline), "kernel", limit)])
