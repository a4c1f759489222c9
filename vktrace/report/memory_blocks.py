"""Lays out who held the memory."""

from collections.abc import Callable, Iterator

from vktrace.analysis.memory import HeapSummary, Holding, Origin
from vktrace.report.tables import Block, tabulate
from vktrace.units import MISSING, format_bytes, format_count, format_share

_SHOWN_HOLDINGS = 10
_PLACES = {"device": "Device memory", "host": "Host memory", "shared": "Memory"}


def memory_blocks(heaps: list[HeapSummary]) -> Iterator[Block]:
    several_devices = len({heap.device for heap in heaps}) > 1
    for heap in heaps:
        where = f"heap {heap.heap}" + f" of device {heap.device}" * several_devices
        memory = f"{_PLACES[heap.place]} ({where})"
        yield _holdings_block(f"{memory} at its peak", heap.at_peak, list(_doubts(heap)))
        yield _holdings_block(f"{memory} that the GPU never used", heap.never_used, [])
        yield _holdings_block(f"{memory} that was never freed", heap.never_freed, [])


def _doubts(heap: HeapSummary) -> Iterator[str]:
    if size := heap.use_unknown_bytes:
        yield f"Over the run, {format_bytes(size)} was allocated whose use could not be followed."
    if size := heap.end_unknown_bytes:
        yield f"{format_bytes(size)} was still allocated where the trace ends."


def _holdings_block(heading: str, holdings: list[Holding], notes: list[str]) -> Block:
    total_bytes = sum(holding.bytes for holding in holdings)
    shown, rest = holdings[:_SHOWN_HOLDINGS], holdings[_SHOWN_HOLDINGS:]
    if rest:
        rest_size = format_bytes(sum(holding.bytes for holding in rest))
        notes = [f"... and {len(rest):,} more, together {rest_size}, which --json lists", *notes]
    columns: dict[str, Callable[[Holding], str]] = {
        "bytes": lambda h: format_bytes(h.bytes),
        "share": lambda h: format_share(h.bytes / total_bytes) if total_bytes else MISSING,
        "count": lambda h: format_count(h.count),
        "held by": lambda h: Origin(h.name, h.usage, h.span).title,
    }
    return tabulate(f"{heading}: {format_bytes(total_bytes)}", shown, columns, notes)
