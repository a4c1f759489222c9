"""Finds the push constants that tell a kernel's shapes apart."""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from vktrace.columns import I64, number_distinct
from vktrace.timeline.attributes import decode_object
from vktrace.timeline.model import TimelineData

_MOST_SHOWN = 4
_MOST_SAMPLES = 64  # of the distinct push constants of one shape


def dimensions(timeline: TimelineData, shapes: I64, kernels: list[int]) -> list[str]:
    """For each shape, such as `rows=512, columns=128`. `kernels` has each shape's own.

    A dimension is a whole number that stays the same within each of a kernel's shapes, and differs
    between them. Offsets, seeds and counters change within a shape, and so are left out.
    """
    texts = timeline.commands.push_constants
    rows = number_distinct(shapes, texts)[1]
    rows = rows[np.argsort(shapes[rows], kind="stable")]
    edges = np.searchsorted(shapes[rows], np.arange(len(kernels) + 1)).tolist()
    constants = cache(lambda text: decode_object(timeline.strings, text))
    steady: list[dict[str, Any]] = []
    shapes_of: dict[int, list[int]] = defaultdict(list)
    for shape, kernel in enumerate(kernels):
        own = rows[edges[shape] : edges[shape + 1]]
        first, *others = map(constants, texts[own[:: len(own) // _MOST_SAMPLES + 1]].tolist())
        whole = {name: value for name, value in first.items() if type(value) is int}
        steady.append({n: v for n, v in whole.items() if all(o.get(n) == v for o in others)})
        shapes_of[kernel].append(shape)

    found = [""] * len(kernels)
    for siblings in shapes_of.values():
        # Strides mostly repeat the dimensions, so only the first of equal constants is shown.
        names: dict[tuple[Any, ...], str] = {}
        for name in steady[siblings[0]]:
            values = tuple(steady[shape].get(name) for shape in siblings)
            if None not in values and len(set(values)) > 1:
                names.setdefault(values, name)
        shown = list(names.values())[:_MOST_SHOWN]
        for shape in siblings:
            found[shape] = ", ".join(f"{name}={steady[shape][name]}" for name in shown)
    return found
