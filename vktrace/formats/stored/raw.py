"""A stored timeline as its file has it: names, and values that have no type yet."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vktrace.formats.stored.check import require


class Packed(NamedTuple):
    """One block's part of a column, as `Column` in proto/timeline.proto describes it."""

    rows: int
    first: int
    planes: list[bytes]


@dataclass
class RawColumn:
    """It stays packed until its type is known, so it is unpacked once, straight into that type."""

    blocks: list[Packed] = field(default_factory=list)
    value_names: dict[int, str] = field(default_factory=dict)  # of an enum's values, or of flags

    def unpack(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """A column that holds one value throughout becomes a view that takes no memory."""
        rows, front = sum(block.rows for block in self.blocks), self.blocks[0]
        if all(not block.planes and block.first == front.first for block in self.blocks):
            return np.broadcast_to(_unpack(front, dtype)[0], rows)
        values, filled = np.empty(rows, dtype), 0
        for block in self.blocks:
            values[filled : filled + block.rows] = _unpack(block, dtype)
            filled += block.rows
        return values


@dataclass
class RawTable:
    stated_rows: int
    rows: int = 0  # fewer than stated if the file is damaged
    columns: dict[str, RawColumn] = field(default_factory=dict)


@dataclass
class RawTimeline:
    version: int
    fields: dict[str, bytes]  # in MessagePack
    tables: dict[str, RawTable]
    damage: str = ""  # what ended the reading of blocks early


def pack(values: NDArray[Any]) -> Packed:
    rows = len(values)
    if values.strides == (0,):
        values = values[:1]
    is_float = values.dtype.kind == "f"
    wide = values.view(np.int64) if is_float else values.astype(np.int64, copy=False)
    steps = np.diff(wide)
    zigzag = ((steps << 1) ^ (steps >> 63)).view(np.uint64)
    width = (int(zigzag.max(initial=0)).bit_length() + 7) // 8
    planes = [(zigzag >> 8 * k).astype(np.uint8).tobytes() for k in range(width)]
    return Packed(rows, int(wide[0]), planes)


def _unpack(block: Packed, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One value for a constant block, or else one for each row."""
    wide = np.full(block.rows if block.planes else 1, block.first, np.int64)
    if block.planes:
        highest, *lower = reversed(block.planes)
        zigzag = np.frombuffer(highest, np.uint8).astype(np.uint64)
        for plane in lower:
            zigzag <<= 8
            zigzag |= np.frombuffer(plane, np.uint8)
        wide[1:] = ((zigzag >> 1) ^ -(zigzag & 1)).view(np.int64)
        np.cumsum(wide, out=wide)
    if dtype.itemsize == 8:
        return wide.view(dtype)
    values = wide.astype(dtype)
    require(np.array_equal(values, wide), "a column does not fit its type")
    return values
