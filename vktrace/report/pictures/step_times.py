"""The time of each step over the run, split into the parts of its critical path."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from vktrace.analysis.steps.analysis import StepAnalysis
from vktrace.analysis.steps.parts import Part
from vktrace.columns import I64, changes
from vktrace.report.pictures.style import PART_COLOURS, WIDTH_IN, add_legend, add_stairs, own_style
from vktrace.units import format_count, format_time

_MOST_BARS = 450
_HEADROOM = 3  # times the steady steps' p95: a taller bar is cut off, lest it flatten the others
_LEAST_LISTED_SHARE = 0.02  # of the picture's height, in some step
_LABELLED_BARS = 4


def step_times_figure(analysis: StepAnalysis) -> Figure:
    """Steps that are set apart, such as the warm-up, are pale."""
    steps, noun = analysis.found.table, analysis.found.noun
    steps_per_bar = -(-len(steps) // _MOST_BARS)
    shown = _slowest_of_each(steps.duration_ns, steps_per_bar)
    edges = np.append(np.arange(len(shown)) * steps_per_bar, len(steps)) - 0.5
    tops_ns, steady_ns = analysis.parts_ns[shown].cumsum(axis=1), steps.duration_ns[steps.steady]
    time_ns, median_ns = tops_ns[:, -1], float(np.median(steady_ns))
    limit_ns = 1.2 * max(min(steady_ns.max(), _HEADROOM * np.quantile(steady_ns, 0.95)), 1)
    with own_style():
        figure = Figure((WIDTH_IN, 3), layout="constrained")
        axes, legend = figure.subplots(), {}
        axes.set_rasterization_zorder(1.5)  # the bars, but not the lines and text
        for part in reversed(Part):
            add_stairs(axes, tops_ns[:, part], edges, color=PART_COLOURS[part])
        for part in Part:
            if analysis.parts_ns[shown, part].max() >= _LEAST_LISTED_SHARE * limit_ns:
                legend[part.title] = PART_COLOURS[part]
        veil_ns = np.where(steps.steady[shown], 0, time_ns)
        add_stairs(axes, veil_ns, edges, color="white", alpha=0.6)
        axes.axhline(median_ns, color="black", linewidth=0.7, linestyle=(0, (4, 3)))

        middles, cut_off = (edges[:-1] + edges[1:]) / 2, np.flatnonzero(time_ns > limit_ns)
        marks = np.full(len(cut_off), limit_ns)
        axes.plot(middles[cut_off], marks, "k^", ms=4, clip_on=False, in_layout=False)
        for bar in _far_apart(cut_off[np.argsort(-time_ns[cut_off])].tolist(), len(shown) / 15):
            axes.text(middles[bar], 1.03 * limit_ns, format_time(time_ns[bar]), ha="center", size=8)

        each = f"; a bar is the slowest of {steps_per_bar:,}" if steps_per_bar > 1 else ""
        apart = "; pale ones are set apart" if veil_ns.any() else ""
        label = f"{noun}{each}{apart}; the line is the median, {format_time(median_ns)}"
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, limit_ns), xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda index, _: format_count(index)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda ns, _: format_time(ns) if ns else "0"))
        add_legend(figure, legend)
    return figure


def _slowest_of_each(duration_ns: I64, steps_per_bar: int) -> I64:
    """A mean would hide the one slow step that the reader is looking for."""
    bar_of = np.arange(len(duration_ns)) // steps_per_bar
    order = np.lexsort((-duration_ns, bar_of))
    slowest: I64 = order[changes(bar_of[order])]
    return slowest


def _far_apart(bars: list[int], least_distance: float) -> list[int]:
    """The first few bars whose labels would not run into each other."""
    chosen: list[int] = []
    for bar in bars:
        if all(abs(bar - other) >= least_distance for other in chosen):
            chosen.append(bar)
    return chosen[:_LABELLED_BARS]
