"""A timeline's tables for pandas, with names in place of their numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vktrace.columns import ABSENT, ColumnSpec, Table, pick
from vktrace.errors import VktraceError
from vktrace.timeline.attributes import attributes_of
from vktrace.timeline.model import PLAIN_FIELDS, TimelineData
from vktrace.timeline.tallies import counts_of
from vktrace.timeline.titles import kernel_titles

if TYPE_CHECKING:
    import pandas


def frame_of(timeline: TimelineData, table: Table) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise VktraceError("A data frame needs pandas. Run: pip install pandas") from None
    columns: dict[str, Any] = {}
    for name, spec in table.specs().items():
        values = np.array(getattr(table, name))
        if spec.refers_to in PLAIN_FIELDS or (spec.members and not spec.is_flags):
            codes, texts = pandas.factorize(np.array(texts_of(timeline, spec), object))
            named = pandas.Categorical.from_codes(pick(codes, values), texts)
            columns[name] = named.remove_unused_categories()
        elif values.dtype.kind == "i":
            columns[name] = pandas.arrays.IntegerArray(values, values == ABSENT)
        else:
            columns[name] = values
    if "end_ns" in columns:
        columns["duration_ns"] = columns["end_ns"] - columns["start_ns"]
    if table is timeline.commands:
        del columns["attributes"]
        for name, counts in counts_of(timeline.tallies, timeline.commands.tally).items():
            columns[name] = pandas.arrays.IntegerArray(counts, counts == ABSENT)
        if not len(timeline.tallies):
            del columns["tally"]
        for name, (choices, picks) in attributes_of(timeline).items():
            # A Series keeps each list whole, and pandas then finds the narrowest type with NA.
            typed = pandas.Series(choices, dtype=object).convert_dtypes()
            columns.setdefault(name, typed.array.take(picks))
    return pandas.DataFrame(columns, copy=False)


def texts_of(timeline: TimelineData, spec: ColumnSpec) -> list[str]:
    """What each number in a column stands for."""
    if spec.refers_to == "strings":
        return timeline.strings
    if spec.refers_to == "kernels":
        return kernel_titles(timeline)
    if spec.refers_to:
        return [item.name for item in getattr(timeline, spec.refers_to)]
    texts = {member.value: getattr(member, "text", None) for member in spec.members}
    return [texts.get(n) or spec.value_names.get(n, "") for n in range(max(texts) + 1)]
