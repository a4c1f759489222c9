"""A command's shape: its workgroup counts, or else its bytes or invocations."""

import numpy as np

from vktrace.columns import ABSENT, I32, I64, number_distinct
from vktrace.timeline.model import Category, Commands
from vktrace.units import format_bytes


def shape_columns(commands: Commands) -> tuple[I32, I32, I32, I64]:
    """The size of each command: its workgroup counts, and its bytes or else its invocations."""
    indirect = (commands.groups_x == ABSENT) & (commands.category == Category.GPU_DISPATCH)
    amount = np.where(indirect, commands.invocations, commands.bytes)
    return commands.groups_x, commands.groups_y, commands.groups_z, amount


def shapes_of(commands: Commands) -> tuple[I64, list[str | None]]:
    """Each command's place in a list of shapes, such as `64×2×1`. None stands for no shape."""
    columns = (commands.category, *shape_columns(commands))
    numbers, first_rows = number_distinct(*columns)
    examples = (column[first_rows].tolist() for column in columns)
    return numbers, list(map(_in_words, *examples))


def _in_words(category: int, x: int, y: int, z: int, amount: int) -> str | None:
    if x != ABSENT:
        return f"{x}×{y}×{z}"
    if amount == ABSENT:
        return None
    if category == Category.GPU_DISPATCH:
        return f"{amount:,} invocations"
    return format_bytes(amount) if amount.bit_count() == 1 else f"{amount:,} B"
