"""Gives a raw timeline the types of today's model, matching everything by name.

What only a later release knows is left out, and never guessed at. A notice says what that was.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vktrace.columns import ABSENT, ColumnSpec, Mask, Table
from vktrace.formats.stored.check import DamageError, check, require
from vktrace.formats.stored.raw import RawColumn, RawTable, RawTimeline
from vktrace.timeline import notices
from vktrace.timeline.model import PLAIN_FIELDS, TABLES, TimelineData
from vktrace.timeline.rows import keep_only

_WIDE = np.dtype(np.int64)


@dataclass
class _Unknown:
    """What a trace uses, and this release has no name for."""

    parts: list[str] = field(default_factory=list)  # fields, tables, columns and flags
    kinds: list[str] = field(default_factory=list)  # values of enums
    rows: dict[str, Mask] = field(default_factory=dict)  # those of such a kind, by table


def typed_timeline(raw: RawTimeline) -> TimelineData:
    """Takes the columns out of `raw` as it goes, so that memory holds only one of them twice."""
    unknown = _Unknown(sorted(raw.fields.keys() - PLAIN_FIELDS.keys()))
    timeline = TimelineData(**dict(_plain_fields(raw)))
    for name, table in raw.tables.items():
        if name in TABLES:
            setattr(timeline, name, _table(name, table, unknown))
        elif table.stated_rows:
            unknown.parts.append(name)
    if raw.damage:
        _forget_lost_rows(timeline)
        lost = sum(t.stated_rows - t.rows for name, t in raw.tables.items() if name in TABLES)
        notices.DAMAGED_FILE.add_to(timeline, lost, damage=raw.damage)
    check(timeline, unknown.rows)
    if unknown.parts:
        notices.NEWER_PARTS.add_to(timeline, names=", ".join(unknown.parts))
    if unknown.rows:
        timeline = keep_only(timeline, {name: ~rows for name, rows in unknown.rows.items()})
        count = sum(int(np.count_nonzero(rows)) for rows in unknown.rows.values())
        notices.NEWER_ROWS.add_to(timeline, count, names=", ".join(unknown.kinds))
    return timeline


def _plain_fields(raw: RawTimeline) -> Iterator[tuple[str, Any]]:
    try:
        for name, kind in PLAIN_FIELDS.items():
            if name in raw.fields:
                yield name, msgspec.msgpack.decode(raw.fields[name], type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamageError(f"its header is invalid: {error}") from error


def _table(table: str, raw: RawTable, unknown: _Unknown) -> Table:
    specs, columns = TABLES[table].specs(), {}
    for name in list(raw.columns):
        column, spec = raw.columns.pop(name), specs.get(name)
        if spec is None:
            unknown.parts.append(f"{table}.{name}")
        elif not spec.members or _numbered_as_today(column, spec):
            columns[name] = column.unpack(spec.dtype)
        elif spec.is_flags:
            columns[name] = _renumbered_flags(f"{table}.{name}", column, spec, unknown)
        else:
            columns[name] = _renumbered_enum(table, name, column, spec, unknown)
    return TABLES[table].of(raw.rows, **columns)


def _numbered_as_today(column: RawColumn, spec: ColumnSpec) -> bool:
    """The usual case, which takes no work. `check` refuses numbers that mean nothing."""
    return bool(column.value_names) and column.value_names.items() <= spec.value_names.items()


def _renumbered_flags(
    where: str, column: RawColumn, spec: ColumnSpec, unknown: _Unknown
) -> NDArray[Any]:
    today = {name: bit for bit, name in spec.value_names.items()}
    stored = column.unpack(_WIDE)
    flags, unnamed = np.zeros(len(stored), spec.dtype), int(np.bitwise_or.reduce(stored))
    for bit, name in sorted(column.value_names.items()):
        if unnamed & bit and name in today:
            flags[stored & bit != 0] |= today[name]
        elif unnamed & bit:
            unknown.parts.append(f"{where} {name}")
        unnamed &= ~bit
    require(not unnamed, f"{where} is out of range")
    return flags


def _renumbered_enum(
    table: str, name: str, column: RawColumn, spec: ColumnSpec, unknown: _Unknown
) -> NDArray[Any]:
    """A row of an unknown kind gets a stand-in value, until it is left out."""
    today = {text: number for number, text in spec.value_names.items()}
    stored = column.unpack(_WIDE)
    used, which = np.unique(stored, return_inverse=True)
    require(set(used.tolist()) <= set(column.value_names), f"{table}.{name} is out of range")
    texts = [column.value_names[number] for number in used.tolist()]
    numbers = np.array([today.get(text, ABSENT) for text in texts])[which]
    if (is_unknown := numbers == ABSENT).any():
        unknown.kinds += [f"{table}.{name} {text}" for text in texts if text not in today]
        unknown.rows[table] = is_unknown | unknown.rows.get(table, False)
        numbers[is_unknown] = spec.members[0]
    return numbers.astype(spec.dtype)


def _forget_lost_rows(timeline: TimelineData) -> None:
    for name in TABLES:
        table = getattr(timeline, name)
        for column, spec in table.specs().items():
            if spec.refers_to in TABLES:
                rows = getattr(table, column)
                kept = rows < len(getattr(timeline, spec.refers_to))
                setattr(table, column, np.where(kept, rows, ABSENT))
