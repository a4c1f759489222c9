"""A timeline to and from the records that a trace carries (proto/timeline.proto)."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError, Message
from isal import isal_zlib
from numpy.typing import NDArray

from vktrace.columns import ABSENT, Table
from vktrace.errors import VktraceError
from vktrace.formats.stored.check import DamageError, check, require
from vktrace.formats.stored.timeline_pb2 import Block, Column, Header, Record, TableSize
from vktrace.timeline import notices
from vktrace.timeline.model import TimelineData

VERSION = 1
JSON_KEY = "storedTimeline"  # sorts before "traceEvents", so it stays in front under `jq -S`
BLOCK_ROWS = 1 << 16
MAX_ROWS = 250_000_000
MAX_TABLES = 64
MAX_HEADER_BYTES = 512 << 20
MAX_BLOCK_BYTES = 32 << 20
MAX_RECORD_BYTES = 200 << 20  # deflated; Perfetto refuses a packet of 256 MiB

_TABLES: dict[str, Any] = {
    name: type(value) for name, value in vars(TimelineData()).items() if isinstance(value, Table)
}
PLAIN_FIELDS = {spec.name: spec.type for spec in fields(TimelineData) if spec.name not in _TABLES}


def encode(timeline: TimelineData) -> Iterator[Record]:
    # Commands need their submissions, so those must survive a cut first.
    names = sorted(_TABLES, key=lambda name: name != "submissions")
    header = Header(
        fields={name: msgspec.msgpack.encode(getattr(timeline, name)) for name in PLAIN_FIELDS},
        tables=[TableSize(name=name, rows=len(getattr(timeline, name))) for name in names],
    )
    yield _within_limits(seal(header), header.tables)
    for name, rows in _blocks(header):
        part = getattr(timeline, name).take(rows)
        columns = [_pack(*named) for named in part.columns().items()]
        yield seal(Block(table=name, first_row=rows.start, columns=columns))


def seal(message: Message, version: int = VERSION) -> Record:
    raw = message.SerializeToString(deterministic=True)
    deflated = isal_zlib.compress(raw, 1)
    crc32 = isal_zlib.crc32(deflated, version)
    return Record(version=version, crc32=crc32, size=len(raw), deflated=deflated)


def decode(records: Iterator[Record]) -> TimelineData:
    """Take only the records that the header announces, and keep all rows before any damage."""
    header = _header(_next_record(records))
    try:
        plain = {
            name: msgspec.msgpack.decode(header.fields[name], type=kind)
            for name, kind in PLAIN_FIELDS.items()
            if name in header.fields
        }
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamageError(f"its header is invalid: {error}") from error
    timeline = TimelineData(**plain)
    tables = {
        t.name: _GrowingTable(_TABLES[t.name], t.rows) for t in header.tables if t.name in _TABLES
    }
    damage = None
    try:
        for name, rows in _blocks(header):
            block = Block()
            _unseal(_next_record(records), block, MAX_BLOCK_BYTES)
            require((block.table, block.first_row) == (name, rows.start), "a block is out of place")
            if name in tables:
                tables[name].add(block, rows)
    except DamageError as error:
        damage = str(error)
    for name, table in tables.items():
        setattr(timeline, name, table.finish())
    if damage:
        _mark_partial(timeline, header, damage)
    check(timeline)
    return timeline


def _blocks(header: Header) -> Iterator[tuple[str, slice]]:
    for table in header.tables:
        for first in range(0, table.rows, BLOCK_ROWS):
            yield table.name, slice(first, min(first + BLOCK_ROWS, table.rows))


def _within_limits(header: Record, tables: Iterable[TableSize] = ()) -> Record:
    rows = [table.rows for table in tables]
    for amount, limit, what in (
        (header.size, MAX_HEADER_BYTES, "bytes of names"),
        (header.ByteSize(), MAX_RECORD_BYTES, "bytes of compressed names"),
        (len(rows), MAX_TABLES, "tables"),
        (sum(rows), MAX_ROWS, "rows"),
    ):
        if amount > limit:
            raise VktraceError(
                f"its timeline has {amount:,} {what}, and the limit is {limit:,}. "
                "Record a shorter part of the run with --delay and --duration."
            )
    return header


def _next_record(records: Iterator[Record]) -> Record:
    record = next(records, None)
    if record is None:
        raise DamageError("it is cut short")
    require(record.crc32 == isal_zlib.crc32(record.deflated, record.version), "a checksum is wrong")
    return record


def _header(record: Record) -> Header:
    if record.version > VERSION:
        raise VktraceError(
            f"it is in format version {record.version}, and this vktrace reads up to "
            f"version {VERSION}. Upgrade vktrace."
        )
    require(record.version > 0, "it has no format version")
    header = Header()
    _unseal(_within_limits(record), header, MAX_HEADER_BYTES)
    _within_limits(record, header.tables)
    require(len({t.name for t in header.tables}) == len(header.tables), "a table is stored twice")
    return header


def _unseal(record: Record, message: Message, limit_bytes: int) -> None:
    require(record.size <= limit_bytes, f"a block is over the limit of {limit_bytes:,} bytes")
    try:
        raw = isal_zlib.decompressobj().decompress(record.deflated, record.size + 1)
        require(len(raw) == record.size, "a record is not of its stated size")
        message.ParseFromString(raw)
    except (isal_zlib.error, DecodeError) as error:  # type: ignore[misc]
        raise DamageError("a record cannot be decoded") from error


def _pack(name: str, values: NDArray[Any]) -> Column:
    if values.strides == (0,):
        values = values[:1]
    wide = (
        values.view(np.int64) if values.dtype.kind == "f" else values.astype(np.int64, copy=False)
    )
    steps = np.diff(wide)
    zigzag = ((steps << 1) ^ (steps >> 63)).view(np.uint64)
    width = (int(zigzag.max(initial=0)).bit_length() + 7) // 8
    planes = [(zigzag >> 8 * k).astype(np.uint8).tobytes() for k in range(width)]
    return Column(name=name, first=int(wide[0]), planes=planes)


def _unpack(column: Column, rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One value for a constant column, or else one for each row."""
    planes = list(column.planes)
    sound = len(planes) <= 8 and all(len(plane) == rows - 1 for plane in planes)
    require(sound, "a column has the wrong length")
    wide = np.full(rows if planes else 1, column.first, np.int64)
    if planes:
        zigzag = np.frombuffer(planes.pop(), np.uint8).astype(np.uint64)
        for plane in reversed(planes):
            zigzag <<= 8
            zigzag |= np.frombuffer(plane, np.uint8)
        wide[1:] = ((zigzag >> 1) ^ -(zigzag & 1)).view(np.int64)
        np.cumsum(wide, out=wide)
    if dtype.itemsize == 8:
        return wide.view(dtype)
    values = wide.astype(dtype)
    require(np.array_equal(values, wide), "a column does not fit its type")
    return values


class _GrowingTable:
    """Filled block by block. A column takes no memory until its values differ."""

    def __init__(self, kind: type[Table], rows: int) -> None:
        self._kind = kind
        self._columns = kind.of(rows).columns()
        self._names: list[str] = []
        self._filled = 0

    def add(self, block: Block, rows: slice) -> None:
        names = [column.name for column in block.columns]
        self._names = self._names if rows.start else names
        require(names == self._names, "the blocks of a table have different columns")
        for column in block.columns:
            whole = self._columns.get(column.name)
            if whole is None:
                continue
            values = _unpack(column, rows.stop - rows.start, whole.dtype)
            if not whole.flags.writeable:
                if len(values) == 1 and (rows.start == 0 or values.tobytes() == whole[0].tobytes()):
                    self._columns[column.name] = np.broadcast_to(values[0], len(whole))
                    continue
                constant = whole[0]
                whole = self._columns[column.name] = np.empty(len(whole), whole.dtype)
                whole[: rows.start] = constant
            whole[rows] = values
        self._filled = rows.stop

    def finish(self) -> Table:
        return self._kind(**self._columns).take(slice(self._filled))


def _mark_partial(timeline: TimelineData, header: Header, damage: str) -> None:
    """Say what was lost, and forget references to it."""
    lost = sum(t.rows - len(getattr(timeline, t.name)) for t in header.tables if t.name in _TABLES)
    for name in _TABLES:
        table = getattr(timeline, name)
        for spec in fields(table):
            if (target := spec.metadata["refers_to"]) in _TABLES:
                rows = getattr(table, spec.name)
                kept = rows < len(getattr(timeline, target))
                setattr(table, spec.name, np.where(kept, rows, ABSENT))
    notices.DAMAGED_FILE.add_to(timeline, lost, damage=damage)
