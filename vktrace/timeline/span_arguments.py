"""Which value of a span's argument, such as `tile` in `span("matmul", tile=16)`, a command has."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, expand_ranges, number_distinct, pick
from vktrace.errors import VktraceError
from vktrace.text import printable, some
from vktrace.timeline.attributes import decode_object
from vktrace.timeline.model import Category, TimelineData


def argument_names(timeline: TimelineData) -> list[str]:
    """Those of the spans that hold some work."""
    found = _decoded(timeline, timeline.span_arguments.args).values()
    return sorted({name for arguments in found for name in arguments})


def group_by_arguments(timeline: TimelineData, by: str) -> tuple[I64, list[str]]:
    """Each command's place in a list of titles, such as `tile=16, unroll=2` or `no tile`.

    `by` has commas between names. A name may end in `=`, to tell it from another way to group.
    """
    names = [name.strip().removesuffix("=") for name in by.split(",")]
    columns, values = zip(*(_values(timeline, name) for name in names), strict=True)
    groups, first_rows = number_distinct(*columns)
    titles = [
        ", ".join(
            f"no {name}" if column[row] == ABSENT else f"{name}={texts[column[row]]}"
            for name, column, texts in zip(names, columns, values, strict=True)
        )
        for row in first_rows.tolist()
    ]
    return groups, titles


def with_arguments(timeline: TimelineData, wanted: Mapping[str, object]) -> tuple[Mask, list[Mask]]:
    """The commands that have all these values, and for each value the host spans that give it."""
    host = timeline.host
    span_args = np.where(host.category == Category.HOST_SPAN, host.args, ABSENT)
    of_spans = _decoded(timeline, span_args)
    commands, spans = np.ones(len(timeline.commands), bool), []
    for name, value in wanted.items():
        column, texts = _values(timeline, name)
        matches = np.array([_is_same(text, value) for text in texts])
        if not matches.any():
            raise VktraceError(printable(f"no work has {name}={value}; {name} is {some(texts)}"))
        commands &= pick(matches, column, False)
        giving = [n for n, args in of_spans.items() if name in args and _is_same(args[name], value)]
        spans.append(np.isin(span_args, giving))
    return commands, spans


def _values(timeline: TimelineData, name: str) -> tuple[I32, list[str]]:
    """Each command's place in a list of the argument's values, or ABSENT."""
    ranges = timeline.span_arguments
    places: dict[str, int] = {}
    place_of_text = np.full(len(timeline.strings), ABSENT, np.int32)
    for number, arguments in _decoded(timeline, ranges.args).items():
        if name in arguments:
            place_of_text[number] = places.setdefault(arguments[name], len(places))
    if not places:
        known = some(argument_names(timeline)) or "none"
        raise VktraceError(
            printable(f"no span around GPU work has an argument {name!r}; they have {known}")
        )
    giving = np.flatnonzero(place_of_text[ranges.args] != ABSENT)
    first = ranges.first_command[giving]
    sizes = ranges.last_command[giving] + 1 - first
    last_giving = np.full(len(timeline.commands), ABSENT)
    np.maximum.at(last_giving, expand_ranges(first, sizes), np.repeat(giving, sizes))
    return pick(place_of_text[ranges.args], last_giving), list(places)


def _decoded(timeline: TimelineData, args: I32) -> dict[int, dict[str, str]]:
    """The arguments in each distinct text, with their values as Python prints them."""
    return {
        text: {name: str(value) for name, value in decode_object(timeline.strings, text).items()}
        for text in np.unique(args[args != ABSENT]).tolist()
    }


def _is_same(text: str, value: object) -> bool:
    """A command line gives only text, so `16` and `1e-3` must find 16.0 and 0.001."""
    try:
        return text == str(value) or Decimal(text) == Decimal(str(value))
    except InvalidOperation:
        return False
