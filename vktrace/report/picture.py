"""Pictures of a timeline, for the HTML report and for notebooks."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from vktrace.analysis.summary.grouping import GROUPINGS, queue_titles
from vktrace.analysis.summary.kernels import KernelSummary
from vktrace.analysis.summary.summary import kernel_rows
from vktrace.analysis.work import identify_work, queue_of_commands, titles
from vktrace.columns import F64, I64, Mask, SortedGroups, sum_by
from vktrace.report.summary_blocks import caveats, kernel_block
from vktrace.report.tables import Block, as_html, escape_html
from vktrace.text import printable
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.tracks import extent_ns
from vktrace.units import format_time, time_unit

_COLUMNS = 900  # however many slices there are, only this many cells a lane are drawn
_CHUNK_ROWS = 1 << 18
_KERNEL_LANES = 12
_QUEUE_LANES = 8
_DISTRIBUTIONS = 100
_TITLE_LENGTH = 36
_WIDTH_IN, _LANE_IN = 11.0, 0.22
_FAINTEST = 0.3  # so that a slice far shorter than a cell still shows
_HOST_COLOUR, _QUEUE_COLOUR, _KERNEL_COLOUR, _FIRST_COLOUR = "#b8690b", "#1b7a4b", "#1f5fae", "#c22"
_HOST_LANES = {
    Activity.COMPILE: "compiling",
    Activity.ALLOCATE: "allocating",
    Activity.COPY: "copying images",
    Activity.RECORD: "recording",
    Activity.SUBMIT: "submitting",
    Activity.WAIT: "waiting",
    Activity.PRESENT: "presenting",
}
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "vktrace",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "ytick.left": False,
}


@dataclass(frozen=True)
class _Lane:
    title: str
    colour: str
    cover: F64


@contextmanager
def _own_style() -> Iterator[None]:
    """Shut out the user's settings, such as `text.usetex`."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _short(title: str) -> str:
    """Both ends of a name, since a hash or shape at its end may be what tells it apart."""
    text = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in printable(title))
    half = _TITLE_LENGTH // 2
    return text if len(text) <= _TITLE_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def _cover(start_ns: I64, end_ns: I64, lanes: I64, count: int, extent: tuple[int, int]) -> F64:
    """How much of each cell of each lane the slices cover. Lanes from `count` on are dropped."""
    width, cells_per_ns = _COLUMNS + 2, _COLUMNS / max(extent[1] - extent[0], 1)
    size = (count + 1) * width
    steps, touched = np.zeros(size), np.zeros(size)
    for at in range(0, len(lanes), _CHUNK_ROWS):
        part = slice(at, at + _CHUNK_ROWS)
        offsets = np.minimum(lanes[part], count) * width
        for sign, times_ns in ((1, start_ns), (-1, end_ns)):
            place = np.clip((times_ns[part] - extent[0]) * cells_per_ns, 0, _COLUMNS - 1e-6)
            cells = place.astype(np.int64)
            edges = np.bincount(offsets + cells, None, size)
            late = np.bincount(offsets + cells, place - cells, size)
            steps += sign * (edges - late + np.roll(late, 1))
            touched += edges
    cover = np.clip(np.cumsum(steps.reshape(-1, width), axis=1), 0, 1)
    seen = (touched.reshape(-1, width) > 0) | (cover > 0.5)
    return np.where(seen, _FAINTEST + (1 - _FAINTEST) * cover, 0)[:count, :_COLUMNS]


def _lanes(timeline: TimelineData, extent: tuple[int, int]) -> Iterator[_Lane]:
    host, commands = timeline.host, timeline.commands

    def on_host(title: str, rows: Mask) -> _Lane:
        lanes = np.zeros(np.count_nonzero(rows), np.int64)
        cover = _cover(host.start_ns[rows], host.end_ns[rows], lanes, 1, extent)
        return _Lane(f"host {title}", _HOST_COLOUR, cover[0])

    yield on_host("Python functions", host.category == Category.HOST_PYTHON)
    yield on_host("spans", host.category == Category.HOST_SPAN)
    yield from (on_host(title, host.activity == key) for key, title in _HOST_LANES.items())

    timed = commands.in_totals
    start_ns, end_ns = commands.start_ns[timed], commands.end_ns[timed]

    def costliest(groups: I64, names: list[str], limit: int, colour: str) -> Iterator[_Lane]:
        order = np.argsort(-sum_by(groups, end_ns - start_ns, len(names)), kind="stable")
        shown = [names[group] for group in order[:limit]] + [f"{len(names) - limit:,} more"]
        lanes = np.minimum(np.argsort(order), limit)[groups]
        covers = _cover(start_ns, end_ns, lanes, len(shown), extent)
        yield from (_Lane(title, colour, cover) for title, cover in zip(shown, covers, strict=True))

    queues = queue_of_commands(timeline)[timed].astype(np.int64)
    yield from costliest(queues, [*queue_titles(timeline), "GPU"], _QUEUE_LANES, _QUEUE_COLOUR)
    numbers, works = identify_work(timeline)
    yield from costliest(numbers[timed], titles(works), _KERNEL_LANES, _KERNEL_COLOUR)


def overview_figure(timeline: TimelineData) -> Figure:
    """The whole run: a lane for each host activity, each queue and each costly kernel."""
    extent = extent_ns(timeline)
    lanes = [lane for lane in _lanes(timeline, extent) if lane.cover.any()]
    lanes = lanes or [_Lane("nothing timed", _HOST_COLOUR, np.zeros(_COLUMNS))]
    image = np.zeros((len(lanes), 8, _COLUMNS, 4))
    for stripe, lane in zip(image, lanes, strict=True):
        stripe[1:-1, :, :3] = to_rgb(lane.colour)
        stripe[1:-1, :, 3] = lane.cover
    wall_ns = max(extent[1] - extent[0], 1)
    unit_ns, unit = time_unit(wall_ns)
    with _own_style():
        figure = Figure((_WIDTH_IN, 0.6 + _LANE_IN * len(lanes)), layout="constrained")
        axes = figure.subplots()
        axes.imshow(
            image.reshape(-1, _COLUMNS, 4),
            aspect="auto",
            interpolation="none",
            extent=(0, wall_ns / unit_ns, len(lanes) - 0.5, -0.5),
        )
        axes.set_yticks(range(len(lanes)), [_short(lane.title) for lane in lanes])
        axes.set_xlabel(f"time from the trace's start ({unit}); darker is busier")
    return figure


def distribution_figure(timeline: TimelineData, by: str, rows: list[KernelSummary]) -> Figure:
    """A histogram of the times of each row of a summary, on one logarithmic axis."""
    grouping, commands = GROUPINGS[by](timeline), timeline.commands
    timed = grouping.measured(commands)
    time_ns = np.maximum(commands.duration_ns[grouping.rows[timed]], 1)
    times = SortedGroups(grouping.groups[timed], time_ns, len(grouping.headings))
    groups = {heading.title: group for group, heading in enumerate(grouping.headings)}
    rows = [row for row in rows if row.median_ns is not None][:_DISTRIBUTIONS]
    shown = [times.of(groups[row.title]) for row in rows]
    low, high = min((t[0] for t in shown), default=1), max((t[-1] for t in shown), default=1)
    edges = np.geomspace(low / 2, high * 5, 200)
    with _own_style():
        figure = Figure((_WIDTH_IN, 0.9 + 1.3 * _LANE_IN * len(rows)), layout="constrained")
        axes = figure.subplots()
        for place, values in enumerate(shown):
            counts = np.diff(np.searchsorted(values, edges))
            heights = np.where(counts > 0, 0.1 + 0.7 * counts / counts.max(), 0)
            base = place + 0.4
            axes.stairs(base - heights, edges, baseline=base, fill=True, color=_KERNEL_COLOUR)
        places = np.arange(len(rows))
        firsts = [max(row.first_ns or 1, 1) for row in rows]
        axes.plot(firsts, places, "x", color=_FIRST_COLOUR, markersize=5, label="first run")
        axes.hlines(places + 0.4, edges[0], edges[-1], "0.85", linewidth=0.5)
        axes.set(xscale="log", xlim=(edges[0], edges[-1]), ylim=(len(rows) - 0.4, -0.7))
        axes.set_yticks(places, [_short(row.title) for row in rows])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_time(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x", color="0.9")
        axes.set(axisbelow=True, xlabel="time of one command")
        figure.legend(loc="outside upper right", frameon=False)
    return figure


def image_html(figure: Figure, description: str) -> str:
    """An `<img>` that holds its own data. A browser runs no script in an image."""
    svg = io.BytesIO()
    with _own_style():
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<img alt="{escape_html(description)}" style="max-width:100%" src="{source}">'


def overview_html(timeline: TimelineData) -> str:
    return image_html(overview_figure(timeline), "Overview of the timeline")


def notebook_html(timeline: TimelineData) -> str:
    """The costliest kernels, the notices and the overview, as a fragment for `_repr_html_`."""
    kernels = kernel_block(kernel_rows(timeline), "kernel", _KERNEL_LANES)
    table = as_html([kernels, Block(sentences=caveats(timeline.partial, timeline.notices))])
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{overview_html(timeline)}</div>'
