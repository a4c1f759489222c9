"""Gives each command its title: the one name that it has in every output.

A kernel's title is its name, with its hash added if the trace ran other kernels of that name.
Titles are given to the whole trace and kept in `commands.name`, so a selection leaves them alone.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from vktrace.columns import ABSENT, I32, StringTable, firsts_of, pick, scrambled
from vktrace.timeline.model import Category, Commands, Kernel, TimelineData
from vktrace.timeline.pass_titles import title_passes

_LISTED_MEMBERS = 32
_KEPT_PATH_CHARACTERS = 400  # in full, deep paths would take the square of their depth


def title_commands(timeline: TimelineData) -> TimelineData:
    """Title every command afresh. Call it whenever kernels were added or renamed."""
    commands, strings = timeline.commands, StringTable(timeline.strings)
    ran = np.flatnonzero(_last_runs(timeline) != ABSENT).tolist()
    titles = np.full(len(timeline.kernels), ABSENT, np.int32)
    titles[ran] = strings.add_all(_told_apart([timeline.kernels[row] for row in ran]))
    name = np.where(commands.kernel == ABSENT, commands.name, pick(titles, commands.kernel))
    commands = title_passes(timeline, replace(commands, name=name), strings)
    commands = _title_batches(commands, strings)
    return replace(timeline, commands=commands, strings=strings.strings)


def kernel_titles(timeline: TimelineData) -> list[str]:
    """The title of each of the timeline's kernels, also of those that never ran."""
    given = pick(timeline.commands.name, _last_runs(timeline)).tolist()
    return [
        own if title == ABSENT else timeline.strings[title]
        for title, own in zip(given, _told_apart(timeline.kernels), strict=True)
    ]


def variant_title(name: str, short_hash: str) -> str:
    return f"{name} [{short_hash}]"


def batch_title(members: str) -> str:
    return f"batch: {members}"


def span_titles(timeline: TimelineData) -> list[str]:
    """Each of the timeline's span paths as text, such as `epoch / step`."""
    titles: list[str] = []
    for path in timeline.span_paths:
        if path.parent == ABSENT:
            titles.append(path.name)
            continue
        outer = titles[path.parent]
        if len(outer) > _KEPT_PATH_CHARACTERS:
            outer = "…" + outer[-_KEPT_PATH_CHARACTERS:]
        titles.append(f"{outer} / {path.name}")
    return titles


def _last_runs(timeline: TimelineData) -> I32:
    """For each kernel, the row of a command that ran it, or ABSENT."""
    rows = np.full(len(timeline.kernels) + 1, ABSENT, np.int32)  # ABSENT lands on the spare row
    rows[timeline.commands.kernel] = np.arange(len(timeline.commands), dtype=np.int32)
    return rows[:-1]


def _told_apart(kernels: list[Kernel]) -> list[str]:
    variants = Counter(name for name, _ in {(kernel.name, kernel.hash) for kernel in kernels})
    return [variant_title(k.name, k.hash) if variants[k.name] > 1 else k.name for k in kernels]


def _title_batches(commands: Commands, strings: StringTable) -> Commands:
    """A batch's `command` lists its members, like `blur ×2, sum`, and its title repeats that."""
    is_batch = commands.category == Category.GPU_BATCH
    if not is_batch.any():
        return commands
    members = np.flatnonzero((commands.parent >= 0) & is_batch[commands.parent])
    parents, names = commands.parent[members], commands.name[members]
    first = firsts_of(parents)
    stop = np.append(first[1:], len(members))
    # Batches of the same members get the same sum, so each distinct one is described once.
    _, examples, kind = np.unique(
        np.add.reduceat(scrambled(len(strings.strings))[names], first),
        return_index=True,
        return_inverse=True,
    )
    lists = [_list_members(names[first[i] : stop[i]], strings.strings) for i in examples]
    name, command = commands.name.copy(), commands.command.copy()
    command[parents[first]] = strings.add_all(lists)[kind]
    name[parents[first]] = strings.add_all(map(batch_title, lists))[kind]
    return replace(commands, name=name, command=command)


def _list_members(names: I32, strings: list[str]) -> str:
    listed = list(Counter(names.tolist()).items())[:_LISTED_MEMBERS]
    text = ", ".join(strings[name] + (f" ×{count}" if count > 1 else "") for name, count in listed)
    others = len(names) - sum(count for _, count in listed)
    return f"{text} and {others} more" if others else text
