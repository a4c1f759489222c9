"""One step's timeline, under its critical path."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import GPU_PARTS, Part
from vktrace.analysis.steps.path import Path
from vktrace.analysis.steps.slow import causes_of
from vktrace.columns import among, sum_by
from vktrace.report.pictures.lanes import (
    Bounds,
    Caption,
    Lane,
    cover,
    cover_of_all,
    lanes_figure,
    wide_enough,
)
from vktrace.report.pictures.style import HIDDEN_COLOUR, PART_COLOURS, SPAN_COLOUR, WAIT_COLOUR
from vktrace.report.pictures.whole_run import ACTIVITY_COLOURS, measured_activities
from vktrace.report.pictures.work_lanes import work_lanes
from vktrace.timeline.model import Activity, Category, HostSlices, TimelineData
from vktrace.timeline.owners import own_host_slices
from vktrace.units import format_share

_THREAD_LANES, _SPAN_LANES = 3, 4
_LEAST_LISTED_SHARE = 0.001


def step_figure(analysis: StepAnalysis, index: int) -> Figure:
    timeline, found = analysis.timeline, analysis.found
    bounds = int(found.table.start_ns[index]), int(found.table.end_ns[index])
    path, host = analysis.path.take(analysis.path.step == index), timeline.host
    during = (host.end_ns > bounds[0]) & (host.start_ns < bounds[1])
    host = host.take(during & own_host_slices(timeline, found.process))
    on_gpu = work_lanes(timeline, bounds, path.take(among(path.part, GPU_PARTS)))
    lanes = [
        _path_lane(analysis, path, bounds),
        *_span_lanes(timeline, host, bounds),
        *_thread_lanes(timeline, host, bounds),
        *on_gpu,
    ]

    shares = analysis.parts_ns[index] / max(bounds[1] - bounds[0], 1)
    legend = {
        f"{part.title} {format_share(shares[part])}": PART_COLOURS[part]
        for part in sorted(Part, key=lambda part: -shares[part])
        if shares[part] >= _LEAST_LISTED_SHARE
    }
    for title, colour in ("GPU work off the path", HIDDEN_COLOUR), ("host waiting", WAIT_COLOUR):
        drawn = (cells for lane in lanes for used, cells in lane.layers if used == colour)
        if any(cells.mean() >= _LEAST_LISTED_SHARE for cells in drawn):
            legend[title] = colour
    return lanes_figure(lanes, bounds, f"the {found.noun}'s start", legend)


def _path_lane(analysis: StepAnalysis, path: Path, bounds: Bounds) -> Lane:
    shares = cover(path.start_ns, path.end_ns, path.part, len(Part), bounds)
    lane = Lane("critical path", [(PART_COLOURS[part], shares[part]) for part in Part])
    numbers, causes = causes_of(analysis, path)
    for piece in wide_enough(path.start_ns, path.end_ns, bounds):
        part, name = causes[numbers[piece]]
        times_ns = path.start_ns[piece], path.end_ns[piece]
        lane.captions.append(Caption(*times_ns, name or part.title, PART_COLOURS[part]))
    return lane


def _span_lanes(timeline: TimelineData, host: HostSlices, bounds: Bounds) -> Iterator[Lane]:
    """The spans and Python functions that took longest, a lane for each name."""
    spans = host.take(among(host.category, (Category.HOST_SPAN, Category.HOST_PYTHON)))
    # One that outlasts the step on both sides says nothing about it.
    spans = spans.take((spans.start_ns >= bounds[0]) | (spans.end_ns <= bounds[1]))
    names, name_of = np.unique(spans.name, return_inverse=True)
    time_ns = sum_by(name_of, spans.end_ns.clip(*bounds) - spans.start_ns.clip(*bounds), len(names))
    for name in names[np.argsort(-time_ns, kind="stable")[:_SPAN_LANES]].tolist():
        own = spans.take(spans.name == name)
        shares = cover_of_all(own.start_ns, own.end_ns, bounds)
        yield Lane(f"in {timeline.strings[name]}", [(SPAN_COLOUR, shares)])


def _thread_lanes(timeline: TimelineData, host: HostSlices, bounds: Bounds) -> Iterator[Lane]:
    """The Vulkan calls of the threads that made most."""
    calls = host.take(among(host.activity, measured_activities(timeline)))
    threads, counts = np.unique(calls.thread, return_counts=True)
    for row in threads[np.argsort(-counts, kind="stable")[:_THREAD_LANES]].tolist():
        own, thread = calls.take(calls.thread == row), timeline.threads[row]
        shares = cover(own.start_ns, own.end_ns, own.activity, len(Activity), bounds)
        layers = [(colour, shares[activity]) for activity, colour in ACTIVITY_COLOURS.items()]
        lane = Lane(f"host thread {thread.name or thread.tid}", layers)
        for call in wide_enough(own.start_ns, own.end_ns, bounds):
            name, colour = timeline.strings[own.name[call]], ACTIVITY_COLOURS[own.activity[call]]
            lane.captions.append(Caption(own.start_ns[call], own.end_ns[call], name, colour))
        yield lane
