"""A command's shape: its workgroup counts, or else its bytes or invocations.

Under --inspect, dispatches that touch different amounts have different shapes too.
"""

from collections import Counter

import numpy as np

from vktrace.columns import ABSENT, I32, I64, StringTable, number_distinct
from vktrace.timeline.dimensions import dimensions
from vktrace.timeline.footprints import touched_sizes
from vktrace.timeline.model import Category, Commands, TimelineData
from vktrace.units import format_bytes


def shape_columns(commands: Commands) -> tuple[I32, I32, I32, I64]:
    """The size of each command: its workgroup counts, and its bytes or else its invocations."""
    indirect = (commands.groups_x == ABSENT) & (commands.category == Category.GPU_DISPATCH)
    amount = np.where(indirect, commands.invocations, commands.bytes)
    return commands.groups_x, commands.groups_y, commands.groups_z, amount


def shapes_of(timeline: TimelineData) -> tuple[I64, list[str | None]]:
    """Each command's place in a list of shapes, such as `64×2×1`. None stands for no shape."""
    commands = timeline.commands
    columns = (commands.category, *shape_columns(commands))
    numbers, first_rows = number_distinct(*columns)
    examples = (column[first_rows].tolist() for column in columns)
    words = list(map(_in_words, *examples))
    return _by_size(timeline, numbers, words) if len(timeline.accesses) else (numbers, words)


def _by_size(
    timeline: TimelineData, plain: I64, words: list[str | None]
) -> tuple[I64, list[str | None]]:
    """Splits shapes by the bytes that they touch, and adds what tells them apart to their words."""
    kernel = timeline.commands.kernel
    sizes, touched_bytes = touched_sizes(timeline)
    numbers, rows = number_distinct(kernel, plain, sizes)
    kernels = kernel[rows].tolist()
    parts = zip(plain[rows].tolist(), dimensions(timeline, numbers, kernels), strict=True)
    texts = ["; ".join(filter(None, [words[shape], more])) for shape, more in parts]
    uses = Counter(zip(kernels, texts, strict=True))
    for shape, amount in enumerate(touched_bytes[rows].tolist()):
        if uses[kernels[shape], texts[shape]] > 1 and amount > 0:
            texts[shape] = "; ".join(filter(None, [texts[shape], f"{amount:,} B touched"]))
    distinct = StringTable()
    return distinct.add_all(texts).astype(np.int64)[numbers], [t or None for t in distinct.strings]


def _in_words(category: int, x: int, y: int, z: int, amount: int) -> str | None:
    if x != ABSENT:
        return f"{x}×{y}×{z}"
    if amount == ABSENT:
        return None
    if category == Category.GPU_DISPATCH:
        return f"{amount:,} invocations"
    return format_bytes(amount) if amount.bit_count() == 1 else f"{amount:,} B"
