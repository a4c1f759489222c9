"""A module's declarations: everything before its first function.

Damaged code shows as one of DAMAGE, from whichever look-up meets it first.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vktrace.spirv.grammar import GL_COMPUTE, HEADER_WORDS, MAGIC, Decoration, Op
from vktrace.text import decode

DAMAGE = (LookupError, ValueError, ArithmeticError, RecursionError, struct.error)

Words = tuple[int, ...]

_RESULT_FIRST = {Op.String, Op.ExtInstImport, *range(Op.TypeVoid, Op.TypeFunction + 1)}
_RESULT_SECOND = {Op.ExtInst, Op.Variable, *range(Op.ConstantTrue, Op.SpecConstantOp + 1)}


class Declined(Exception):
    """The shader cannot be rewritten safely. The text says why, for users to read."""


class Instruction(NamedTuple):
    op: int
    operands: Words


class EntryPoint(NamedTuple):
    model: int
    function: int
    name: str
    interface: Words


def text_of(words: Sequence[int]) -> str:
    return decode(array("I", words).tobytes().partition(b"\0")[0])


def words_of(text: str) -> Words:
    raw = text.encode()
    return tuple(array("I", raw + bytes(4 - len(raw) % 4)))


class Module:
    def __init__(self, code: bytes) -> None:
        self.words = words = array("I", code)
        if words[0] != MAGIC:
            words.byteswap()
        magic, self.version, _, self.bound, _ = words[:HEADER_WORDS]
        if magic != MAGIC:
            raise ValueError("not SPIR-V")
        self.declarations: list[Instruction] = []
        self.by_op: dict[int, list[Words]] = defaultdict(list)
        self.by_id: dict[int, Instruction] = {}
        self.functions_at = self._read_declarations()
        self.decorations: dict[int, dict[int, Words]] = defaultdict(dict)
        self.member_decorations: dict[tuple[int, int], dict[int, Words]] = defaultdict(dict)
        self._read_decorations()
        self.entry_points = [_entry_point(operands) for operands in self.by_op[Op.EntryPoint]]

    def walk(self, at: int) -> Iterator[tuple[int, int, int]]:
        """From a word on, each instruction's opcode, its first word and the word after its last."""
        words, count = self.words, len(self.words)
        while at < count:
            first = words[at]
            end = at + (first >> 16)
            if not at < end <= count:
                raise ValueError("an instruction has an impossible length")
            yield first & 0xFFFF, at, end
            at = end

    def _read_declarations(self) -> int:
        words, function = self.words, int(Op.Function)
        for op, at, end in self.walk(HEADER_WORDS):
            if op == function:
                return at
            operands = tuple(words[at + 1 : end])
            instruction = Instruction(op, operands)
            self.declarations.append(instruction)
            self.by_op[op].append(operands)
            if op in _RESULT_SECOND:
                self.by_id[operands[1]] = instruction
            elif op in _RESULT_FIRST:
                self.by_id[operands[0]] = instruction
        return len(words)

    def _read_decorations(self) -> None:
        for operands in self.by_op[Op.Decorate]:
            self.decorations[operands[0]][operands[1]] = operands[2:]
        for operands in self.by_op[Op.MemberDecorate]:
            self.member_decorations[operands[0], operands[1]][operands[2]] = operands[3:]
        for group, *targets in self.by_op[Op.GroupDecorate]:
            for target in targets:
                self.decorations[target].update(self.decorations[group])
        for group, *pairs in self.by_op[Op.GroupMemberDecorate]:
            for member in zip(pairs[::2], pairs[1::2], strict=True):
                self.member_decorations[member].update(self.decorations[group])

    def entry_point(self, name: str) -> EntryPoint | None:
        """Stages may share a name; the compute one is preferred."""
        named = [entry for entry in self.entry_points if entry.name == name]
        return min(named, key=lambda entry: entry.model != GL_COMPUTE, default=None)

    def built_ins(self, built_in: int) -> list[int]:
        return [
            target
            for target, decorations in self.decorations.items()
            if decorations.get(Decoration.BuiltIn) == (built_in,) and target in self.by_id
        ]

    def pointee(self, variable: int) -> int:
        """The type of what a variable holds."""
        return self.by_id[self.by_id[variable].operands[0]].operands[2]


def _entry_point(operands: Words) -> EntryPoint:
    name_words = array("I", operands[2:]).tobytes().index(0) // 4 + 1
    return EntryPoint(operands[0], operands[1], text_of(operands[2:]), operands[2 + name_words :])
