"""The functions that an entry point can reach, as blocks of instructions with source lines."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vktrace.spirv.describe import resource_names
from vktrace.spirv.grammar import Debug, Op
from vktrace.spirv.module import Instruction, Module, Words, text_of

Line = tuple[str, int]  # a file's name, and a number

_TYPES = {
    *range(Op.TypeVoid, Op.TypeFunction + 1),
    *(Op.TypeCooperativeMatrixKHR, Op.TypeCooperativeMatrixNV, Op.TypeUntypedPointerKHR),
    *(Op.TypeTensorLayoutNV, Op.TypeTensorViewNV),
}
_ENDINGS = range(Op.LoopMerge, Op.Unreachable + 1)  # a block's merge and its branch or return
_EXTENDED = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
_NOT_EXECUTED = {
    *(Op.Nop, Op.Undef, Op.Variable, Op.Phi, Op.LoopMerge, Op.SelectionMerge, Op.Unreachable),
}
_DEBUG_INFO = "NonSemantic.Shader.DebugInfo."
# Bits of an instruction's memory operands that are followed by a word of their own.
_MEMORY_PARAMETERS = 0x2 | 0x8 | 0x10 | 0x10000 | 0x20000
_TENSOR_VIEW, _DECODE_FUNCTIONS = 0x1, 0x6


class Step(NamedTuple):
    """An instruction that is executed."""

    op: int
    operands: Words
    at: int  # its word in the module
    line: Line | None


@dataclass(eq=False)
class Block:
    steps: list[Step] = field(default_factory=list)
    successors: Words = ()
    ending_at: int = 0  # code that is put before this word runs once with the block


@dataclass(eq=False)
class Function:
    id: int
    parameters: list[int] = field(default_factory=list)
    blocks: dict[int, Block] = field(default_factory=dict)  # by label; the entry comes first

    def steps(self) -> Iterator[Step]:
        for block in self.blocks.values():
            yield from block.steps


class Code:
    def __init__(self, module: Module, root: int) -> None:
        self.module = module
        self.imports = {each[0]: text_of(each[1:]) for each in module.by_op[Op.ExtInstImport]}
        self.resource_names = resource_names(module)
        self._strings = {each[0]: each[1:] for each in module.by_op[Op.String]}
        self.types: dict[int, Instruction] = {}  # with their operands after the id
        self.values: dict[int, Instruction] = {}
        for op, operands in module.declarations:
            if op in _TYPES:
                self.types[operands[0]] = Instruction(op, operands[1:])
            elif self.types and len(operands) > 1 and operands[0] in self.types:
                self.values.setdefault(operands[1], Instruction(op, operands))
        self._all_functions = self._read_functions()
        self.functions = [self._all_functions[id_] for id_ in self.reached_from(root)]

        # What each parameter may be given, and what is stored in each variable.
        self.sources: dict[int, list[int]] = defaultdict(list)
        for op, operands, _, _ in self.steps():
            if op == Op.FunctionCall:
                parameters = self._all_functions[operands[2]].parameters
                for parameter, argument in zip(parameters, operands[3:], strict=True):
                    self.sources[parameter].append(argument)
            elif op == Op.Store:
                self.sources[operands[0]].append(operands[1])

    def steps(self) -> Iterator[Step]:
        for function in self.functions:
            yield from function.steps()

    def type_id(self, value: int) -> int:
        return self.values[value].operands[0]

    def type_of(self, value: int) -> Instruction:
        return self.types[self.type_id(value)]

    def literal(self, value: int) -> int | None:
        """The number or truth of a constant that cannot be specialised."""
        op, operands = self.values[value]
        if op == Op.Constant:
            return operands[2]
        others: dict[int, int] = {Op.ConstantNull: 0, Op.ConstantFalse: 0, Op.ConstantTrue: 1}
        return others.get(op)

    def glsl_instruction(self, step: Step) -> int | None:
        is_glsl = step.op == Op.ExtInst and self.imports[step.operands[2]] == "GLSL.std.450"
        return step.operands[3] if is_glsl else None

    def reached_from(self, root: int) -> list[int]:
        """The function itself, and then all that it may run."""
        reached = [root]
        for caller in reached:
            for step in self._all_functions[caller].steps():
                callees = step.operands[2:3] if step.op == Op.FunctionCall else callbacks(step)
                reached += [callee for callee in callees if callee not in reached]
        return reached

    def _read_functions(self) -> dict[int, Function]:
        functions: dict[int, Function] = {}
        function, block = Function(0), Block()
        line: Line | None = None
        for op, at, end in self.module.walk(self.module.functions_at):
            operands = tuple(self.module.words[at + 1 : end])
            if len(operands) > 1 and operands[0] in self.types:
                self.values[operands[1]] = Instruction(op, operands)
            if op == Op.Function:
                function = functions[operands[1]] = Function(operands[1])
            elif op == Op.FunctionParameter:
                function.parameters.append(operands[1])
            elif op == Op.Label:
                block = function.blocks[operands[0]] = Block()
            elif op == Op.Line:
                # Strictly a line ends with its block, but older compilers do not repeat it.
                line = text_of(self._strings[operands[0]]), operands[1]
            elif op in (Op.NoLine, Op.FunctionEnd):
                line = None
            elif op in _EXTENDED and self.imports[operands[2]].startswith("NonSemantic."):
                line = self._debug_line(operands, line)
            else:
                if op in _ENDINGS:
                    block.ending_at = block.ending_at or at
                    block.successors = self._successors(op, operands)
                if op not in _NOT_EXECUTED:
                    block.steps.append(Step(op, operands, at, line))
        return functions

    def _debug_line(self, operands: Words, line: Line | None) -> Line | None:
        """The line that holds after a non-semantic instruction."""
        _, _, imported, instruction, *arguments = operands
        if not self.imports[imported].startswith(_DEBUG_INFO):
            return line
        if instruction != Debug.Line:
            return None if instruction == Debug.NoLine else line
        file = self.values[arguments[0]].operands[4]
        return text_of(self._strings[file]), self.literal(arguments[1]) or 0

    def _successors(self, op: int, operands: Words) -> Words:
        if op == Op.Branch:
            return operands
        if op == Op.BranchConditional:
            return operands[1:3]
        if op == Op.Switch:  # a selector, the default, and pairs of a literal and a label
            pair_words = 3 if self.type_of(operands[0]).operands[0] > 32 else 2
            return operands[1::pair_words]
        return ()


def callbacks(step: Step) -> Words:
    """The functions that an instruction runs on the elements of a cooperative matrix."""
    if step.op == Op.CooperativeMatrixReduceNV:
        return step.operands[4:5]
    if step.op == Op.CooperativeMatrixPerElementOpNV:
        return step.operands[3:4]
    if step.op != Op.CooperativeMatrixLoadTensorNV:
        return ()
    memory_operands, *rest = step.operands[5:]
    addressing, *ids = rest[(memory_operands & _MEMORY_PARAMETERS).bit_count() :]
    first = addressing & _TENSOR_VIEW
    return tuple(ids[first : first + (addressing & _DECODE_FUNCTIONS).bit_count()])
