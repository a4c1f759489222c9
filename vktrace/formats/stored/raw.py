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
            value = np.empty(1, dtype)
            _unpack_into(value, front)
            return np.broadcast_to(value[0], rows)
        values, filled = np.empty(rows, dtype), 0
        for block in self.blocks:
            _unpack_into(values[filled : filled + block.rows], block)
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
    # Steps are small, and arithmetic in the narrowest type that holds them is much faster.
    largest = max(2 * int(steps.max(initial=0)), -2 * int(steps.min(initial=0)) - 1)
    width = (largest.bit_length() + 7) // 8
    size = _word_bytes(width)
    narrow = steps.astype(f"<i{size}", copy=False)
    zigzag = (narrow << 1) ^ (narrow >> 8 * size - 1)
    octets = zigzag.view(np.uint8).reshape(-1, size)
    return Packed(rows, int(wide[0]), [octets[:, k].copy().tobytes() for k in range(width)])


def _unpack_into(values: NDArray[Any], block: Packed) -> None:
    is_wide = values.itemsize == 8
    wide = values.view(np.int64) if is_wide else np.empty(len(values), np.int64)
    if block.planes:
        wide[0], wide[1:] = block.first, _steps(block.planes)
        np.cumsum(wide, out=wide)
    else:
        wide[:] = block.first
    if not is_wide:
        limits = np.iinfo(values.dtype)
        fits = limits.min <= wide.min() and wide.max() <= limits.max
        require(fits, "a column does not fit its type")
        values[:] = wide


def _steps(planes: list[bytes]) -> NDArray[Any]:
    size = _word_bytes(len(planes))
    highest, *lower = reversed(planes)
    zigzag = np.frombuffer(highest, np.uint8).astype(f"u{size}")
    for plane in lower:
        zigzag <<= 8
        zigzag |= np.frombuffer(plane, np.uint8)
    steps: NDArray[Any] = ((zigzag >> 1) ^ -(zigzag & 1)).view(f"i{size}")
    return steps


def _word_bytes(width: int) -> int:
    """The size of the narrowest integer with so many bytes."""
    return next(size for size in (1, 2, 4, 8) if size >= width)
