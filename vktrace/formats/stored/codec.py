"""A timeline to and from the records that a trace carries (proto/timeline.proto)."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
from google.protobuf.message import DecodeError, Message
from isal import isal_zlib

from vktrace.columns import Table
from vktrace.errors import VktraceError
from vktrace.formats.stored.check import DamageError, require
from vktrace.formats.stored.migrate import FORMAT_1_BLOCK_ROWS, migrate
from vktrace.formats.stored.raw import Packed, RawColumn, RawTable, RawTimeline, pack
from vktrace.formats.stored.timeline_pb2 import Block, Enum, Header, Record, TableHeader
from vktrace.formats.stored.typed import typed_timeline
from vktrace.timeline.model import PLAIN_FIELDS, TABLES, TimelineData
from vktrace.timeline.titles import title_commands

VERSION = 2
JSON_KEY = "storedTimeline"  # sorts before "traceEvents", so it stays in front under `jq -S`
BLOCK_ROWS = 1 << 16
MAX_ROWS = 250_000_000
MAX_TABLES = 64
MAX_HEADER_BYTES = 512 << 20
MAX_BLOCK_BYTES = 32 << 20
MAX_RECORD_BYTES = 200 << 20  # deflated; Perfetto refuses a packet of 256 MiB


def encode(timeline: TimelineData) -> Iterator[Record]:
    return (make_record() for make_record in record_makers(timeline))


def record_makers(timeline: TimelineData) -> Iterator[Callable[[], Record]]:
    """One for each record, in order. Any thread may call them."""
    # Commands need their submissions, so those must survive a cut first.
    names = sorted(TABLES, key=lambda name: name != "submissions")
    header = Header(
        fields={name: msgspec.msgpack.encode(getattr(timeline, name)) for name in PLAIN_FIELDS},
        tables=[_describe(name, getattr(timeline, name)) for name in names],
        block_rows=BLOCK_ROWS,
    )
    front = _within_limits(seal(header), header.tables)
    yield lambda: front
    for name, rows in _blocks(header.tables, BLOCK_ROWS):
        yield partial(_sealed_block, name, getattr(timeline, name), rows)


def _sealed_block(name: str, table: Table, rows: slice) -> Record:
    block = Block(table=name, first_row=rows.start)
    for column, values in table.columns().items():
        packed = pack(values[rows])
        block.columns.add(name=column, first=packed.first, planes=packed.planes)
    return seal(block)


def seal(message: Message, version: int = VERSION) -> Record:
    raw = message.SerializeToString(deterministic=True)
    deflated = isal_zlib.compress(raw, 1)
    crc32 = isal_zlib.crc32(deflated, version)
    return Record(version=version, crc32=crc32, size=len(raw), deflated=deflated)


def decode(records: Iterator[Record]) -> TimelineData:
    raw = _decode_raw(records)
    migrate(raw)
    timeline = typed_timeline(raw)
    # Format 1 held bare names. Titles come from the whole of today's model, so they come last.
    return title_commands(timeline) if raw.version == 1 else timeline


def _describe(name: str, table: Table) -> TableHeader:
    enums = {c: Enum(names=spec.value_names) for c, spec in table.specs().items() if spec.members}
    return TableHeader(name=name, rows=len(table), enums=enums)


def _decode_raw(records: Iterator[Record]) -> RawTimeline:
    """Take only the records that the header announces, and keep all rows before any damage."""
    front = _next_record(records)
    header = _header(front)
    block_rows = FORMAT_1_BLOCK_ROWS if front.version == 1 else header.block_rows
    require(block_rows > 0, "its blocks have no size")
    tables = {table.name: RawTable(table.rows) for table in header.tables}
    raw = RawTimeline(front.version, dict(header.fields), tables)
    try:
        for name, rows in _blocks(header.tables, block_rows):
            block = Block()
            _unseal(_next_record(records), block, MAX_BLOCK_BYTES)
            require((block.table, block.first_row) == (name, rows.start), "a block is out of place")
            _add_block(tables[name], block, rows.stop - rows.start)
    except DamageError as error:
        raw.damage = str(error)
    for table in header.tables:
        for name, column in tables[table.name].columns.items():
            if name in table.enums:
                column.value_names = dict(table.enums[name].names)
    return raw


def _blocks(tables: Iterable[TableHeader], block_rows: int) -> Iterator[tuple[str, slice]]:
    for table in tables:
        for first in range(0, table.rows, block_rows):
            yield table.name, slice(first, min(first + block_rows, table.rows))


def _add_block(table: RawTable, block: Block, rows: int) -> None:
    """Adds all of a block or none of it, so that the columns stay of one length."""
    parts = {c.name: Packed(rows, c.first, list(c.planes)) for c in block.columns}
    same_columns = not table.rows or parts.keys() == table.columns.keys()
    require(same_columns, "the blocks of a table have different columns")
    for part in parts.values():
        sound = len(part.planes) <= 8 and all(len(plane) == rows - 1 for plane in part.planes)
        require(sound, "a column has the wrong length")
    for name, part in parts.items():
        table.columns.setdefault(name, RawColumn()).blocks.append(part)
    table.rows += rows


def _within_limits(header: Record, tables: Iterable[TableHeader] = ()) -> Record:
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
