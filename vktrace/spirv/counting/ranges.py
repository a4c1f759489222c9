"""Works out where in its binding an access falls, as sums that the shader can compute.

A buffer or a pointer has one axis, of bytes. An image has one for each coordinate.
"""

from typing import NamedTuple

from vktrace.spirv.counting.code import Code, Step
from vktrace.spirv.counting.memory import (
    BUFFER,
    MATRIX_LOADS,
    MATRIX_STORES,
    POINTER,
    TENSOR_ACCESSES,
    Access,
    chain_of,
)
from vktrace.spirv.grammar import Decoration, Op
from vktrace.spirv.module import Words

# A number times some of the shader's own integers. Products are given in lists, which add up.
Product = tuple[int, Words]

_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)
_ADDRESS_BYTES = 8
_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
_LOD = 0x2
_MOVING_IMAGE_OPERANDS = 0x8 | 0x10 | 0x40  # offsets, and a sample's number


class Bytes(NamedTuple):
    """A pointer's start is its address plus `start`."""

    start: list[Product]
    length: list[Product]


class WholeArray(NamedTuple):
    """From some element to the end of a block's last member, which has no fixed length."""

    start: list[Product]
    variable: int
    member: int
    offset: int
    stride: int


class Texel(NamedTuple):
    coordinate: int
    axes: int


Extent = Bytes | WholeArray | Texel


class _Place(NamedTuple):
    """A type inside a block, with the decorations of the member that holds it."""

    type: int
    decorations: dict[int, Words]
    component_stride: int = 0  # of a column of a row-major matrix


def extent_of(code: Code, step: Step, access: Access) -> Extent | None:
    """None where the shader cannot tell."""
    kind = access.binding.kind
    if kind != POINTER and access.binding.set is None:
        return None
    if kind not in (BUFFER, POINTER):
        return _texel(code, step, access)
    root, indexes = chain_of(code, access.target)
    if kind == BUFFER and code.values[root].op != Op.Variable:
        return None
    place = _Place(code.type_of(root).operands[1], {})
    in_array = kind == BUFFER and code.types[place.type].op in _ARRAYS
    if in_array:  # of descriptors
        place, indexes = _Place(code.types[place.type].operands[0], {}), indexes[1:]
    block, start = place.type, []
    for index in indexes:
        offset, place = _step_into(code, place, index)
        start.append(offset)
    if step.op in TENSOR_ACCESSES:
        fits = kind == BUFFER and not in_array and indexes
        return _whole_array(code, root, block, indexes[0], start) if fits else None
    if step.op in (*MATRIX_LOADS, *MATRIX_STORES):
        length = _matrix_length(code, step, access, place)
    else:
        length = _length(code, place)
    return Bytes(start if kind == BUFFER else [], length) if length else None


def _step_into(code: Code, place: _Place, index: int) -> tuple[Product, _Place]:
    if code.types[place.type].op == Op.TypeStruct:
        offset, member = _member(code, place.type, code.literal(index) or 0)
        return (offset, ()), member
    stride, element = _element(code, place)
    return (stride, (index,)), element


def _member(code: Code, struct: int, index: int) -> tuple[int, _Place]:
    decorations = code.module.member_decorations[struct, index]
    place = _Place(code.types[struct].operands[index], decorations)
    return decorations[Decoration.Offset][0], place


def _element(code: Code, place: _Place) -> tuple[int, _Place]:
    """The stride of an array's, a matrix's or a vector's elements, and one of them."""
    op, (element, *_) = code.types[place.type]
    inner = _Place(element, place.decorations)
    if op in _ARRAYS:
        return code.module.decorations[place.type][Decoration.ArrayStride][0], inner
    if op == Op.TypeVector:
        return place.component_stride or _scalar_bytes(code, element), inner
    (stride,) = place.decorations[Decoration.MatrixStride]
    if Decoration.RowMajor in place.decorations:
        return _scalar_bytes(code, element), inner._replace(component_stride=stride)
    return stride, inner


def _scalar_bytes(code: Code, type_id: int) -> int:
    while code.types[type_id].op not in (Op.TypeInt, Op.TypeFloat):
        type_id = code.types[type_id].operands[0]
    return code.types[type_id].operands[0] // 8


def _length(code: Code, place: _Place) -> list[Product]:
    """From a value's first byte to the end of its last."""
    op, operands = code.types[place.type]
    if op in (Op.TypeInt, Op.TypeFloat):
        return [(operands[0] // 8, ())]
    if op == Op.TypePointer:
        return [(_ADDRESS_BYTES, ())]
    if op == Op.TypeStruct:
        members = (_member(code, place.type, index) for index in range(len(operands)))
        offset, last = max(members, key=lambda member: member[0])
        return [(offset, ()), *_length(code, last)]
    stride, element = _element(code, place)
    all_elements = (stride, (operands[1],)) if op == Op.TypeArray else (stride * operands[1], ())
    return [all_elements, (-stride, ()), *_length(code, element)]


def _matrix_length(code: Code, step: Step, access: Access, place: _Place) -> list[Product]:
    """Its stride counts in the type that its pointer points at."""
    layout, stride = (step.operands[3:5] if access.reads else step.operands[2:4])[:2]
    if step.op in (Op.CooperativeMatrixLoadNV, Op.CooperativeMatrixStoreNV):
        layout, stride = stride, layout
    if (order := code.literal(layout)) not in (_ROW_MAJOR, _COLUMN_MAJOR):
        return []
    component, _, rows, columns, *_ = code.types[access.type].operands
    strided, packed = (rows, columns) if order == _ROW_MAJOR else (columns, rows)
    unit_bytes = sum(factor for factor, _ in _length(code, place))
    last_line = (_scalar_bytes(code, component), (packed,))
    return [(unit_bytes, (stride, strided)), (-unit_bytes, (stride,)), last_line]


def _whole_array(
    code: Code, variable: int, block: int, index: int, start: list[Product]
) -> WholeArray | None:
    """A tensor's layout is opaque to the shader, so its range is the most that it could be."""
    member = code.literal(index) or 0
    offset, array = _member(code, block, member)
    if code.types[array.type].op != Op.TypeRuntimeArray:
        return None
    return WholeArray(start, variable, member, offset, _element(code, array)[0])


def _texel(code: Code, step: Step, access: Access) -> Texel | None:
    """Only whole coordinates in an image's first level say which texel is meant."""
    op, operands = step.op, step.operands
    if code.values[access.target].op == Op.ImageTexelPointer:
        coordinate, sample = code.values[access.target].operands[3:]
        exact = code.literal(sample) == 0
    elif op in (Op.ImageFetch, Op.ImageRead, Op.ImageWrite):
        coordinate = operands[1 if access.writes else 3]
        mask, *arguments = operands[3 if access.writes else 4 :] or (0,)
        in_first_level = not mask & _LOD or code.literal(arguments[0]) == 0
        exact = in_first_level and not mask & _MOVING_IMAGE_OPERANDS
    else:
        return None
    shape = code.type_of(coordinate)
    axes = shape.operands[1] if shape.op == Op.TypeVector else 1
    return Texel(coordinate, axes) if exact else None
