"""How the times of each kernel's runs are spread."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from vktrace.analysis.steps.parts import Part
from vktrace.analysis.totals.grouping import group_commands
from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.columns import SortedGroups
from vktrace.report.pictures.style import (
    LANE_IN,
    PART_COLOURS,
    WIDTH_IN,
    add_stairs,
    own_style,
    short,
)
from vktrace.timeline.model import TimelineData
from vktrace.units import format_time

_DISTRIBUTIONS = 100
_COLOUR, _FIRST_COLOUR = PART_COLOURS[Part.KERNELS], "#c22"


def distribution_figure(timeline: TimelineData, by: str, rows: list[KernelSummary]) -> Figure:
    """A histogram of the times of each row of a summary, on one logarithmic axis."""
    grouping, commands = group_commands(timeline, by), timeline.commands
    timed = grouping.measured(commands)
    time_ns = np.maximum(commands.duration_ns[grouping.rows[timed]], 1)
    times = SortedGroups(grouping.groups[timed], time_ns, len(grouping.headings))
    groups = {heading.title: group for group, heading in enumerate(grouping.headings)}
    rows = [row for row in rows if row.median_ns is not None][:_DISTRIBUTIONS]
    shown = [times.of(groups[row.title]) for row in rows]
    low, high = min((t[0] for t in shown), default=1), max((t[-1] for t in shown), default=1)
    edges = np.geomspace(low / 2, high * 5, 200)
    with own_style():
        figure = Figure((WIDTH_IN, 0.9 + 1.15 * LANE_IN * len(rows)), layout="constrained")
        axes = figure.subplots()
        for place, values in enumerate(shown):
            counts = np.diff(np.searchsorted(values, edges))
            heights = np.where(counts > 0, 0.1 + 0.7 * counts / counts.max(), 0)
            base = place + 0.4
            add_stairs(axes, base - heights, edges, baseline=base, color=_COLOUR)
        places = np.arange(len(rows))
        firsts = [max(row.first_ns or 1, 1) for row in rows]
        axes.plot(firsts, places, "x", color=_FIRST_COLOUR, markersize=5, label="first run")
        axes.hlines(places + 0.4, edges[0], edges[-1], "0.85", linewidth=0.5)
        axes.set(xscale="log", xlim=(edges[0], edges[-1]), ylim=(len(rows) - 0.4, -0.7))
        axes.set_yticks(places, [short(row.title) for row in rows])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_time(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x", color="0.9")
        axes.set(axisbelow=True, xlabel="time of one command")
        figure.legend(loc="outside upper right", frameon=False)
    return figure
