"""What all the pictures share: their colours and type, and how they enter a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, StepPatch
from numpy.typing import ArrayLike

from vktrace.analysis.steps.parts import Part
from vktrace.report.tables import escape_html
from vktrace.text import printable

WIDTH_IN, LANE_IN = 11.0, 0.25

# The GPU's parts are blue, those of launching purple, and the host's warm.
PART_COLOURS = {
    Part.KERNELS: "#1f5fae",
    Part.TRANSFERS: "#2aa5b8",
    Part.GAPS: "#e08bc0",
    Part.QUEUE_LATENCY: "#b9a0e0",
    Part.SUBMITTING: "#6f3fa8",
    Part.WAKING: "#b0308a",
    Part.RECORDING: "#f2c94c",
    Part.COMPILING: "#c9302c",
    Part.ALLOCATING: "#8a5a2b",
    Part.HOST_COPIES: "#c9a37a",
    Part.OWN_CODE: "#ee8a2b",
    Part.PRESENTING: "#3a9a5c",
    Part.OTHER_WAITS: "#7d8590",
    Part.REWRITING: "#3d444d",
}
HIDDEN_COLOUR, WAIT_COLOUR, SPAN_COLOUR = "#b9cfea", "#bcc3cb", "#f3c493"

_TITLE_LENGTH = 36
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


@contextmanager
def own_style() -> Iterator[None]:
    """Shut out the user's settings, such as `text.usetex`."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def short(title: str) -> str:
    """Both ends of a name, since a hash or shape at its end may be what tells it apart."""
    text = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in printable(title))
    half = _TITLE_LENGTH // 2
    return text if len(text) <= _TITLE_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def add_stairs(axes: Axes, tops: ArrayLike, edges: ArrayLike, **style: Any) -> None:
    """As `axes.stairs`, which is slow because it fits the limits to one step at a time."""
    axes.add_artist(StepPatch(tops, edges, fill=True, linewidth=0, **style))


def add_legend(figure: Figure, colours: dict[str, str]) -> None:
    patches = [Patch(color=colour, label=title) for title, colour in colours.items()]
    figure.legend(
        handles=patches, loc="outside lower center", ncols=5, frameon=False, handlelength=1
    )


def image_html(figure: Figure, description: str) -> str:
    """An `<img>` that holds its own data. A browser runs no script in an image."""
    svg = io.BytesIO()
    with own_style():
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<img alt="{escape_html(description)}" style="max-width:100%" src="{source}">'
