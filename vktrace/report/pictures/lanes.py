"""Draws slices in lanes, at a cost that does not grow with their number.

A lane is a row of narrow cells, each filled as high as slices cover its time. So a long slice is a
plain bar, and a kernel that runs for a tenth of the time is a tenth as high.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from vktrace.columns import F64, I64, Integers
from vktrace.report.pictures.style import LANE_IN, WIDTH_IN, add_legend, own_style, short
from vktrace.units import time_unit

CELLS = 900
LANE_PIXELS, _MARGIN_PIXELS = 24, 3
_LEAST_FILL = 0.1  # so that a slice far shorter than a cell still shows
_CHUNK_ROWS = 1 << 18
_LETTERS_ACROSS = 125  # of a caption that would span a whole lane
_EMPTY_COLOUR = "#f6f7f9"

Bounds = tuple[int, int]


@dataclass(frozen=True)
class Caption:
    start_ns: int
    end_ns: int
    text: str
    colour: str  # of the slice behind it


@dataclass(frozen=True)
class Lane:
    title: str
    layers: Sequence[tuple[str, F64]]  # a colour and its share of each cell, from the bottom up
    captions: list[Caption] = field(default_factory=list)


def cover(start_ns: I64, end_ns: I64, groups: Integers, count: int, bounds: Bounds) -> F64:
    """For each of `count` groups, the share of each cell that its slices cover."""
    width, cells_per_ns = CELLS + 2, CELLS / max(bounds[1] - bounds[0], 1)
    size = count * width
    changes, present = np.zeros(size), np.zeros(size)
    for at in range(0, len(groups), _CHUNK_ROWS):
        part = slice(at, at + _CHUNK_ROWS)
        offsets = groups[part].astype(np.int64) * width
        for sign, times_ns in ((1, start_ns), (-1, end_ns)):
            place = np.clip((times_ns[part] - bounds[0]) * cells_per_ns, 0, CELLS)
            cells = place.astype(np.int64)
            # An edge changes the cover of its own cell in part, and that of the next in full.
            edges = np.bincount(offsets + cells, None, size)
            late = np.bincount(offsets + cells, place - cells, size)
            changes += sign * (edges - late + np.roll(late, 1))
            present += np.bincount(offsets + cells, end_ns[part] > bounds[0], size) * (sign > 0)
    shares = np.cumsum(changes.reshape(-1, width), axis=1).round(6).clip(0, 1)
    least = 1e-6 * (present.reshape(-1, width) > 0)
    covered: F64 = np.maximum(shares, least)[:, :CELLS]
    return covered


def cover_of_all(start_ns: I64, end_ns: I64, bounds: Bounds) -> F64:
    shares: F64 = cover(start_ns, end_ns, np.zeros(len(start_ns), np.int8), 1, bounds)[0]
    return shares


def wide_enough(start_ns: I64, end_ns: I64, bounds: Bounds) -> list[int]:
    """The slices that have room for at least a short caption."""
    shown_ns = end_ns.clip(*bounds) - start_ns.clip(*bounds)
    rows: list[int] = np.flatnonzero(shown_ns > (bounds[1] - bounds[0]) / 25).tolist()
    return rows


def lanes_figure(
    lanes: Sequence[Lane], bounds: Bounds, origin: str, legend: dict[str, str] | None = None
) -> Figure:
    """Lanes with nothing in them are left out. Time counts from `origin`, which names it."""
    lanes = [lane for lane in lanes if any(shares.any() for _, shares in lane.layers)]
    lanes = lanes or [Lane("nothing timed", [])]
    length_ns = max(bounds[1] - bounds[0], 1)
    unit_ns, unit = time_unit(length_ns)
    legend_in = 0.2 * -(-len(legend) // 5) + 0.1 if legend else 0
    with own_style():
        figure = Figure((WIDTH_IN, 0.55 + legend_in + LANE_IN * len(lanes)), layout="constrained")
        axes = figure.subplots()
        axes.imshow(
            np.concatenate([_pixels(lane) for lane in lanes]),
            aspect="auto",
            interpolation="none",
            extent=(0, length_ns / unit_ns, len(lanes) - 0.5, -0.5),
        )
        axes.set_yticks(range(len(lanes)), [short(lane.title) for lane in lanes])
        axes.set_xlabel(f"time from {origin} ({unit}); height is the share of each moment")
        for place, lane in enumerate(lanes):
            _write_captions(axes, place, lane.captions, bounds)
        if legend:
            add_legend(figure, legend)
    return figure


def _pixels(lane: Lane) -> F64:
    height = LANE_PIXELS - 2 * _MARGIN_PIXELS
    floors = np.arange(height)[::-1, np.newaxis]  # each row of pixels, counted from the bottom
    bar, filled = np.zeros((height, CELLS, 3)), np.zeros((height, CELLS))
    for colour, top in _stacked(lane):
        reached = np.clip(top * height - floors, 0, 1)
        bar += (reached - filled)[..., np.newaxis] * to_rgb(colour)
        filled = reached
    bar += (1 - filled)[..., np.newaxis] * to_rgb(_EMPTY_COLOUR)
    margins = ((_MARGIN_PIXELS, _MARGIN_PIXELS), (0, 0), (0, 0))
    return np.pad(bar.clip(0, 1), margins, constant_values=1)


def _stacked(lane: Lane) -> Iterator[tuple[str, F64]]:
    """How high each layer reaches in each cell, from 0 to 1."""
    total = sum((shares for _, shares in lane.layers), np.zeros(CELLS))
    scale = np.clip(total, _LEAST_FILL, 1) / np.where(total > 0, total, 1)
    top = np.zeros(CELLS)
    for colour, shares in lane.layers:
        top = top + shares * scale
        yield colour, top


def _write_captions(axes: Axes, place: int, captions: Sequence[Caption], bounds: Bounds) -> None:
    free_from = 0.0  # slices may overlap, and their captions must not
    for caption in sorted(captions, key=lambda caption: caption.start_ns):
        times_ns = np.clip([caption.start_ns, caption.end_ns], *bounds)
        left, right = (times_ns - bounds[0]) / max(bounds[1] - bounds[0], 1)
        text = short(caption.text)
        if left >= free_from and len(text) + 1 <= (right - left) * _LETTERS_ACROSS:
            ink = "black" if sum(to_rgb(caption.colour)) > 1.6 else "white"
            style = {"ha": "center", "va": "center", "size": 7.5, "color": ink}
            axes.text((left + right) / 2, place, text, style, transform=axes.get_yaxis_transform())
            free_from = right
