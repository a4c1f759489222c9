"""Adds to a module, and writes it out with each addition in its proper section."""

from array import array
from collections import defaultdict
from collections.abc import Iterable

from vktrace.spirv.grammar import MAGIC, Op
from vktrace.spirv.module import Instruction, Module, Words

# The order of a module's sections. Types, constants and variables follow them.
_SECTIONS = (
    (Op.Capability,),
    (Op.Extension,),
    (Op.ExtInstImport,),
    (Op.MemoryModel,),
    (Op.EntryPoint,),
    (Op.ExecutionMode, Op.ExecutionModeId),
    (Op.String, Op.SourceExtension, Op.Source, Op.SourceContinued),
    (Op.Name, Op.MemberName),
    (Op.ModuleProcessed,),
    (
        *range(Op.Decorate, Op.GroupMemberDecorate + 1),
        Op.DecorateId,
        Op.DecorateString,
        Op.MemberDecorateString,
    ),
    (Op.TypeInt,),  # these depend on nothing, and so can lead where any addition may use them
)
_SECTION_OF = {op: section for section, ops in enumerate(_SECTIONS) for op in ops}


class Editor:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.version = module.version
        self.declarations = list(module.declarations)
        self.names: dict[str, int] = defaultdict(self.new_id)  # the %names of assembly text
        self._bound = module.bound
        self._patches: dict[int, list[Instruction]] = {}
        self._insertions: dict[int, list[Instruction]] = defaultdict(list)
        self._functions: list[Instruction] = []
        self._constants: dict[tuple[int, int], int] = {}
        self._types = {
            (op, *operands[1:]): operands[0]
            for op in (Op.TypeVoid, Op.TypeBool, Op.TypeInt, Op.TypeVector, Op.TypeFunction)
            for operands in module.by_op[op]
        }

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def declare(self, op: int, *operands: int) -> None:
        self.declarations.append(Instruction(op, operands))

    def require(self, op: int, *operands: int) -> None:
        if operands not in self.module.by_op[op]:
            self.declare(op, *operands)

    def remove(self, *ops: int) -> None:
        self.declarations = [each for each in self.declarations if each.op not in ops]

    def replace(self, old: Instruction, new: Iterable[Instruction]) -> None:
        at = self.declarations.index(old)
        self.declarations[at : at + 1] = new

    def patch(self, at: int, new: list[Instruction]) -> None:
        """Replace the instruction at a word offset inside a function."""
        self._patches[at] = new

    def insert(self, at: int, new: Instruction) -> None:
        """Put an instruction just before the one at a word offset inside a function."""
        self._insertions[at].append(new)

    def type(self, op: int, *operands: int) -> int:
        """SPIR-V forbids declaring most types twice."""
        key = (op, *operands)
        if key not in self._types:
            self._types[key] = self.new_id()
            self.declare(op, self._types[key], *operands)
        return self._types[key]

    def unsigned(self, bits: int) -> int:
        return self.type(Op.TypeInt, bits, 0)

    def constant(self, bits: int, value: int) -> int:
        if (bits, value) not in self._constants:
            self._constants[bits, value] = result = self.new_id()
            words = (value >> shift & 0xFFFFFFFF for shift in range(0, bits, 32))
            self.declare(Op.Constant, self.unsigned(bits), result, *words)
        return self._constants[bits, value]

    def assemble(self, text: str) -> None:
        """Append functions."""
        self._functions += self.parse(text)

    def parse(self, text: str) -> list[Instruction]:
        """Operands are %names, literals, or constants such as `u64:1`."""
        instructions = []
        for line in text.splitlines():
            result, _, rest = line.partition(";")[0].rpartition("=")
            if not rest.strip():
                continue
            name, *tokens = rest.split()
            if result:
                tokens.insert(1, result.strip())
            instructions.append(Instruction(Op[name], tuple(map(self._operand, tokens))))
        return instructions

    def _operand(self, token: str) -> int:
        if token[0] == "%":
            return self.names[token[1:]]
        if token[0] == "u":
            return self.constant(int(token[1:3]), int(token[4:]))
        return int(token)

    def code(self) -> bytes:
        source = self.module.words
        words = array("I", (MAGIC, self.version, source[2], self._bound, 0))
        last = len(_SECTIONS)
        words.extend(_encode(sorted(self.declarations, key=lambda i: _SECTION_OF.get(i.op, last))))
        copied = self.module.functions_at
        for at in sorted({*self._patches, *self._insertions}):
            words += source[copied:at]
            words.extend(_encode(self._insertions.get(at, []) + self._patches.get(at, [])))
            copied = at + (source[at] >> 16) * (at in self._patches)
        words += source[copied:]
        words.extend(_encode(self._functions))
        return words.tobytes()


def _encode(instructions: list[Instruction]) -> Words:
    words: list[int] = []
    for op, operands in instructions:
        words.append(len(operands) + 1 << 16 | op)
        words += operands
    return tuple(words)
