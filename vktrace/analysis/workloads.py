"""Groups a timeline's commands into workloads: all runs of one kernel, other command or batch."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT, I64, number_distinct
from vktrace.timeline.model import Category, Commands, Kernel, TimelineData, Trait
from vktrace.timeline.owners import device_of_commands
from vktrace.timeline.titles import batch_title, variant_title

Identity = tuple[Category, str, str]


@dataclass(frozen=True)
class Workload:
    name: str
    category: Category
    kernel: Kernel | None
    title: str = ""  # as in its own trace, if that is more than the name
    arguments: str = ""  # such as `tile=16`, if it is only the work inside such spans

    @property
    def hash(self) -> str:
        return self.kernel.hash if self.kernel else ""

    @property
    def identity(self) -> Identity:
        return self.category, self.name, self.hash


def identify_workloads(timeline: TimelineData) -> tuple[I64, list[Workload]]:
    """Each command's place in a list of workloads, which is in order of appearance."""
    commands = timeline.commands
    text = np.where(commands.category == Category.GPU_BATCH, commands.command, commands.name)
    kernels = commands.kernel
    keys = np.where(kernels == ABSENT, -2 - text, kernels)
    numbers, first_rows = number_distinct(keys, commands.category)
    workloads: list[Workload] = []
    places: dict[Identity, int] = {}
    place_of = np.zeros(len(first_rows), np.int64)
    for row in np.sort(first_rows):
        category = Category(commands.category[row])
        kernel = timeline.kernels[keys[row]] if kernels[row] != ABSENT else None
        name = kernel.name if kernel else timeline.strings[text[row]] if text[row] >= 0 else ""
        if category == Category.GPU_BATCH:
            name = batch_title(name)
        title = timeline.strings[text[row]] if kernel else name
        workload = Workload(name, category, kernel, title)
        # Each process of a trace may have a row of its own for one kernel.
        place_of[numbers[row]] = place = places.setdefault(workload.identity, len(workloads))
        if place == len(workloads):
            workloads.append(workload)
    return place_of[numbers], workloads


def titles(workloads: list[Workload]) -> list[str]:
    """Titles that differ, also where the workloads come from several traces."""
    uses = Counter(workload.name for workload in workloads)
    return [
        variant_title(w.name, w.hash) if uses[w.name] > 1 and w.hash else w.title or w.name
        for w in workloads
    ]


def workgroup_counts(commands: Commands) -> I64:
    product = commands.groups_x.astype(np.int64) * commands.groups_y * commands.groups_z
    return np.where(commands.groups_x == ABSENT, ABSENT, product)


def first_runs(timeline: TimelineData, groups: I64, rows: I64) -> I64:
    """Which of `rows` comes first in its group on each device. Such a run may hold compilation.

    A run that was picked to be timed alone is only the first with a time, and so is not one.
    """
    several = len(timeline.devices) > 1
    columns = [device_of_commands(timeline)[rows]] if several else []
    numbers, firsts = number_distinct(groups, *columns)
    if len(timeline.queues) > 1:  # rows are in time order only within a queue
        start_ns = timeline.commands.start_ns[rows]
        earliest_ns = start_ns[firsts]
        np.minimum.at(earliest_ns, numbers, start_ns)
        earliest = np.flatnonzero(start_ns == earliest_ns[numbers])[::-1]
        firsts[numbers[earliest]] = earliest
    truly_first: I64 = firsts[timeline.commands.traits[rows[firsts]] & Trait.TIMED_ALONE == 0]
    return truly_first


def lost_timings(timeline: TimelineData) -> int:
    """Commands that ran, and whose time is in no slice."""
    lost = np.count_nonzero(timeline.commands.lost)
    return int(lost) + timeline.dropped_commands
