"""What a kernel counts, and which word of its slot holds what.

The rewriter and the builder each make the plan from the same code, so no capture need hold it.
A slot is some rows of equal words, which workgroups take in turn. The layer folds the rows into
one: by their maximum for the leading words, and by their sum for the rest.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from vktrace.capture.slot_sizes import TALLY_LINE_WORDS, TALLY_MOST_WORDS
from vktrace.spirv.counting.code import Block, Code, Function, Step, callbacks
from vktrace.spirv.counting.flow import Runs, runs_of_blocks
from vktrace.spirv.counting.memory import (
    ATOMICS,
    POINTER,
    SHARED,
    Access,
    Binding,
    accesses,
    decoded_access,
)
from vktrace.spirv.counting.ranges import Extent, Texel, extent_of
from vktrace.spirv.grammar import Op
from vktrace.spirv.module import Declined, Module

# The first word says how many are maxima, for the layer. The second is the subgroup size.
SUBGROUP_SIZE_WORD = 1
_HEADER_WORDS = 2
# The instructions that subgroups issued are summed in two parts, so that neither overflows.
ISSUED_LOW_BITS = 24

# What an instruction outside these does is not known, and so a count with it could be low.
_UNDERSTOOD = {
    *range(Op.CopyMemory + 1),
    *range(Op.AccessChain, Op.Unreachable + 1),
    *range(Op.GroupAll, Op.GroupSMax + 1),
    *range(Op.GroupNonUniformElect, Op.GroupNonUniformQuadSwap + 1),
    *range(Op.CopyLogical, Op.PtrDiff + 1),
    *(Op.SubgroupBallotKHR, Op.SubgroupFirstInvocationKHR),
    *range(Op.FmaKHR, Op.SubgroupReadInvocationKHR + 1),
    *range(Op.SDot, Op.CompositeConstructReplicateEXT + 1),
    *range(Op.TypeCooperativeMatrixNV, Op.CooperativeMatrixLengthNV + 1),
    *range(Op.CooperativeMatrixReduceNV, Op.TensorViewSetStrideNV + 1),
    *(Op.TensorViewSetClipNV, Op.TensorLayoutSetBlockSizeNV),
    *(Op.CooperativeMatrixConvertNV, Op.CooperativeMatrixTransposeNV),
    *(Op.ReadClockKHR, Op.AssumeTrueKHR, Op.ExpectKHR),
    *ATOMICS,
}


class Placed(NamedTuple):
    """An access, and where it falls."""

    step: Step
    access: Access
    extent: Extent | None
    moves_bytes: bool = True  # a load that is left to a decode function only gives the range
    in_range: bool = False  # with no extent of its own, as some other access covers it


@dataclass(eq=False)
class Region:
    """Blocks of one function that always run equally often."""

    runs: Runs
    # Subgroup operations are forbidden in a function that a cooperative matrix runs on elements.
    per_element: bool
    blocks: list[Block] = field(default_factory=list)
    placed: list[Placed] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [step for block in self.blocks for step in block.steps]


class Plan:
    def __init__(self, module: Module, root: int) -> None:
        self.code = code = Code(module, root)
        if module.by_op[Op.TypeUntypedPointerKHR]:
            raise Declined("it uses untyped pointers, which cannot be followed")
        for step in code.steps():
            if step.op not in _UNDERSTOOD:
                raise Declined(f"it uses SPIR-V instruction {step.op}, which cannot be counted")
        self._per_element, self._decoded = self._find_callbacks()
        self.regions: list[Region] = []  # the entry's comes first
        self.counted: dict[int, Block] = {}  # by label
        for function in code.functions:
            self._add_regions(function)

        self.names: dict[Binding, str] = {}
        axes: dict[Binding, int] = defaultdict(int)
        for _, access, extent, _, _ in (each for region in self.regions for each in region.placed):
            if access.binding.kind != SHARED:
                self.names.setdefault(access.binding, access.name)
            if extent:
                own_axes = extent.axes if isinstance(extent, Texel) else 1
                axes[access.binding] = max(axes[access.binding], own_axes)

        # Each axis has two words: the complement of its lowest start, and its highest end.
        self.axis_words: dict[Binding, range] = {}
        word = _HEADER_WORDS
        for binding in sorted(axes, key=lambda binding: binding.kind == POINTER):
            self.axis_words[binding] = range(word, word + 2 * axes[binding], 2)
            word += 2 * axes[binding]
        self.maxima = self.issued_word = word
        self.counter_words = {label: word + 2 + n for n, label in enumerate(self.counted)}
        used_words = word + 2 + len(self.counted)
        self.row_words = used_words + -used_words % TALLY_LINE_WORDS
        if self.row_words > TALLY_MOST_WORDS:
            raise Declined("it has too many branches to count")

    def _find_callbacks(self) -> tuple[set[int], dict[int, Access]]:
        """The functions that run on elements, and the access that each decode function serves."""
        per_element: set[int] = set()
        served: dict[int, dict[Binding, Access]] = defaultdict(dict)
        for step in self.code.steps():
            for callback in callbacks(step):
                functions = self.code.reached_from(callback)
                per_element.update(functions)
                if access := decoded_access(self.code, step):
                    for function in functions:
                        served[function][access.binding] = access
        sole = {id_: each.popitem()[1] for id_, each in served.items() if len(each) == 1}
        return per_element, sole

    def _add_regions(self, function: Function) -> None:
        regions: dict[Runs, Region] = {}
        per_element = function.id in self._per_element
        for label, runs in runs_of_blocks(function).items():
            block = function.blocks[label]
            self.counted |= {counted: function.blocks[counted] for counted, _ in runs}
            region = regions.setdefault(runs, Region(runs, per_element))
            region.blocks.append(block)
            for step in block.steps:
                region.placed += (self._place(function, step, a) for a in accesses(self.code, step))
        self.regions += regions.values()

    def _place(self, function: Function, step: Step, access: Access) -> Placed:
        if access.binding.kind == POINTER and function.id in self._decoded:
            tensor = self._decoded[function.id]
            access = access._replace(binding=tensor.binding, name=tensor.name)
            return Placed(step, access, None, in_range=True)
        extent = None if access.binding.kind == SHARED else extent_of(self.code, step, access)
        return Placed(step, access, extent, moves_bytes=not callbacks(step))
