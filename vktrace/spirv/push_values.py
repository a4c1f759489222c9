"""Reads push constants by the names and types that a kernel's SPIR-V gives them."""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from vktrace.spirv.constants import Sizes
from vktrace.spirv.grammar import Decoration, Op
from vktrace.spirv.module import DAMAGE, Module, Words, text_of
from vktrace.spirv.push import push_variables

_MOST_FIELDS = 256
_FLOATS = {"e": np.float16, "f": np.float32, "d": np.float64}
_ADDRESS = "address"
# llama.cpp's shaders are built without names. The first pattern that fits a kernel's name counts.
_KNOWN_NAMES = {
    r"mul_mat_vec_(p021|nc)_f16_f32\w*": {"byte_0": "columns", "byte_4": "rows"},
    r"mul_mat_vec_\w+_(f16|f32)": {"byte_0": "columns", "byte_12": "rows"},
}


class Field(NamedTuple):
    """One number of the block."""

    name: str  # such as `size[1]`; `byte_8` where the module has no names
    offset: int
    code: str  # as in `struct`, or _ADDRESS


def push_fields(code: bytes, entry: str) -> list[Field]:
    """Empty if the code is damaged, or does not say which block its entry point uses."""
    try:
        module = Module(code)
        variables, point = push_variables(module), module.entry_point(entry)
        if len(variables) > 1 and point:
            variables &= set(point.interface)
        (variable,) = variables
        fields = _Block(module).fields(module.pointee(variable), "", 0, {})
        return list(islice(fields, _MOST_FIELDS))
    except DAMAGE:
        return []


def with_known_names(fields: list[Field], kernel_name: str) -> list[Field]:
    fitting = (n for pattern, n in _KNOWN_NAMES.items() if re.fullmatch(pattern, kernel_name))
    names = next(fitting, {})
    return [field._replace(name=names.get(field.name, field.name)) for field in fields]


def push_values(fields: list[Field], values: bytes, pushed: int) -> dict[str, int | float | str]:
    """`pushed` has a bit for each byte that the program set. Fields with others are left out."""
    found: dict[str, int | float | str] = {}
    for name, offset, code in fields:
        layout = "<Q" if code == _ADDRESS else f"<{code}"
        all_bytes = (1 << struct.calcsize(layout)) - 1
        if pushed >> offset & all_bytes != all_bytes:
            continue
        (value,) = struct.unpack_from(layout, values, offset)
        if code in _FLOATS:  # with the fewest digits that give the same bits
            text = str(_FLOATS[code](value))
            value = float(text) if np.isfinite(value) else text
        found[name] = hex(value) if code == _ADDRESS else value
    return found


class _Block:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._names = {(m[0], m[1]): text_of(m[2:]) for m in module.by_op[Op.MemberName]}

    def fields(
        self, type_id: int, name: str | None, offset: int, member: dict[int, Words]
    ) -> Iterator[Field]:
        """`name` is None below a member that has none. `member` holds that one's decorations."""
        op, (_, *operands) = self._module.by_id.get(type_id, (Op.TypePointer, (0,)))
        if op == Op.TypeStruct:
            for index, inner in enumerate(operands):
                own, decorations = (
                    self._names.get((type_id, index)),
                    self._decorations(type_id, index),
                )
                path = f"{name}.{own}".lstrip(".") if own and name is not None else None
                yield from self.fields(
                    inner, path, offset + decorations[Decoration.Offset][0], decorations
                )
        elif op in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
            count, stride = self._spacing(type_id, member)
            for index in range(min(count, _MOST_FIELDS)):
                path = name and f"{name}[{index}]"
                yield from self.fields(operands[0], path, offset + index * stride, member)
        else:
            yield Field(name or f"byte_{offset}", offset, _code(op, operands))

    def _decorations(self, type_id: int, index: int) -> dict[int, Words]:
        return self._module.member_decorations[type_id, index]

    def _spacing(self, type_id: int, member: dict[int, Words]) -> tuple[int, int]:
        """The number of a composite's parts, and the bytes from each to the next."""
        module = self._module
        op, (_, part, count) = module.by_id[type_id]
        if op == Op.TypeArray:
            stride = module.decorations[type_id][Decoration.ArrayStride][0]
            return Sizes(module, {}).scalar(count), stride
        scalar = part if op == Op.TypeVector else module.by_id[part].operands[1]
        # In a row-major matrix it is the parts of a column that lie a stride apart.
        if Decoration.MatrixStride in member and (op == Op.TypeVector) == (
            Decoration.RowMajor in member
        ):
            return count, member[Decoration.MatrixStride][0]
        return count, module.by_id[scalar].operands[1] // 8


def _code(op: int, operands: list[int]) -> str:
    if op == Op.TypePointer:
        return _ADDRESS
    unsigned = {8: "B", 16: "H", 32: "I", 64: "Q"}[operands[0]]
    if op == Op.TypeInt:
        return unsigned.lower() if operands[1] else unsigned
    # A second operand names an encoding other than IEEE's, whose bits are shown as they are.
    return {16: "e", 32: "f", 64: "d"}[operands[0]] if len(operands) == 1 else unsigned
