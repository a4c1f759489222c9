"""Gives an entry point one more push constant. It may use only one block of them."""

from collections import defaultdict

from vktrace.spirv.constants import Sizes
from vktrace.spirv.editor import Editor
from vktrace.spirv.grammar import Decoration, Op, Storage
from vktrace.spirv.module import DAMAGE, Declined, Instruction, Module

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


def push_variables(module: Module) -> set[int]:
    return {v[1] for v in module.by_op[Op.Variable] if v[2] == Storage.PushConstant}


def add_push_constant(editor: Editor, function: int, offset: int) -> tuple[int, int]:
    """Add a 64-bit integer for `function` to read. Returns its variable and member index."""
    module = editor.module
    uses, reached = _find_uses(module, function)
    if len(reached) > 1:
        raise Declined("it uses more than one push-constant block")
    variable = reached.pop() if reached else editor.new_id()
    members: tuple[int, ...] = ()
    # The old block may be the type of other things too, so it is copied and left as it is.
    block, pointer = editor.new_id(), editor.new_id()
    if variable in uses:
        old_block = module.pointee(variable)
        _check_room(module, old_block, offset)
        members = module.by_id[old_block].operands[1:]
        for member in range(len(members)):
            for kind, values in module.member_decorations[old_block, member].items():
                editor.declare(Op.MemberDecorate, block, member, kind, *values)
        for at, use in uses[variable].items():
            _adapt_use(editor, at, use, block, members)
    editor.declare(Op.Decorate, block, Decoration.Block)
    editor.declare(Op.MemberDecorate, block, len(members), Decoration.Offset, offset)
    declarations = [
        Instruction(Op.TypeStruct, (block, *members, editor.unsigned(64))),
        Instruction(Op.TypePointer, (pointer, Storage.PushConstant, block)),
        Instruction(Op.Variable, (pointer, variable, Storage.PushConstant)),
    ]
    if variable in uses:
        editor.replace(module.by_id[variable], declarations)
    else:
        editor.declarations += declarations
    return variable, len(members)


def _find_uses(module: Module, root: int) -> tuple[dict[int, dict[int, Instruction]], set[int]]:
    """Each block's uses by word offset, and the blocks that `root` or its callees use."""
    variables = push_variables(module)
    uses: dict[int, dict[int, Instruction]] = defaultdict(dict)
    refers_to: dict[int, set[int]] = defaultdict(set)
    words, at, function = module.words, module.functions_at, 0
    end = len(words) if variables else 0
    notable = {*_POINTER_OPERANDS, Op.Function}
    while at < end:
        op, length = words[at] & 0xFFFF, words[at] >> 16
        if not length:
            raise ValueError("an instruction has no length")
        if op in notable:
            operands = words[at + 1 : at + length]
            if op == Op.Function:
                function = operands[1]
            else:
                if op == Op.FunctionCall:
                    refers_to[function].add(operands[2])
                for variable in variables.intersection(operands[_POINTER_OPERANDS[op]]):
                    uses[variable][at] = Instruction(op, tuple(operands))
                    refers_to[function].add(variable)
        at += length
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
        picks_member = op in (Op.AccessChain, Op.InBoundsAccessChain) and len(operands) > 3
        if not picks_member:
            raise Declined("it passes on a pointer to its whole push-constant block")


def _check_room(module: Module, block: int, offset: int) -> None:
    """An array that is specialised counts at its default length; the layout bounds any other."""
    layout = _Layout(module)
    try:
        used_bytes = layout.members(block)[0]
    except DAMAGE:
        raise Declined("the size of its push-constant block is not known") from None
    if used_bytes > offset:
        raise Declined(f"its push constants take {used_bytes} bytes, and only {offset} are free")


class _Layout:
    """Sizes and alignments in bytes, with the padding that no other member may lie in."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._sizes = Sizes(module, {})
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
            return stride * self._sizes.scalar(count), alignment
        raise ValueError("a type with no size")
