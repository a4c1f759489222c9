"""The numbers in a kernel's block of push constants: their names, places and types."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vktrace.spirv.constants import Sizes
from vktrace.spirv.grammar import Decoration, Op
from vktrace.spirv.module import Module, Words, text_of
from vktrace.spirv.push import push_variables

ADDRESS = "address"
_MOST_PARTS = 1 << 13  # of an array, which is more than any device has bytes of push constants


class Field(NamedTuple):
    """One number of the block."""

    name: str  # such as `size[1]`; `byte_8` where the module has no names
    offset: int
    code: str  # as in `struct`, or ADDRESS


def push_blocks(module: Module, entry: str) -> set[int]:
    """The variables that may be an entry point's block. It lists its own from SPIR-V 1.4 on."""
    variables, point = push_variables(module), module.entry_point(entry)
    return variables.intersection(point.interface if point else ()) or variables


def fields_of(module: Module, variable: int, constants: Mapping[int, bytes]) -> Iterator[Field]:
    """`constants` may give the lengths of arrays. Damaged code raises one of DAMAGE."""
    return _Block(module, constants).fields(module.pointee(variable), "", 0, {})


def scalar_code(module: Module, type_id: int) -> str:
    """A Field's `code`. A truth value is specialised as a word."""
    op, (_, *operands) = module.by_id.get(type_id, (Op.TypePointer, (0,)))
    if op == Op.TypePointer:
        return ADDRESS
    if op == Op.TypeBool:
        return "I"
    unsigned = {8: "B", 16: "H", 32: "I", 64: "Q"}[operands[0]]
    if op == Op.TypeInt:
        return unsigned.lower() if operands[1] else unsigned
    # A second operand names an encoding other than IEEE's, whose bits are shown as they are.
    return {16: "e", 32: "f", 64: "d"}[operands[0]] if len(operands) == 1 else unsigned


class _Block:
    def __init__(self, module: Module, constants: Mapping[int, bytes]) -> None:
        self._module, self._sizes = module, Sizes(module, constants)
        self._names = {(m[0], m[1]): text_of(m[2:]) for m in module.by_op[Op.MemberName]}

    def fields(
        self, type_id: int, name: str | None, offset: int, member: dict[int, Words]
    ) -> Iterator[Field]:
        """`name` is None below a member that has none. `member` holds that one's decorations."""
        op, (_, *operands) = self._module.by_id.get(type_id, (Op.TypePointer, (0,)))
        if op == Op.TypeStruct:
            for index, inner in enumerate(operands):
                own = self._names.get((type_id, index))
                path = f"{name}.{own}".lstrip(".") if own and name is not None else None
                decorations = self._module.member_decorations[type_id, index]
                start = offset + decorations[Decoration.Offset][0]
                yield from self.fields(inner, path, start, decorations)
        elif op in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
            count, stride = self._spacing(type_id, member)
            for index in range(min(count, _MOST_PARTS)):
                path = name and f"{name}[{index}]"
                yield from self.fields(operands[0], path, offset + index * stride, member)
        else:
            yield Field(name or f"byte_{offset}", offset, scalar_code(self._module, type_id))

    def _spacing(self, type_id: int, member: dict[int, Words]) -> tuple[int, int]:
        """The number of a composite's parts, and the bytes from each to the next."""
        module = self._module
        op, (_, part, count) = module.by_id[type_id]
        if op == Op.TypeArray:
            stride = module.decorations[type_id][Decoration.ArrayStride][0]
            return self._sizes.scalar(count), stride
        # A matrix's columns lie a stride apart. If it is row-major, the parts of each column do.
        strided = Op.TypeVector if Decoration.RowMajor in member else Op.TypeMatrix
        if op == strided and Decoration.MatrixStride in member:
            return count, member[Decoration.MatrixStride][0]
        scalar = part if op == Op.TypeVector else module.by_id[part].operands[1]
        return count, module.by_id[scalar].operands[1] // 8
