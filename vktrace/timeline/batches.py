"""Names each batch and lists its members."""

from collections import Counter
from dataclasses import replace

import numpy as np

from vktrace.columns import StringTable
from vktrace.timeline.model import Category, Commands

_LISTED_NAMES = 32
_TITLE_NAMES = 3


def describe_batches(commands: Commands, strings: StringTable) -> Commands:
    """Fill in the batch rows' `name` and `command`, which reads like `blur ×2, sum`."""
    is_batch = commands.category == Category.GPU_BATCH
    if not is_batch.any():
        return commands
    members = np.flatnonzero((commands.parent >= 0) & is_batch[commands.parent])
    parents, names = commands.parent[members], commands.name[members]
    first = np.flatnonzero(np.diff(parents, prepend=-1))
    stop = np.append(first[1:], len(members))
    # Batches of the same members get the same sum, so each distinct one is described once.
    salt = np.random.default_rng(0).integers(2**63, size=len(strings.strings), dtype=np.uint64)
    _, examples, kind = np.unique(
        np.add.reduceat(salt[names], first), return_index=True, return_inverse=True
    )
    lists = [Counter(names[first[i] : stop[i]].tolist()) for i in examples]
    name, command = commands.name.copy(), commands.command.copy()
    for texts, limit in ((name, _TITLE_NAMES), (command, _LISTED_NAMES)):
        described = [_describe(counts, strings.strings, limit) for counts in lists]
        texts[parents[first]] = strings.add_all(described)[kind]
    return replace(commands, name=name, command=command)


def _describe(counts: Counter[int], strings: list[str], limit: int) -> str:
    listed = list(counts.items())[:limit]
    text = ", ".join(strings[name] + (f" ×{count}" if count > 1 else "") for name, count in listed)
    others = counts.total() - sum(count for _, count in listed)
    return f"{text} and {others} more" if others else text
