"""Gives each dispatch of a timed run the counts of the same dispatch in an inspected run.

Two commands are the same if they have the same code, shape and place: the fifth run of a kernel
on 64 workgroups pairs with the fifth. A count is never guessed for a dispatch that has no partner.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vktrace.analysis.barriers.carry import with_audit
from vktrace.analysis.workloads import identify_workloads, titles
from vktrace.columns import (
    ABSENT,
    I32,
    I64,
    Integers,
    Mask,
    StringTable,
    T,
    number_distinct,
    pick,
    starts_of,
)
from vktrace.errors import VktraceError
from vktrace.text import some
from vktrace.timeline import notices
from vktrace.timeline.model import Allocations, Category, TimelineData
from vktrace.timeline.window import counted_commands, is_cut

_COMMAND_FACTS = ("tally", "footprint", "push_constants")
# The allocations and resources keep the inspected run's times, which compare only with each other.
_TABLES = (
    *("tallies", "tally_bindings", "tally_lines"),
    *("allocations", "resources", "footprints", "accesses"),
)


@dataclass(frozen=True)
class Join:
    timeline: TimelineData  # the timed run, with the other's counts
    inspected: TimelineData
    partners: I64  # for each command of `timeline`, its row in `inspected`, or ABSENT


def join_runs(timed: TimelineData, inspected: TimelineData) -> Join:
    _check_roles(timed, inspected)
    partners = _partners(timed, inspected)
    is_dispatch = timed.commands.category == Category.GPU_DISPATCH
    if not (partners[is_dispatch] != ABSENT).any():
        raise VktraceError(
            "The two runs have no dispatch in common, with the same code and workgroups. "
            "Record one compute program twice, with the same input."
        )
    carrier = _Carrier(timed, inspected)
    facts = {name: pick(getattr(inspected.commands, name), partners) for name in _COMMAND_FACTS}
    facts["push_constants"] = carrier.texts(facts["push_constants"])
    tables: dict[str, Any] = {name: carrier.carry(getattr(inspected, name)) for name in _TABLES}
    if not _has_same_memory(timed, inspected):
        tables["allocations"] = Allocations.of()
        unbound = np.full(len(inspected.resources), ABSENT, np.int32)
        tables["resources"] = replace(tables["resources"], allocation=unbound)

    twins = {kernel.hash: kernel for kernel in inspected.kernels}
    timeline = replace(
        timed,
        **tables,
        commands=replace(timed.commands, **facts),
        strings=carrier.strings.strings,
        span_paths=list(carrier.span_paths),
        kernels=[
            replace(
                kernel, statistics=kernel.statistics or twins.get(kernel.hash, kernel).statistics
            )
            for kernel in timed.kernels
        ],
    )
    join = Join(with_audit(timeline, inspected, partners), inspected, partners)
    _note_differences(join)
    return join


class _Carrier:
    """Makes the inspected run's tables refer to the timed run's strings and spans."""

    def __init__(self, timed: TimelineData, inspected: TimelineData) -> None:
        self._inspected = inspected
        self.strings = StringTable(timed.strings)
        self.span_paths = list(timed.span_paths)
        known = {path: row for row, path in enumerate(self.span_paths)}
        rows = {ABSENT: ABSENT}
        for row, path in enumerate(inspected.span_paths):  # parents come first
            own = replace(path, parent=rows[path.parent])
            rows[row] = known.setdefault(own, len(self.span_paths))
            if rows[row] == len(self.span_paths):
                self.span_paths.append(own)
        self._span_rows = np.array([*rows.values()][1:], np.int32)

    def texts(self, numbers: I32) -> I32:
        used, which = np.unique(numbers, return_inverse=True)
        own = [self.strings.add(self._inspected.strings[n]) if n != ABSENT else n for n in used]
        return np.array(own, np.int32)[which]

    def carry(self, table: T) -> T:
        columns = {}
        for name, spec in table.specs().items():
            if spec.refers_to == "strings":
                columns[name] = self.texts(getattr(table, name))
            elif spec.refers_to == "span_paths":
                columns[name] = pick(self._span_rows, getattr(table, name))
        return replace(table, **columns)


def _has_same_memory(timed: TimelineData, inspected: TimelineData) -> bool:
    """Another device has other heaps, and a cut trace lacks some of its allocations."""
    names, other_names = ([device.name for device in run.devices] for run in (timed, inspected))
    return names == other_names and not is_cut(inspected)


def _check_roles(timed: TimelineData, inspected: TimelineData) -> None:
    if timed.inspected:
        swap = "Record it without --inspect" if inspected.inspected else "Swap the two traces"
        raise VktraceError(f"TIMED was recorded with --inspect, so its times are inflated. {swap}.")
    if not inspected.inspected:
        raise VktraceError("INSPECTED holds no counts. Record it with `vktrace record --inspect`.")
    if len(timed.tallies):
        raise VktraceError("TIMED has been joined already. Give it to `vktrace explain` alone.")


def _partners(timed: TimelineData, inspected: TimelineData) -> I64:
    codes: dict[str, int] = {}
    # Batches and passes depend on the timing mode, and so have no partners.
    rows, other_rows = (np.flatnonzero(~run.commands.is_holder) for run in (timed, inspected))
    columns = zip(_keys(timed, rows, codes), _keys(inspected, other_rows, codes), strict=True)
    all_keys, examples = number_distinct(*map(np.concatenate, columns))
    keys, other_keys = all_keys[: len(rows)], all_keys[len(rows) :]
    runs, other_runs = (np.bincount(each, minlength=len(examples)) for each in (keys, other_keys))

    place = np.empty(len(keys), np.int64)  # among the commands of its key
    order = np.argsort(keys, kind="stable")
    place[order] = np.arange(len(keys)) - starts_of(runs)[keys[order]]

    # If one run has more of a key, the extra ones may be anywhere. A place then still means the
    # same until the runs first part, and does not matter if every dispatch did the same work.
    shorter = min(len(keys), len(other_keys))
    parting = np.append(keys[:shorter] != other_keys[:shorter], True).argmax()
    is_uniform = _does_the_same_work(inspected, other_rows, other_keys, len(examples))
    trusted = ((runs == other_runs) | is_uniform)[keys] | (np.arange(len(keys)) < parting)
    paired = trusted & (place < other_runs[keys])

    other_order = other_rows[np.argsort(other_keys, kind="stable")]
    first_of_key = starts_of(other_runs)
    partners = np.full(len(timed.commands), ABSENT)
    partners[rows[paired]] = other_order[(first_of_key[keys] + place)[paired]]
    return partners


def _keys(timeline: TimelineData, rows: I64, codes: dict[str, int]) -> Iterator[Integers]:
    """Columns that tell each command's code and shape. Runs that share `codes` number alike."""
    numbers, workloads = identify_workloads(timeline)
    own = [codes.setdefault(workload.hash or workload.name, len(codes)) for workload in workloads]
    yield np.array(own, np.int64)[numbers[rows]]
    commands = timeline.commands
    for shape in commands.groups_x, commands.groups_y, commands.groups_z, commands.bytes:
        yield shape[rows]


def _does_the_same_work(inspected: TimelineData, rows: I64, keys: I64, count: int) -> Mask:
    tallies = inspected.tallies
    work, _ = number_distinct(*tallies.columns().values())
    _, examples = number_distinct(keys, pick(work, inspected.commands.tally[rows]))
    uniform: Mask = np.bincount(keys[examples], minlength=count) == 1
    return uniform


def _note_differences(join: Join) -> None:
    timeline, inspected = join.timeline, join.inspected
    names = [sorted({device.name for device in run.devices}) for run in (timeline, inspected)]
    if names[0] != names[1]:
        notices.OTHER_DEVICE.add_to(timeline, timed=some(names[0]), inspected=some(names[1]))
    if inspected.partial:
        notices.PARTLY_INSPECTED.add_to(timeline)

    unpaired = join.partners == ABSENT
    left_over = np.ones(len(inspected.commands), bool)
    left_over[join.partners[~unpaired]] = False
    for kind, run, rows in (
        (notices.ONLY_TIMED, timeline, unpaired),
        (notices.ONLY_INSPECTED, inspected, left_over),
    ):
        if counts := _dispatch_counts(run, rows):
            kernels = some([f"{count:,} of {title}" for title, count in counts.items()])
            kind.add_to(timeline, sum(counts.values()), kernels=kernels)

    uncounted = [each for each in inspected.notices if each.kind == notices.NOT_INSPECTED.name]
    timeline.notices = [*timeline.notices, *uncounted]


def _dispatch_counts(timeline: TimelineData, rows: Mask) -> dict[str, int]:
    """How many of some rows are dispatches of each kernel, most first."""
    rows = rows & (timeline.commands.category == Category.GPU_DISPATCH) & counted_commands(timeline)
    if not rows.any():
        return {}
    numbers, workloads = identify_workloads(timeline)
    counts, names = np.bincount(numbers[rows]), titles(workloads)
    return {names[n]: int(counts[n]) for n in np.argsort(-counts, kind="stable") if counts[n]}
