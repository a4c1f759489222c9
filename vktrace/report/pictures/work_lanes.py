"""The lanes of the GPU's work: one for each queue, and one for each costly kernel."""

from collections.abc import Iterator

import numpy as np

from vktrace.analysis.steps.parts import Part, parts_of_commands
from vktrace.analysis.steps.path import Path
from vktrace.analysis.totals.grouping import queue_titles
from vktrace.analysis.workloads import identify_workloads, titles
from vktrace.columns import Integers, sum_by
from vktrace.report.pictures.lanes import Bounds, Caption, Lane, cover, wide_enough
from vktrace.report.pictures.style import HIDDEN_COLOUR, PART_COLOURS
from vktrace.timeline.model import TimelineData
from vktrace.timeline.owners import queue_of_commands

_QUEUE_LANES, _KERNEL_LANES = 6, 10
_PARTS = (Part.KERNELS, Part.TRANSFERS)


def work_lanes(timeline: TimelineData, bounds: Bounds, path: Path | None = None) -> list[Lane]:
    """Given the pieces of a critical path in which commands ran, work off that path is pale."""
    commands = timeline.commands
    rows = commands.in_totals & (commands.end_ns >= bounds[0]) & (commands.start_ns <= bounds[1])
    ran = Path.of(
        start_ns=commands.start_ns[rows].clip(*bounds),
        end_ns=commands.end_ns[rows].clip(*bounds),
        part=parts_of_commands(timeline)[rows],
        command=np.flatnonzero(rows),
        rows=int(np.count_nonzero(rows)),
    )
    workload_of, workloads = identify_workloads(timeline)
    names, on_path = titles(workloads), ran if path is None else path
    queue_of = queue_of_commands(timeline)
    queues = list(_lanes(ran, on_path, queue_of, queue_titles(timeline), _QUEUE_LANES, bounds))
    for lane, queue in queues:
        for piece in wide_enough(ran.start_ns, ran.end_ns, bounds):
            command, times_ns = ran.command[piece], (ran.start_ns[piece], ran.end_ns[piece])
            if queue_of[command] == queue:
                hidden = command not in on_path.command
                colour = HIDDEN_COLOUR if hidden else PART_COLOURS[ran.part[piece]]
                lane.captions.append(Caption(*times_ns, names[workload_of[command]], colour))
    kernels = _lanes(ran, on_path, workload_of, names, _KERNEL_LANES, bounds)
    return [lane for lane, _ in (*queues, *kernels)]


def _lanes(
    ran: Path, on_path: Path, group_of: Integers, names: list[str], limit: int, bounds: Bounds
) -> Iterator[tuple[Lane, int | None]]:
    """A lane for each of the costliest groups of commands, with its group, and one for the rest."""
    present = np.bincount(group_of[ran.command], minlength=len(names)) > 0
    time_ns = sum_by(group_of[ran.command], ran.duration_ns + 1, len(names))
    order = np.argsort(-time_ns, kind="stable")
    lane_of = np.minimum(np.argsort(order), limit)[group_of]
    all_work = cover(ran.start_ns, ran.end_ns, lane_of[ran.command], limit + 1, bounds)
    layer_of = 2 * lane_of[on_path.command] + (on_path.part == Part.TRANSFERS)
    layers = cover(on_path.start_ns, on_path.end_ns, layer_of, 2 * (limit + 1), bounds)
    shown = [(names[group], group) for group in order[:limit].tolist()]
    rest = [(f"{np.count_nonzero(present) - limit:,} more", None)] * (len(names) > limit)
    for lane, (title, group) in enumerate([*shown, *rest]):
        critical = layers[2 * lane : 2 * lane + 2]
        hidden = (all_work[lane] - critical.sum(axis=0)).clip(0)
        coloured = zip((PART_COLOURS[part] for part in _PARTS), critical, strict=True)
        yield Lane(title, [*coloured, (HIDDEN_COLOUR, hidden)]), group
