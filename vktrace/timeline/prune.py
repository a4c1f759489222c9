"""Takes rows out of a timeline, with all the text that only they used."""

from dataclasses import fields, replace
from itertools import compress

import numpy as np

from vktrace.columns import ABSENT, I32, Mask, T, Table, pick
from vktrace.timeline.model import TimelineData

# The lists whose entries hold a program's own words.
_TEXT_LISTS = ("strings", "kernels", "span_paths", "threads", "queues", "counter_tracks")


def referred(references: I32, rows: int) -> Mask:
    """Which of so many rows a column refers to."""
    mask = np.zeros(rows + 1, bool)
    mask[references] = True  # ABSENT lands on the spare row
    return mask[:rows]


def keep_rows(
    timeline: TimelineData, commands: Mask, submissions: Mask, host: Mask
) -> TimelineData:
    """Keep the marked rows and the rows that they refer to, numbered afresh."""
    old = timeline
    while (parents := referred(old.commands.parent[commands], len(commands)) & ~commands).any():
        commands = commands | parents
    submissions = submissions | referred(old.commands.submission[commands], len(submissions))
    host = host | referred(old.submissions.call[submissions], len(host))
    host |= referred(old.submissions.wait[submissions], len(host))

    kept = {"commands": commands, "submissions": submissions, "host": host}
    numbers = {name: _new_numbers(mask) for name, mask in kept.items()}
    tables = {
        name: _renumbered(table.take(kept.get(name, _of_kept_rows(table, kept))), numbers)
        for name, table in _tables(old).items()
        if name != "labels"
    }
    # A label is a range of commands, and stays as long as one of them does.
    before = np.append(0, np.cumsum(commands)).astype(np.int32)
    first, last = before[old.labels.first_command], before[old.labels.last_command + 1] - 1
    labels = replace(old.labels, first_command=first, last_command=last).take(first <= last)
    return replace(old, labels=labels, **tables)  # type: ignore[arg-type]


def drop_unused_text(timeline: TimelineData) -> TimelineData:
    """Leave out the names, arguments and kernels that no row refers to."""
    used = {name: np.zeros(len(getattr(timeline, name)), bool) for name in _TEXT_LISTS}
    for table in _tables(timeline).values():
        for column, target in _references(table).items():
            if target in used:
                used[target] |= referred(getattr(table, column), len(used[target]))
    for row, path in reversed(list(enumerate(timeline.span_paths))):  # parents come first
        if used["span_paths"][row] and path.parent != ABSENT:
            used["span_paths"][path.parent] = True
    for track in compress(timeline.counter_tracks, used["counter_tracks"]):
        if track.queue != ABSENT:
            used["queues"][track.queue] = True

    numbers = {name: _new_numbers(mask) for name, mask in used.items()}
    lists = {name: list(compress(getattr(timeline, name), mask)) for name, mask in used.items()}
    for name, column, target in (
        ("span_paths", "parent", "span_paths"),
        ("counter_tracks", "queue", "queues"),
    ):
        lists[name] = [
            replace(item, **{column: int(numbers[target][getattr(item, column)])})
            for item in lists[name]
        ]
    tables = {name: _renumbered(table, numbers) for name, table in _tables(timeline).items()}
    return replace(timeline, **lists, **tables)  # type: ignore[arg-type]


def _tables(timeline: TimelineData) -> dict[str, Table]:
    values = {spec.name: getattr(timeline, spec.name) for spec in fields(timeline)}
    return {name: value for name, value in values.items() if isinstance(value, Table)}


def _references(table: Table) -> dict[str, str]:
    """For each column that holds row numbers, the table or list whose rows they are."""
    targets = {spec.name: spec.metadata["refers_to"] for spec in fields(table)}
    return {column: target for column, target in targets.items() if target}


def _of_kept_rows(table: Table, kept: dict[str, Mask]) -> Mask:
    """The rows, such as workgroups, whose owners all stay."""
    stays = np.ones(len(table), bool)
    for column, target in _references(table).items():
        if target in kept:
            stays &= pick(kept[target], getattr(table, column), True)
    return stays


def _new_numbers(kept: Mask) -> I32:
    """Each row's number among those that stay. One more entry maps ABSENT to itself."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, ABSENT), ABSENT).astype(np.int32)


def _renumbered(table: T, numbers: dict[str, I32]) -> T:
    columns = {
        column: numbers[target][getattr(table, column)]
        for column, target in _references(table).items()
        if target in numbers
    }
    return replace(table, **columns)
