"""Grouping and order statistics over millions of rows, with no loop over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vktrace.table import F64, I64

_LOOKUP_SIZE = 1 << 22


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
    if values.max() < _LOOKUP_SIZE:
        ranks = np.cumsum(np.bincount(values) > 0) - 1
        return ranks[values], int(ranks[-1]) + 1
    distinct, numbers = np.unique(values, return_inverse=True)
    return numbers, len(distinct)


def sum_by(groups: NDArray[Any], values: NDArray[Any], count: int) -> I64:
    """Exact, unlike `bincount`, which adds floats."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, groups, values.astype(np.int64, copy=False))
    return sums


class SortedGroups:
    """Whole numbers, sorted within each of `count` groups. An empty group's figures are NaN."""

    def __init__(self, groups: NDArray[Any], values: I64, count: int) -> None:
        self.sizes = np.bincount(groups, minlength=count)
        self.starts = np.cumsum(self.sizes) - self.sizes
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
        sums = np.append(0, np.cumsum(self.values))
        taken = np.ceil(share * self.sizes).astype(int)
        means: F64 = (sums[self.starts + taken] - sums[self.starts]) / np.where(
            taken, taken, np.nan
        )
        return means


def optional(values: NDArray[Any]) -> list[Any]:
    """Plain numbers, with None for NaN."""
    return [None if value != value else value for value in values.tolist()]
