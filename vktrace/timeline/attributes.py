"""Facts that only some commands have, of any number and length.

A command's `attributes` index a string that holds a JSON object. Runs of one command mostly repeat
their facts, so each distinct object is stored once, and a command pays four bytes for all of them.
Both writers show each member as an argument, and the data frame gives each a column.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from vktrace.columns import ABSENT, Integers, StringTable, number_distinct
from vktrace.timeline.model import Commands, TimelineData

# Ends the arguments of a span or function that was still open when its trace ended.
UNFINISHED_ENDING = '"unfinished":true}'

_DECODER = msgspec.json.Decoder(dict[str, Any])


class Choices(NamedTuple):
    """Values of any JSON type, and the one that each row picks. ABSENT picks none."""

    values: Sequence[Any]
    picks: Integers


def with_attributes(
    commands: Commands, strings: StringTable, rows: Integers, /, **attributes: Integers | Choices
) -> Commands:
    """Add to the attributes of some rows. Give one whole number or one pick for each row.

    An attribute that is ABSENT for a row is left out there.
    """
    if not len(rows):
        return commands
    earlier = commands.attributes[rows]
    numbers = {name: a.picks if isinstance(a, Choices) else a for name, a in attributes.items()}
    which, examples = number_distinct(earlier, *numbers.values())

    objects = [decode_object(strings.strings, text) for text in earlier[examples].tolist()]
    for name, given in attributes.items():
        for members, number in zip(objects, numbers[name][examples].tolist(), strict=True):
            if number != ABSENT:
                members[name] = given.values[number] if isinstance(given, Choices) else number
    texts = [strings.add(msgspec.json.encode(o).decode()) if o else ABSENT for o in objects]

    column = commands.attributes.copy()
    column[rows] = np.array(texts, np.int32)[which]
    return replace(commands, attributes=column)


def attributes_of(timeline: TimelineData) -> dict[str, Choices]:
    """Every attribute that some command has, with a pick for each command.

    A command that lacks the attribute picks None.
    """
    texts = timeline.commands.attributes
    picks, examples = number_distinct(texts)
    objects = [decode_object(timeline.strings, text) for text in texts[examples].tolist()]
    names = dict.fromkeys(name for members in objects for name in members)
    return {name: Choices([members.get(name) for members in objects], picks) for name in names}


def decode_object(strings: Sequence[str], text: int) -> dict[str, Any]:
    """A stored trace may hold any text here, and one that is no JSON object has no members."""
    try:
        return {} if text == ABSENT else _DECODER.decode(strings[text])
    except (msgspec.DecodeError, RecursionError):
        return {}
