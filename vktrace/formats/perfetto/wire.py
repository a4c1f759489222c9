"""Encodes many protobuf messages of one shape at once, as the rows of a byte matrix.

A varint is padded to the width of its column's largest value, which parsers accept.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import NDArray

from vktrace.columns import I64, U8, Integers, stable_order, starts_of, sum_by

Numbers = int | NDArray[Any]  # one for all rows, or one for each; integers are not negative

_VARINT, _FIXED64, _LENGTH = 0, 1, 2
_FIXED_TYPES = {FieldDescriptor.TYPE_FIXED64: "<u8", FieldDescriptor.TYPE_DOUBLE: "<f8"}


class Rows(NamedTuple):
    """The bytes that all rows share, and the columns in which they differ."""

    shared: bytes = b""
    columns: tuple[tuple[int, U8], ...] = ()

    def matrix(self, count: int) -> U8:
        matrix = np.frombuffer(bytearray(self.shared) * count, np.uint8).reshape(count, -1)
        for offset, column in self.columns:
            matrix[:, offset] = column
        return matrix


class Piece(NamedTuple):
    """Bytes for some of many messages: each row of the matrix goes to one of them."""

    messages: Integers
    matrix: U8


def interleave(pieces: Sequence[Piece], count: int) -> tuple[U8, I64]:
    """So many messages end to end, each made of its pieces in their order, and their sizes."""
    lengths = [len(piece.matrix) for piece in pieces]
    messages = np.concatenate([piece.messages for piece in pieces])
    widths = np.repeat([piece.matrix.shape[1] for piece in pieces], lengths)
    order = stable_order(messages)
    starts, offsets = starts_of(widths[order]), np.empty(len(order), np.int64)
    offsets[order] = starts[:-1]
    joined = np.empty(starts[-1], np.uint8)
    for (_, matrix), own in zip(pieces, np.split(offsets, np.cumsum(lengths[:-1])), strict=True):
        # Seen as items of a row's size that begin at every byte, it takes a row in one move.
        row = np.dtype(f"V{matrix.shape[1]}")
        places = np.ndarray(len(joined) - row.itemsize + 1, row, joined, strides=(1,))
        places[own] = matrix.view(row)[:, 0]
    return joined, sum_by(messages, widths, count)


def join(*parts: Rows) -> Rows:
    shared = b""
    columns: list[tuple[int, U8]] = []
    for part in parts:
        columns += [(len(shared) + offset, column) for offset, column in part.columns]
        shared += part.shared
    return Rows(shared, tuple(columns))


def message(kind: type[Message], **values: Numbers | Rows) -> Rows:
    """Fields by name, in the order given. Those of a nested message come as Rows."""
    parts = []
    for name, value in values.items():
        spec = kind.DESCRIPTOR.fields_by_name[name]
        if isinstance(value, Rows):
            parts.append(nested(kind, name, value))
        elif spec.type in _FIXED_TYPES:
            parts += [_varint(spec.number << 3 | _FIXED64), _fixed(value, _FIXED_TYPES[spec.type])]
        else:
            parts += [_varint(spec.number << 3 | _VARINT), _varint(value)]
    return join(*parts)


def nested(kind: type[Message], name: str, body: Rows, tail_bytes: int | I64 = 0) -> Rows:
    """A message field, of which the caller will append `tail_bytes` more to each row."""
    tag = kind.DESCRIPTOR.fields_by_name[name].number << 3 | _LENGTH
    return join(_varint(tag), _varint(len(body.shared) + tail_bytes), body)


def _varint(values: Numbers) -> Rows:
    if isinstance(values, int):
        low = high = values
    else:
        low, high = int(values.min()), int(values.max())
    shared = bytearray()
    columns: list[tuple[int, U8]] = []
    for offset, shift in enumerate(range(0, max(high.bit_length(), 1), 7)):
        more = 0x80 if high >> shift + 7 else 0
        shared.append(high >> shift & 0x7F | more)
        if low >> shift != high >> shift:
            columns.append(
                (offset, np.right_shift(values, shift).astype(np.uint8) | np.uint8(more))
            )
    return Rows(bytes(shared), tuple(columns))


def _fixed(values: Numbers, dtype: str) -> Rows:
    words = np.array(values, dtype, ndmin=1)
    bits = words.view("<u8")
    differing = int(np.bitwise_or.reduce(bits ^ bits[0]))
    octets = words.view(np.uint8).reshape(-1, 8)
    columns = tuple((k, octets[:, k]) for k in range(8) if differing >> 8 * k & 0xFF)
    return Rows(words[:1].tobytes(), columns)
