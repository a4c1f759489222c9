"""Turns the words that a kernel left in its slots into counts.

Each count is a weighted sum of how often the kernel's regions ran. One that has a part of unknown
weight is ABSENT for the dispatches in which that part ran.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vktrace.columns import ABSENT, I64, U64
from vktrace.spirv.constants import Sizes
from vktrace.spirv.counting.code import Line
from vktrace.spirv.counting.costs import FLOP_COUNTS, Amount, Costs
from vktrace.spirv.counting.memory import BUFFER, IMAGE, POINTER, SHARED, Binding
from vktrace.spirv.counting.plan import ISSUED_LOW_BITS, SUBGROUP_SIZE_WORD, Placed, Plan
from vktrace.spirv.describe import describe
from vktrace.spirv.grammar import Scope
from vktrace.spirv.module import Module

Counts = dict[str, I64]  # by name, with an entry for each slot

_LINE_COUNTS = ("instructions", "flops", "bytes_read", "bytes_written")
_TOTALS = (
    *_LINE_COUNTS,
    *FLOP_COUNTS,
    *("matrix_integer_ops", "dot_integer_ops", "special_ops", "atomics", "workgroup_barriers"),
    *("shared_bytes_read", "shared_bytes_written", "invocations", "lane_slots"),
)
_WHOLE = "the whole dispatch"
_ADDRESS_MASK = np.uint64((1 << 48) - 1)  # some devices fill the bits above with ones


@dataclass(eq=False)
class Decoded:
    totals: Counts
    bindings: list[tuple[Binding, str, Counts]]  # with its name
    lines: dict[Line, Counts]


@lru_cache(maxsize=16)
def _plan(code: bytes, entry: str) -> Plan:
    module = Module(code)
    if not (point := module.entry_point(entry)):
        raise ValueError("no such entry point")
    return Plan(module, point.function)


def decode(code: bytes, entry: str, constants: Mapping[int, bytes], slots: U64) -> Decoded:
    """`slots` has a row for each. Raises one of DAMAGE unless they come from this code."""
    plan = _plan(code, entry)
    if slots.shape[1] != plan.row_words:
        raise ValueError("a slot of another size")
    weights = _Weights(plan, Costs(plan.code, Sizes(plan.code.module, constants)))
    subgroup_size = slots[:, SUBGROUP_SIZE_WORD].astype(np.int64)
    workgroup_size = math.prod(describe(code, entry, constants).local_size or (0,))
    sums = weights.apply(
        slots, {Scope.Invocation: 1, Scope.Subgroup: subgroup_size, Scope.Workgroup: workgroup_size}
    )

    totals = {name: sums[_WHOLE][name] for name in _TOTALS}
    issued_low, issued_high = slots[:, plan.issued_word : plan.issued_word + 2].astype(np.int64).T
    lane_slots = ((issued_high << ISSUED_LOW_BITS) + issued_low) * subgroup_size
    totals["lane_slots"] = _sum([totals["lane_slots"], lane_slots])
    totals["subgroup_size"] = np.where(subgroup_size > 0, subgroup_size, ABSENT)
    bindings = [
        (binding, name, _traffic(weights, binding, sums[binding], slots))
        for binding, name in plan.names.items()
    ]
    distinct = [counts["bytes_distinct"] for _, _, counts in bindings]
    totals["bytes_distinct"] = _sum([np.zeros(len(slots), np.int64), *distinct])
    lines = {line: {name: sums[line][name] for name in _LINE_COUNTS} for line in weights.lines}
    return Decoded(totals, bindings, lines)


class _Weights:
    """For each owner (the whole, a binding or a line) and count, what each region's run adds."""

    def __init__(self, plan: Plan, costs: Costs) -> None:
        self.plan, self.costs = plan, costs
        self.lines: dict[Line, None] = {}
        self.texel_bytes: dict[Binding, int] = defaultdict(int)
        # By region and scope, and then by owner and count.
        self._weights: dict[tuple[int, int], dict[tuple[Hashable, str], int | None]] = {}
        self._region = 0
        self._add(_WHOLE, "invocations", Amount(1))
        for number, region in enumerate(plan.regions):
            self._region = number
            for step in region.steps:
                self._add_on_line(step.line, "instructions", Amount(1))
                for name, amount in costs.of_step(step):
                    self._add(_WHOLE, name, amount)
                    if name in FLOP_COUNTS:
                        self._add_on_line(step.line, "flops", amount)
            if region.per_element:  # the lanes that were active there are not known
                self._add(_WHOLE, "lane_slots", Amount(len(region.steps)))
            for placed in region.placed:
                self._add_access(placed)

    def apply(self, slots: U64, lanes: dict[int, I64 | int]) -> dict[Hashable, Counts]:
        """`lanes` has the invocations in each scope, or 0 where that is not known."""
        nothing = np.zeros(len(slots), np.int64)
        sums: dict[Hashable, Counts] = defaultdict(lambda: defaultdict(nothing.copy))
        counters = np.ascontiguousarray(slots.T).view(np.int64)
        for (number, scope), weights in self._weights.items():
            terms = self.plan.regions[number].runs
            runs = sum((sign * counters[self.plan.counter_words[c]] for c, sign in terms), nothing)
            if not runs.any():
                continue
            size = np.asarray(lanes.get(scope, 0))
            scopes = -(-runs // np.maximum(size, 1))  # rounds up
            # A driver that cuts a loop short breaks the flow, and may leave a negative count.
            doubtful = (runs < 0) | ((runs > 0) & (size == 0))
            for (owner, name), weight in weights.items():
                unknown = doubtful | (runs > 0) if weight is None else doubtful
                added = np.where(unknown, ABSENT, scopes * (weight or 0))
                sums[owner][name] = _sum([sums[owner][name], added])
        return sums

    def _add_access(self, placed: Placed) -> None:
        step, access = placed.step, placed.access
        binding, amount = access.binding, self.costs.bytes_of(step, access)
        if binding.kind == IMAGE:
            self.texel_bytes[binding] = max(self.texel_bytes[binding], amount.size or 0)
        if not placed.extent and not placed.in_range:
            self._add(binding, "without_range", Amount(1))
        for name, moves in (("bytes_read", access.reads), ("bytes_written", access.writes)):
            if moves and binding.kind == SHARED:
                self._add(_WHOLE, f"shared_{name}", amount)
            elif moves and placed.moves_bytes:
                self._add(binding, name, amount)
                self._add_on_line(step.line, name, amount)

    def _add_on_line(self, line: Line | None, name: str, amount: Amount) -> None:
        self._add(_WHOLE, name, amount)
        if line:
            self.lines[line] = None
            self._add(line, name, amount)

    def _add(self, owner: Hashable, name: str, amount: Amount) -> None:
        weights = self._weights.setdefault((self._region, amount.scope), {})
        before = weights.get((owner, name), 0)
        size = amount.size
        weights[owner, name] = None if before is None or size is None else before + size


def _traffic(weights: _Weights, binding: Binding, sums: Counts, slots: U64) -> Counts:
    read, written = sums["bytes_read"], sums["bytes_written"]
    requested = _sum([read, written])
    counts = {"bytes_read": read, "bytes_written": written}
    has_range = (sums["without_range"] == 0) & (binding in weights.plan.axis_words)

    # In floating point, since a coordinate far outside an image would overflow the product.
    touched = np.full(len(slots), float(weights.texel_bytes[binding] or 1))
    mask = _ADDRESS_MASK if binding.kind == POINTER else np.uint64(0xFFFFFFFF)
    for word in weights.plan.axis_words.get(binding, ()):
        start = (~slots[:, word] & mask).astype(np.int64)
        end = (slots[:, word + 1] & mask).astype(np.int64)
        touched *= np.maximum(end - start, 0)
        if binding.kind in (BUFFER, POINTER):
            known = has_range & (start < end)
            counts["start_byte"] = np.where(known, start, ABSENT)
            counts["end_byte"] = np.where(known, end, ABSENT)
    if binding.element is None:  # the range may have been touched in each of its descriptors
        length = binding.length and weights.costs.size(binding.length)
        touched = touched * length if length else requested.astype(np.float64)
    lesser = np.minimum(requested, touched).astype(np.int64)
    counts["bytes_distinct"] = np.where(has_range | (requested == 0), lesser, ABSENT)
    return counts


def _sum(parts: list[I64]) -> I64:
    return np.where((np.array(parts) == ABSENT).any(axis=0), ABSENT, sum(parts))
