"""Gives commands that share a pair of stamps a batch row, and links draws to their pass."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vktrace.columns import ABSENT, I64, Integers, among, changes
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.model import TIMED, Category, Commands, Measure, Trait


@dataclass(eq=False)
class Enclosed:
    commands: Commands
    batch_positions: I64  # the old rows that a batch row now precedes

    def row(self, old: Integers) -> Integers:
        """Where a command has moved to."""
        return self._moved(old, "right")

    def edge(self, old: Integers) -> Integers:
        """Where the gap before a command has moved to: before its batch row, if it has one."""
        return self._moved(old, "left")

    def _moved(self, old: Integers, side: Literal["left", "right"]) -> Integers:
        if not len(self.batch_positions):
            return old
        return old + np.searchsorted(self.batch_positions, old, side)


def enclose(timed: Timed) -> Enclosed:
    enclosed = _add_batches(timed)
    drawn = np.flatnonzero(timed.in_pass)
    if len(drawn):
        enclosed.commands = _link_to_passes(enclosed.commands, enclosed.row(drawn))
    return enclosed


def _add_batches(timed: Timed) -> Enclosed:
    commands = timed.commands
    outer = (timed.begin != ABSENT) & ~timed.in_pass & commands.timed
    starts_pair = changes(timed.begin[outer])
    is_alone = starts_pair & np.append(starts_pair[1:], True)
    is_member = ~is_alone | timed.beside_shaders[outer]
    if not is_member.any():
        return Enclosed(commands, np.empty(0, np.int64))
    members, starts_batch = np.flatnonzero(outer)[is_member], starts_pair[is_member]
    positions = members[starts_batch]
    batches = Commands.of(
        len(positions),
        start_ns=commands.start_ns[positions],
        end_ns=commands.end_ns[positions],
        submission=commands.submission[positions],
        category=Category.GPU_BATCH,
        traits=commands.traits[positions] & np.uint8(Trait.CLAMPED),
    )
    # One column at a time, to hold few copies. Those that nothing has filled in stay empty views.
    total = len(commands) + len(positions)
    for name, added in batches.columns().items():
        old = getattr(commands, name)
        unfilled = old.strides == (0,) and name != "parent"
        new = np.broadcast_to(old[0], total) if unfilled else np.insert(old, positions, added)
        setattr(commands, name, new)
    batch = np.cumsum(starts_batch) - 1
    rows = members + batch + 1
    commands.parent[rows] = (positions + np.arange(len(positions)))[batch]
    commands.start_ns[rows] = commands.end_ns[rows] = ABSENT
    commands.measure[rows] = Measure.ENCLOSED
    commands.traits[rows] = 0
    return Enclosed(commands, positions)


def _link_to_passes(commands: Commands, drawn: Integers) -> Commands:
    passes = np.append(ABSENT, np.flatnonzero(commands.category == Category.GPU_PASS))
    own_pass = passes[np.searchsorted(passes, drawn) - 1]
    belongs = (own_pass != ABSENT) & (commands.submission[own_pass] == commands.submission[drawn])
    drawn, own_pass = drawn[belongs], own_pass[belongs]
    parent = commands.parent.copy()
    parent[drawn] = own_pass
    # A draw without stamps shares its pass's time, or its pass's reason for having none.
    unstamped = commands.measure[drawn] == Measure.FORBIDDEN
    of_pass = commands.measure[own_pass[unstamped]]
    inherited = np.where(among(of_pass, TIMED), Measure.ENCLOSED, of_pass)
    commands.measure[drawn[unstamped]] = inherited
    return replace(commands, parent=parent)
