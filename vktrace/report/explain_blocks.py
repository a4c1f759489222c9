"""Lays an explanation out as tables and sentences."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from vktrace.analysis.bounds.diagnosis import Diagnosis
from vktrace.analysis.explain.explanation import Explanation, Listing
from vktrace.analysis.explain.lines import Line
from vktrace.report.barrier_blocks import audit_blocks
from vktrace.report.bound_blocks import bound_blocks, bound_title, peak_blocks
from vktrace.report.memory_blocks import memory_blocks
from vktrace.report.sources import Sources
from vktrace.report.summary_blocks import caveats, findings_block
from vktrace.report.tables import Block
from vktrace.units import (
    MISSING,
    format_bytes,
    format_count,
    format_share,
    plural,
)

_HOTTEST_LINES = 3
_CONTEXT_LINES = 2
_LEAST_FILE_SHARE = 0.05  # of any amount. A Slang kernel runs a few lines of many library files.


def explanation_blocks(explanation: Explanation, sources: Sources) -> list[Block]:
    blocks = [
        findings_block(explanation.findings),
        *peak_blocks(explanation.devices),
        *bound_blocks(explanation.bounds),
        *(() if explanation.listings else audit_blocks(explanation.barriers)),
        *memory_blocks(explanation.heaps),
    ]
    for listing in explanation.listings:
        cohorts = [each for each in explanation.bounds if each.title == listing.title]
        if cohorts:
            blocks.append(_work_block(cohorts[0]))  # the costliest
        blocks += _listing_blocks(listing, sources)
    return [*blocks, Block("Notices", sentences=caveats(explanation.partial, explanation.notices))]


def _work_block(diagnosis: Diagnosis) -> Block:
    rows = [
        ((format_bytes if "bytes" in name else format_count)(amount), name.replace("_", " "))
        for name, amount in diagnosis.work.items()
        if amount and name not in ("lane_slots", "subgroup_size")
    ]
    if diagnosis.active_share is not None:
        rows.append((format_share(diagnosis.active_share), "of lanes active"))
    return Block(f"The median run of {bound_title(diagnosis)}", (), rows)


def _bytes(line: Line) -> int | None:
    read, written = line.bytes_read, line.bytes_written
    return None if read is None or written is None else read + written


_LINE_AMOUNTS: dict[str, Callable[[Line], int | None]] = {
    "instructions": lambda line: line.instructions,
    "flops": lambda line: line.flops,
    "bytes": _bytes,
}


def _listing_blocks(listing: Listing, sources: Sources) -> Iterator[Block]:
    heading = f"Source of {listing.title}"
    if not listing.lines:
        remedy = "If it was counted, compile it with -g (glslc, glslang, slangc) or -Zi (dxc)."
        yield Block(heading, sentences=[f"No line has counts. {remedy}"])
        return
    totals = _totals(listing.lines)
    hottest = sorted(listing.lines, key=lambda line: -(line.instructions or 0))[:_HOTTEST_LINES]
    places = ", ".join(f"{line.file}:{line.line} ({_shares(line, totals)[0]})" for line in hottest)
    yield Block(heading, sentences=[f"Most instructions: {places}"])

    files: dict[str, list[Line]] = defaultdict(list)
    for line in listing.lines:
        files[line.file].append(line)
    busiest = sorted(files, key=lambda file: -_totals(files[file])["instructions"])
    shown = busiest[:1]
    shown += [f for f in busiest[1:] if _largest_share(files[f], totals) >= _LEAST_FILE_SHARE]
    for file in shown:
        yield _file_block(file, files[file], totals, *sources.lines_of(listing.code_sha256, file))
    if left_out := len(files) - len(shown):
        more = f"... and {plural(left_out, 'more file')} with under {_LEAST_FILE_SHARE:.0%} each"
        yield Block(sentences=[f"{more}, which --json lists"])


def _totals(lines: list[Line]) -> dict[str, int]:
    return {name: sum(of(line) or 0 for line in lines) for name, of in _LINE_AMOUNTS.items()}


def _largest_share(lines: list[Line], totals: dict[str, int]) -> float:
    return max(amount / max(totals[name], 1) for name, amount in _totals(lines).items())


def _shares(line: Line | None, totals: dict[str, int]) -> list[str]:
    amounts = {name: of(line) if line else 0 for name, of in _LINE_AMOUNTS.items()}
    return [
        MISSING if amount is None else format_share(amount / totals[name]) if amount else ""
        for name, amount in amounts.items()
    ]


def _file_block(
    file: str, lines: list[Line], totals: dict[str, int], texts: list[str], path: Path | None
) -> Block:
    ran = {line.line: line for line in lines}
    note = f"Read from {path}, which may have changed since it was compiled." if path else ""
    if not texts:
        note = "Its text was not found. Give the folder of its source or .spv with --shaders."
    elif max(ran) > len(texts):
        note = f"The text that was found has only {plural(len(texts), 'line')}, so is another."
        texts = []
    rows = [
        (*_shares(ran.get(number), totals), str(number), _text(texts, number))
        for number in _with_context(list(ran), len(texts))
    ]
    return Block(file, (*_LINE_AMOUNTS, "line", ""), rows, [note] if note else [])


def _with_context(numbers: list[int], length: int) -> list[int]:
    reach = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    near = {number + step for number in numbers for step in reach}
    return sorted({number for number in near if 1 <= number <= length}.union(numbers))


def _text(texts: Sequence[str], number: int) -> str:
    return texts[number - 1].expandtabs(4) if 1 <= number <= len(texts) else ""
