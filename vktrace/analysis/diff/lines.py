"""Finds the source line on which a kernel's work changed most.

An edit moves the lines below it, and a trace holds no text to match them by. So the two sides'
lines are lined up by their counts, which the lines that were left alone keep.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from vktrace.analysis.explain.lines import LINE_COUNTS, Line


@dataclass(frozen=True)
class LineWork:
    place: str  # such as `blur.comp:12`
    counts: tuple[float, ...]  # the LINE_COUNTS of a mean dispatch


@dataclass(frozen=True)
class LineChange:
    place: str  # in NEW, or in BASE if the work fell
    base: float  # in a mean dispatch
    new: float


def in_a_dispatch(lines: list[Line], dispatches: float) -> list[LineWork]:
    return [
        LineWork(
            f"{line.file}:{line.line}",
            tuple((getattr(line, name) or 0) / dispatches for name in LINE_COUNTS),
        )
        for line in lines
    ]


def changed_lines(base: list[LineWork], new: list[LineWork]) -> dict[str, LineChange]:
    """For each count that rose or fell in a mean dispatch, the line that went furthest that way."""
    if not base or not new:
        return {}
    pairs, changes = list(_unlike_pairs(base, new)), {}
    for index, name in enumerate(LINE_COUNTS):
        old_sum, new_sum = (sum(line.counts[index] for line in side) for side in (base, new))
        if pairs and old_sum != new_sum:
            rose = new_sum > old_sum
            each = [
                LineChange((young if rose else old).place, old.counts[index], young.counts[index])
                for old, young in pairs
            ]
            changes[name] = (max if rose else min)(each, key=lambda line: line.new - line.base)
    return changes


def _unlike_pairs(base: list[LineWork], new: list[LineWork]) -> Iterator[tuple[LineWork, LineWork]]:
    """A line that was added or removed pairs with one that does nothing."""
    nothing = LineWork("", (0,) * len(LINE_COUNTS))
    matcher = SequenceMatcher(None, [n.counts for n in base], [n.counts for n in new], False)
    for tag, old_start, old_end, start, end in matcher.get_opcodes():
        olds, youngs = base[old_start:old_end], new[start:end]
        if tag != "equal":
            # In a stretch that changed as a whole, the heaviest lines stand for each other.
            if len(olds) != len(youngs):
                olds, youngs = (sorted(s, key=lambda n: n.counts)[::-1] for s in (olds, youngs))
            yield from zip_longest(olds, youngs, fillvalue=nothing)
