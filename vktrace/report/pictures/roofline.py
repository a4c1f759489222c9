"""Each kernel's arithmetic rate against its operations for a byte, under the device's roofs."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from vktrace.analysis.bounds.diagnosis import Diagnosis
from vktrace.report.pictures.style import WIDTH_IN, own_style, short
from vktrace.timeline.peaks import Peaks
from vktrace.units import format_rate

_COLOURS = {
    "memory": "#1f5fae",
    "compute": "#ee8a2b",
    "launch": "#6f3fa8",
    "parallelism": "#3a9a5c",
    "unclear": "#7d8590",
}
_MOST_POINTS = 16
_ROOF_COLOUR = "#1c2128"
_CEILINGS = {
    "float32": "float32_flops",
    "float16": "float16_flops",
    "float64": "float64_flops",
    "matrix_float16": "matrix_flops",
}


def has_a_place(diagnosis: Diagnosis) -> bool:
    """Logarithmic axes have none for a kernel without floating-point work or without bytes."""
    return bool(diagnosis.flops_per_s and diagnosis.bytes_distinct_per_s)


def roofline_figure(peaks: Peaks, bounds: list[Diagnosis]) -> Figure:
    """`bounds` are costliest first, and each has a place."""
    bounds = bounds[:_MOST_POINTS]
    rates = np.array([each.flops_per_s for each in bounds], float)
    intensities = rates / np.array([each.bytes_distinct_per_s for each in bounds], float)
    ceilings = {
        kind: peak
        for kind, peak in peaks.operations_per_second.items()
        if kind == "float32" or any(each.work.get(_CEILINGS.get(kind, "")) for each in bounds)
    }
    top, memory = max(ceilings.values(), default=rates.max()), peaks.memory_bytes_per_second
    slopes = {"memory": memory}
    if peaks.cache_bytes:
        slopes["cache"] = peaks.cache_bytes_per_second
    left, right = min(intensities.min(), top / memory / 8) / 3, max(*intensities, top / memory) * 4
    with own_style():
        figure = Figure((WIDTH_IN, 4.6), layout="constrained")
        axes = figure.subplots()
        for (name, rate), dashes in zip(slopes.items(), ("-", "--"), strict=False):
            label = f"{name}, {format_rate(rate, 'B')}"
            axes.plot([left, top / rate], [left * rate, top], dashes, c=_ROOF_COLOUR, label=label)
        for kind, peak in ceilings.items():
            axes.plot([peak / max(slopes.values()), right], [peak, peak], c=_ROOF_COLOUR)
            label = f"{kind}, {format_rate(peak, 'FLOP')}"
            axes.annotate(label, (right, peak), (0, 3), textcoords="offset points", ha="right")
        most_ns = max(bounds[0].total_ns, 1)
        for number, each in enumerate(bounds):
            place, mark = (intensities[number], rates[number]), str(number + 1)
            label = f"{mark}  {short(each.title)} {each.shape or ''}: {each.bound}"
            size = 11 + 11 * (each.total_ns / most_ns) ** 0.5
            colour, layer = _COLOURS[each.bound], 3 + 2 * number
            axes.plot(*place, "o", c=colour, mec="white", ms=size, zorder=layer)
            axes.plot([], [], "o", c=colour, label=label)
            axes.text(*place, mark, c="white", size=7, ha="center", va="center", zorder=layer + 1)
        lowest = min(rates.min() / 3, left * memory)
        axes.set(
            xscale="log", yscale="log", xlim=(left, right), ylim=(lowest, max(top, *rates) * 3)
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_rate(value, "FLOP")))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(color="0.9")
        axes.set(axisbelow=True, xlabel="floating-point operations for each distinct byte")
        figure.legend(loc="outside right upper", frameon=False)
    return figure
