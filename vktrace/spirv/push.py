"""Finds two words of push constants for a slot's address. An entry point may use only one block.

Where the layer could stretch the program's range, they are added to the block. Where it could not,
they are borrowed from those that the shader never reads.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from vktrace.spirv.constants import Sizes
from vktrace.spirv.editor import Editor
from vktrace.spirv.grammar import Decoration, Op, Storage
from vktrace.spirv.module import DAMAGE, Declined, Instruction, Module, Words

# The operands of each instruction that may point at a whole block.
_POINTER_OPERANDS: dict[int, slice] = {
    Op.Load: slice(2, 3),
    Op.AccessChain: slice(2, 3),
    Op.InBoundsAccessChain: slice(2, 3),
    Op.PtrAccessChain: slice(2, 3),
    Op.CopyObject: slice(2, 3),
    Op.CopyMemory: slice(1, 2),
    Op.FunctionCall: slice(3, None),
    Op.ExtInst: slice(4, None),
}
_ADDRESS_BYTES = 8
_WORD_BYTES = 4
_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)


class Room(NamedTuple):
    """The bytes of push constants in which the address may lie."""

    offset: int
    end: int
    added: bool = True  # by the layer; or else they are the program's


class PushWord(NamedTuple):
    offset: int
    path: Words  # the indexes that lead to it from the block
    type: int


def push_variables(module: Module) -> set[int]:
    return {v[1] for v in module.by_op[Op.Variable] if v[2] == Storage.PushConstant}


def place_address(editor: Editor, function: int, room: Room) -> tuple[int, list[PushWord]]:
    """The block's variable, and the words for the low and the high half of the address."""
    module = editor.module
    uses, reached = _find_uses(module, function)
    if len(reached) > 1:
        raise Declined("it uses more than one push-constant block")
    variable = reached.pop() if reached else editor.new_id()
    own_uses = uses.get(variable, {})
    block = module.pointee(variable) if own_uses else None
    used_bytes = _measure_block(module, block, room) if block else 0

    # The last words are the least likely to hold values that the layer must put back.
    beyond = [at for at in range(room.offset, room.end, _WORD_BYTES) if at >= used_bytes][-2:]
    borrowed: list[PushWord] = []
    if len(beyond) < 2 and block and not room.added:
        borrowed = _unread_words(module, block, own_uses, room)[len(beyond) - 2 :]
    if len(borrowed) + len(beyond) < 2:
        raise Declined(f"it reads too many of its {used_bytes} bytes of push constants to spare 8")
    added = _add_words(editor, variable, block, own_uses, beyond) if beyond else []
    return variable, borrowed + added


def _add_words(
    editor: Editor,
    variable: int,
    old_block: int | None,
    uses: dict[int, Instruction],
    offsets: list[int],
) -> list[PushWord]:
    """The old block may be the type of other things too, so it is copied and left as it is."""
    module, u32 = editor.module, editor.unsigned(32)
    members = module.by_id[old_block].operands[1:] if old_block else ()
    block, pointer = editor.new_id(), editor.new_id()
    words = [PushWord(at, (len(members) + i,), u32) for i, at in enumerate(offsets)]
    editor.declare(Op.Decorate, block, Decoration.Block)
    for word in words:
        editor.declare(Op.MemberDecorate, block, *word.path, Decoration.Offset, word.offset)
    declarations = [
        Instruction(Op.TypeStruct, (block, *members, *(word.type for word in words))),
        Instruction(Op.TypePointer, (pointer, Storage.PushConstant, block)),
        Instruction(Op.Variable, (pointer, variable, Storage.PushConstant)),
    ]
    if not old_block:
        editor.declarations += declarations
        return words
    for member in range(len(members)):
        for kind, values in module.member_decorations[old_block, member].items():
            editor.declare(Op.MemberDecorate, block, member, kind, *values)
    for at, use in uses.items():
        _adapt_use(editor, at, use, block, members)
    editor.replace(module.by_id[variable], declarations)
    return words


def _unread_words(
    module: Module, block: int, uses: dict[int, Instruction], room: Room
) -> list[PushWord]:
    read = {_fixed_path(module, use) for use in uses.values() if use.op != Op.ExtInst}
    return sorted(
        word
        for word in _words_of(module, PushWord(0, (), block), room.end)
        if word.offset >= room.offset
        and not any(word.path[:depth] in read for depth in range(len(word.path) + 1))
    )


def _fixed_path(module: Module, use: Instruction) -> Words:
    """The path to the smallest part of the block that holds all that a use may read."""
    path = []
    for index in use.operands[3:] if use.op in _CHAINS else ():
        if index not in module.by_id or module.by_id[index].op != Op.Constant:
            break
        path.append(module.by_id[index].operands[2])
    return tuple(path)


def _words_of(module: Module, part: PushWord, end: int) -> Iterator[PushWord]:
    """The 32-bit scalars before `end` in a part of a block. Those of matrices are left out."""
    op, (_, *operands) = module.by_id[part.type]
    children: list[tuple[int, int]] = []  # each one's offset in the part, and its type
    if op in (Op.TypeInt, Op.TypeFloat) and operands[0] == 32 and part.offset < end:
        yield part
    elif op == Op.TypeStruct:
        for index, member in enumerate(operands):
            decorations = module.member_decorations[part.type, index]
            children.append((decorations[Decoration.Offset][0], member))
    elif op == Op.TypeVector:
        children = [(index * _WORD_BYTES, operands[0]) for index in range(min(operands[1], 4))]
    elif op == Op.TypeArray:
        (stride,) = module.decorations[part.type][Decoration.ArrayStride]
        count = min(Sizes(module, {}).scalar(operands[1]), end // stride)
        children = [(index * stride, operands[0]) for index in range(count)]
    for index, (offset, child) in enumerate(children):
        yield from _words_of(
            module, PushWord(part.offset + offset, (*part.path, index), child), end
        )


def _find_uses(module: Module, root: int) -> tuple[dict[int, dict[int, Instruction]], set[int]]:
    """Each block's uses by word offset, and the blocks that `root` or its callees use."""
    variables = push_variables(module)
    uses: dict[int, dict[int, Instruction]] = defaultdict(dict)
    refers_to: dict[int, set[int]] = defaultdict(set)
    function, notable = 0, {*_POINTER_OPERANDS, Op.Function}
    for op, at, end in module.walk(module.functions_at) if variables else ():
        if op in notable:
            operands = module.words[at + 1 : end]
            if op == Op.Function:
                function = operands[1]
            else:
                if op == Op.FunctionCall:
                    refers_to[function].add(operands[2])
                for variable in variables.intersection(operands[_POINTER_OPERANDS[op]]):
                    uses[variable][at] = Instruction(op, tuple(operands))
                    refers_to[function].add(variable)
    reached, pending = {root}, [root]
    while pending:
        found = refers_to[pending.pop()] - reached
        reached |= found
        pending += found
    return uses, reached & variables


def _adapt_use(
    editor: Editor, at: int, use: Instruction, block: int, members: tuple[int, ...]
) -> None:
    op, operands = use
    if op == Op.Load:
        old_block, result, *source = operands
        whole, parts = editor.new_id(), [editor.new_id() for _ in members]
        extracts = [
            Instruction(Op.CompositeExtract, (member, part, whole, index))
            for index, (member, part) in enumerate(zip(members, parts, strict=True))
        ]
        load = Instruction(Op.Load, (block, whole, *source))
        rebuild = Instruction(Op.CompositeConstruct, (old_block, result, *parts))
        editor.patch(at, [load, *extracts, rebuild])
    elif op != Op.ExtInst:  # which can only be debug information
        picks_member = op in _CHAINS and len(operands) > 3
        if not picks_member:
            raise Declined("it passes on a pointer to its whole push-constant block")


def _measure_block(module: Module, block: int, room: Room) -> int:
    """An array that is specialised counts at its default length. The program's range bounds any
    other, which is enough only if the room lies beyond that range."""
    layout = _Layout(module)
    with suppress(*DAMAGE):
        used_bytes = layout.members(block)[0]
        if room.added or not layout.specialised:
            return used_bytes
    raise Declined("the size of its push-constant block is not known")


class _Layout:
    """Sizes and alignments in bytes, with the padding that no other member may lie in."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._sizes = Sizes(module, {})
        self.specialised = False  # the length of some array may be
        self._structs: dict[int, tuple[int, int]] = {}

    def members(self, struct: int) -> tuple[int, int]:
        if struct not in self._structs:
            op, (_, *members) = self._module.by_id[struct]
            if op != Op.TypeStruct:
                raise ValueError("not a block")
            end, alignment = 0, 1
            for index, member in enumerate(members):
                decorations = self._module.member_decorations[struct, index]
                size, member_alignment = self._measure(member, decorations)
                end = max(end, decorations[Decoration.Offset][0] + size)
                alignment = max(alignment, member_alignment)
            self._structs[struct] = end, alignment
        return self._structs[struct]

    def _measure(self, type_id: int, decorations: dict[int, tuple[int, ...]]) -> tuple[int, int]:
        op, (_, *operands) = self._module.by_id[type_id]
        if op in (Op.TypeInt, Op.TypeFloat):
            return operands[0] // 8, operands[0] // 8
        if op == Op.TypePointer:
            return _ADDRESS_BYTES, _ADDRESS_BYTES
        if op == Op.TypeStruct:
            end, alignment = self.members(type_id)
            return end + -end % alignment, alignment
        element, count = operands
        size, alignment = self._measure(element, decorations)
        if op == Op.TypeVector:
            return size * count, size * (count + count % 2)
        if op == Op.TypeMatrix:
            (stride,) = decorations[Decoration.MatrixStride]
            rows = self._module.by_id[element].operands[2]
            return stride * (rows if Decoration.RowMajor in decorations else count), stride
        if op == Op.TypeArray:
            (stride,) = self._module.decorations[type_id][Decoration.ArrayStride]
            self.specialised |= self._module.by_id[count].op != Op.Constant
            return stride * self._sizes.scalar(count), alignment
        raise ValueError("a type with no size")
