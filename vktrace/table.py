"""Tables of equally long, typed NumPy columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

I64 = NDArray[np.int64]
I32 = NDArray[np.int32]
U64 = NDArray[np.uint64]
U32 = NDArray[np.uint32]
U8 = NDArray[np.uint8]
F64 = NDArray[np.float64]
Mask = NDArray[np.bool_]

ABSENT = -1  # a time, count or row that is not known

T = TypeVar("T", bound="Table")


def column(dtype: DTypeLike, fill: int = ABSENT, refers_to: str | None = None) -> Any:
    """Declare a column. `refers_to` names the table or list of the timeline that it indexes."""
    return field(metadata={"dtype": np.dtype(dtype), "fill": fill, "refers_to": refers_to})


@dataclass(eq=False)
class Table:
    @classmethod
    def of(cls: type[T], rows: int = 0, **given: ArrayLike) -> T:
        """Make a table. A scalar or missing column is a read-only view that takes no memory."""
        columns = {}
        for spec in fields(cls):
            values = np.asarray(given.pop(spec.name, spec.metadata["fill"]), spec.metadata["dtype"])
            columns[spec.name] = values if values.ndim else np.broadcast_to(values, rows)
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

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))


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
