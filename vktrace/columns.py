"""Tables of typed NumPy columns, and the array operations that stand in for loops over rows."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum, IntFlag
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

I64 = NDArray[np.int64]
I32 = NDArray[np.int32]
U64 = NDArray[np.uint64]
U8 = NDArray[np.uint8]
F64 = NDArray[np.float64]
Mask = NDArray[np.bool_]
Integers = NDArray[Any]

ABSENT = -1  # a time, count or row that is not known

_LOOKUP_SIZE = 1 << 22

T = TypeVar("T", bound="Table")


@dataclass(frozen=True)
class ColumnSpec:
    """All that storing, checking, selecting and showing need to know of a column."""

    dtype: np.dtype[Any]
    fill: int
    refers_to: str  # the table or list of the timeline that it indexes, if any
    required: bool  # it is never ABSENT
    members: tuple[IntEnum | IntFlag, ...]  # the enum values, or the flags, that it may hold

    @property
    def is_flags(self) -> bool:
        return any(isinstance(member, IntFlag) for member in self.members)

    @property
    def value_names(self) -> dict[int, str]:
        """Of its whole enum."""
        enum = type(self.members[0]) if self.members else ()
        return {member.value: str(member.name).lower() for member in enum}


def column(
    dtype: DTypeLike,
    fill: int = ABSENT,
    refers_to: str = "",
    *,
    required: bool = False,
    members: Iterable[IntEnum | IntFlag] = (),
) -> Any:
    """Declare a column of a Table."""
    spec = ColumnSpec(np.dtype(dtype), fill, refers_to, required, tuple(sorted(members)))
    return field(metadata={"spec": spec})


@dataclass(eq=False)
class Table:
    @classmethod
    def specs(cls) -> dict[str, ColumnSpec]:
        return {declared.name: declared.metadata["spec"] for declared in fields(cls)}

    @classmethod
    def of(cls: type[T], rows: int = 0, **given: ArrayLike) -> T:
        """Make a table. A scalar or missing column is a read-only view that takes no memory."""
        columns = {}
        for name, spec in cls.specs().items():
            values = np.asarray(given.pop(name, spec.fill), spec.dtype)
            if not values.ndim:  # as `broadcast_to`, which is too slow for many small tables
                values = np.ndarray(rows, spec.dtype, values.tobytes(), strides=(0,))
            columns[name] = values
        return cls(**columns, **given)

    @classmethod
    def concatenate(cls: type[T], parts: Sequence[T]) -> T:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.of()
        names = parts[0].columns()
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def columns(self) -> dict[str, NDArray[Any]]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}

    def take(self: T, rows: NDArray[Any] | slice) -> T:
        """The rows that a mask, a slice or an array of row numbers picks."""
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        picked = {
            name: values[0] if values.strides == (0,) and len(values) else values[rows]
            for name, values in self.columns().items()
        }
        return self.of(count, **picked)

    def view_of(self: T, kept: Mask) -> T:
        """Like `take`, for rows that nobody will change. Most of a table, in one run, is shared."""
        count = int(np.count_nonzero(kept))
        if 2 * count > len(kept):
            first = int(kept.argmax())
            if kept[first : first + count].all():
                return self.take(slice(first, first + count))
        return self.take(kept)

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))


class Growing(Generic[T]):
    """A table that is made a row at a time, in no more memory than it will take."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._fills = {name: spec.fill for name, spec in kind.specs().items()}
        self._columns = {name: array(spec.dtype.char) for name, spec in kind.specs().items()}
        self._rows = 0

    def add(self, **given: int) -> int:
        """Returns the row's number."""
        for name, value in (self._fills | given).items():
            self._columns[name].append(value)
        self._rows += 1
        return self._rows - 1

    def set(self, row: int, **given: int) -> None:
        for name, value in given.items():
            self._columns[name][row] = value

    def __getitem__(self, name: str) -> Sequence[int]:
        return self._columns[name]

    def finish(self) -> T:
        return self._kind.of(**self._columns)  # type: ignore[arg-type]


class StringTable:
    """Numbers each distinct string once."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self.strings = list(strings)
        self._numbers = {text: number for number, text in enumerate(self.strings)}

    def add(self, text: str) -> int:
        number = self._numbers.setdefault(text, len(self.strings))
        if number == len(self.strings):
            self.strings.append(text)
        return number

    def add_all(self, texts: Iterable[str]) -> I32:
        return np.fromiter(map(self.add, texts), np.int32)


def is_uniform(values: NDArray[Any]) -> bool:
    """Whether a column is one value that stands for several rows, as `Table.of` makes them."""
    return values.strides == (0,) and len(values) > 1


def starts_of(counts: Integers) -> I64:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def expand_ranges(first: Integers, counts: Integers) -> I64:
    """Every number of each range, in order."""
    starts = starts_of(counts)
    numbers = np.repeat(first.astype(np.int64) - starts[:-1], counts)
    numbers += np.arange(starts[-1])
    return numbers


def changes(*columns: Integers) -> Mask:
    """The rows that differ from the one before in any column, and the first row."""
    changed = np.zeros(len(columns[0]), np.bool_)
    changed[:1] = True
    for values in columns:
        changed[1:] |= values[1:] != values[:-1]
    return changed


def firsts_of(*columns: Integers) -> I64:
    """The first row of each run of equal rows."""
    return np.flatnonzero(changes(*columns))


def lasts_of(*columns: Integers) -> I64:
    return np.flatnonzero(np.roll(changes(*columns), -1))


def referred(references: I32, rows: int) -> Mask:
    """Which of so many rows a column refers to."""
    mask = np.zeros(rows + 1, bool)
    # ABSENT lands on the spare row.
    mask[references[:1] if is_uniform(references) else references] = True
    return mask[:rows]


def stable_order(keys: NDArray[np.integer]) -> I32:
    """Order keys that are not negative. NumPy sorts narrow ones in linear time."""
    narrow = keys.astype(np.min_scalar_type(keys.max(initial=0)))
    return np.argsort(narrow, kind="stable").astype(np.int32)


def groups(keys: NDArray[np.integer], chosen: Mask | None = None) -> Iterator[tuple[int, I64]]:
    """Each key with its rows, in order. Keys are not negative."""
    rows = np.arange(len(keys)) if chosen is None else np.flatnonzero(chosen)
    keys = keys if len(rows) == len(keys) else keys[rows]
    if not len(rows):
        return
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys)
        rows, keys = rows[order], keys[order]
        del order
    cuts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    distinct = keys[np.append(0, cuts)].tolist()
    del keys
    yield from zip(distinct, np.split(rows, cuts), strict=True)


def is_last_of_its_value(values: Integers) -> Mask:
    """The rows whose value does not come again."""
    is_last = np.zeros(len(values), np.bool_)
    is_last[::-1][np.unique(values[::-1], return_index=True)[1]] = True
    return is_last


def translate(keys: Integers, known: Integers, rows: Integers) -> I32:
    """For each key, the entry of `rows` at its place in `known`, or ABSENT."""
    if not len(known):
        return np.full(len(keys), ABSENT, np.int32)
    # Ids are dense, so a table is usual; a search serves sparse or corrupt ones.
    largest = int(known.max())
    if largest <= 4 * len(keys) + 4096:
        table = np.full(largest + 2, ABSENT, np.int32)
        table[known] = rows
        found: I32 = table[np.minimum(keys, largest + 1)]
        return found
    order = np.argsort(known)
    place = order[np.minimum(np.searchsorted(known, keys, sorter=order), len(known) - 1)]
    return np.where(known[place] == keys, rows[place], ABSENT).astype(np.int32)


def pick(values: NDArray[Any], rows: Integers, absent: object = ABSENT) -> NDArray[Any]:
    """`values[rows]`, with `absent` for each row that is ABSENT or just past the end."""
    if 8 * np.size(rows) < len(values):  # a few rows are not worth a copy of all the values
        inside = (rows != ABSENT) & (rows < len(values))
        return np.where(inside, values[rows * inside], np.array(absent).astype(values.dtype))
    picked: NDArray[Any] = np.append(values, np.array(absent).astype(values.dtype)).take(rows)
    return picked


def among(values: Integers, members: Iterable[int]) -> Mask:
    """`numpy.isin` for a few members of an enum, and several times as fast."""
    values = np.ascontiguousarray(values)  # NumPy compares a constant view far more slowly
    found = np.zeros(values.shape, np.bool_)
    for member in members:
        found |= values == int(member)  # an enum itself would widen the column to 64 bits
    return found


def has_bits(values: Integers, bits: int) -> Mask:
    """Whether each has any of some flags. The flag's own type would widen the column too."""
    found: Mask = values & int(bits) != 0
    return found


def range_times(start_ns: I64, end_ns: I64, first: Integers, stop: Integers) -> tuple[I64, I64]:
    """The earliest start and latest end in each range of rows; ABSENT if none has a time."""
    # As an unsigned number, ABSENT is later than any time.
    earliest, latest = start_ns.view(np.uint64), end_ns
    starts, ends = np.full(len(first), ABSENT), np.full(len(first), ABSENT)
    lengths = stop - first
    if (lengths >= 0).all() and (stop[:-1] <= first[1:]).all():  # in order, so one pass will do
        ranges = np.flatnonzero(lengths)
        edges = np.stack([first[ranges], stop[ranges]], axis=1).ravel()
        edges = edges[edges < len(latest)]
        starts[ranges] = np.minimum.reduceat(earliest, edges)[::2].view(np.int64)
        ends[ranges] = np.maximum.reduceat(latest, edges)[::2]
        return starts, ends
    # Entry i covers `width` rows from i on; two such windows cover any range up to twice that.
    width, longest = 1, int(lengths.max(initial=0))
    while width <= longest:
        ranges = np.flatnonzero((lengths >= width) & (lengths < 2 * width))
        left, right = first[ranges], stop[ranges] - width
        starts[ranges] = np.minimum(earliest[left], earliest[right]).view(np.int64)
        ends[ranges] = np.maximum(latest[left], latest[right])
        if 2 * width <= longest:
            earliest = np.minimum(earliest[:-width], earliest[width:])
            latest = np.maximum(latest[:-width], latest[width:])
        width *= 2
    return starts, ends


def number_distinct(*columns: NDArray[Any]) -> tuple[I64, I64]:
    """A number for each row, shared by rows equal in every column, and each number's first row."""
    rows = len(columns[0])
    numbers, count = np.zeros(rows, np.int64), min(rows, 1)
    for column in columns:
        if rows and (least := column.min()) != column.max():
            values, distinct = _dense(np.subtract(column, least, dtype=np.int64))
            numbers, count = (
                _dense(numbers * distinct + values) if count > 1 else (values, distinct)
            )
    first_rows = np.full(count, rows)
    np.minimum.at(first_rows, numbers, np.arange(rows))
    return numbers, first_rows


def _dense(values: I64) -> tuple[I64, int]:
    if values.max() < min(_LOOKUP_SIZE, 16 * len(values)):
        ranks = np.cumsum(np.bincount(values) > 0) - 1
        return ranks[values], int(ranks[-1]) + 1
    distinct, numbers = np.unique(values, return_inverse=True)
    return numbers, len(distinct)


def scrambled(count: int) -> U64:
    """Fixed numbers that look random, so that different choices of them have different sums.

    This is SplitMix64 (Steele, Lea and Flood, 2014). `numpy.random` takes 10 ms to import.
    """
    numbers = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    numbers ^= numbers >> np.uint64(31)
    return numbers


def sum_by(groups: NDArray[Any], values: NDArray[Any], count: int) -> I64:
    """Exact, unlike `bincount`, which adds floats. A value whose group is ABSENT is left out."""
    sums = np.zeros(count + 1, np.int64)
    np.add.at(sums, groups, values.astype(np.int64, copy=False))
    return sums[:count]


class SortedGroups:
    """Whole numbers, sorted within each of `count` groups. An empty group's figures are NaN."""

    def __init__(self, groups: NDArray[Any], values: I64, count: int) -> None:
        self.sizes = np.bincount(groups, minlength=count)
        self.starts = starts_of(self.sizes)[:-1]
        least = int(values.min(initial=0))
        bits = (int(values.max(initial=0)) - least).bit_length()
        if bits + count.bit_length() < 63:  # one plain sort is ten times as fast as lexsort
            packed = (groups.astype(np.int64, copy=False) << bits) | (values - least)
            packed.sort()
            self.values: I64 = (packed & ((1 << bits) - 1)) + least
        else:
            self.values = values[np.lexsort((values, groups))]

    def of(self, group: int) -> I64:
        return self.values[self.starts[group] :][: self.sizes[group]]

    def quantile(self, share: float) -> F64:
        """Interpolated, as by `numpy.quantile`."""
        filled = self.sizes > 0
        place = self.starts[filled] + share * (self.sizes[filled] - 1)
        below, above = self.values[place.astype(int)], self.values[np.ceil(place).astype(int)]
        result = np.full(len(filled), np.nan)
        result[filled] = below + (above - below) * (place % 1)
        return result

    def mean_of_least(self, share: float) -> F64:
        """The mean of that share of the values, rounded up, which are the smallest."""
        running_sums = starts_of(self.values)
        taken = np.ceil(share * self.sizes).astype(int)
        sums = running_sums[self.starts + taken] - running_sums[self.starts]
        means: F64 = sums / np.where(taken, taken, np.nan)
        return means


def optional(values: NDArray[Any]) -> list[Any]:
    """Plain numbers, with None for NaN."""
    return [None if value != value else value for value in values.tolist()]
