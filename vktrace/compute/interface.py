"""What a SPIR-V kernel expects of its caller: buffers, constants and their types."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vktrace.errors import VktraceError
from vktrace.spirv.constants import Sizes
from vktrace.spirv.describe import describe
from vktrace.spirv.grammar import GL_COMPUTE, MAGIC, Decoration, Op, Storage
from vktrace.spirv.module import DAMAGE, Module, Words

_BUFFER_BLOCK, _NON_WRITABLE, _BINDING, _DESCRIPTOR_SET = 3, 24, 33, 34  # decorations
_FIRST_WORD = struct.pack("<I", MAGIC)
_LAST_WORD = struct.pack("<HH", Op.FunctionEnd, 1)
_REBUILD = "Compile the shader with `glslc -fshader-stage=compute`, and check it with spirv-val."

Field = tuple[int, str]  # a scalar's offset in bytes and its `struct` format


@dataclass(frozen=True)
class Interface:
    entry: str
    minor_version: int
    local_size: tuple[int, ...]  # empty if only the driver can work it out
    constants: dict[int, bytes]
    writes: dict[int, bool]  # for each binding, whether the kernel may write to it
    push_fields: list[Field]
    push_bytes: int
    has_64_bit_types: bool


def read_interface(code: bytes, entry: str | None, constants: Mapping[int, float]) -> Interface:
    if not code.startswith(_FIRST_WORD):
        raise VktraceError(f"This is not SPIR-V. {_REBUILD}")
    try:
        if not code.endswith(_LAST_WORD):
            raise ValueError("cut short")
        module = Module(code)
        entry = _choose_entry(module, entry)
        packed = _specialise(module, constants)
        fields = [
            field
            for variable in _push_variables(module, entry)
            for field in _fields(module, Sizes(module, packed), module.pointee(variable), 0, {})
        ]
        return Interface(
            entry=entry,
            minor_version=module.version >> 8 & 0xFF,
            local_size=describe(code, entry, packed).local_size,
            constants=packed,
            writes=_bindings(module),
            push_fields=fields,
            push_bytes=max((at + struct.calcsize(form) for at, form in fields), default=0),
            has_64_bit_types=any(
                bits == 64 for op in (Op.TypeInt, Op.TypeFloat) for _, bits, *_ in module.by_op[op]
            ),
        )
    except DAMAGE:
        raise VktraceError(f"This SPIR-V is cut short or damaged. {_REBUILD}") from None


def pack(form: str, value: float, what: str) -> bytes:
    try:
        return struct.pack(form, value)
    except (struct.error, OverflowError, TypeError):
        kind = "float" if form[1] in "efd" else "int" if form.islower() else "uint"
        bits = 8 * struct.calcsize(form)
        raise VktraceError(f"{what} has type {kind}{bits}, which cannot hold {value!r}.") from None


def _choose_entry(module: Module, wanted: str | None) -> str:
    names = [point.name for point in module.entry_points if point.model == GL_COMPUTE]
    if not names:
        raise VktraceError(f"This SPIR-V has no compute entry point. {_REBUILD}")
    name = wanted or (names[0] if len(names) == 1 else "main")
    if name not in names:
        raise VktraceError(f"There is no entry point {name!r}. Set entry to one of {names}.")
    return name


def _specialise(module: Module, given: Mapping[int, float]) -> dict[int, bytes]:
    types = {
        notes[Decoration.SpecId][0]: module.by_id[constant].operands[0]
        for constant, notes in module.decorations.items()
        if Decoration.SpecId in notes
    }
    if unknown := [number for number in given if number not in types]:
        raise VktraceError(
            f"There is no constant_id {unknown[0]!r}. The kernel has {sorted(types)}."
        )
    return {
        number: pack(_format(module, types[number]), value, f"Constant {number}")
        for number, value in given.items()
    }


def _push_variables(module: Module, entry: str) -> list[int]:
    variables = [each[1] for each in module.by_op[Op.Variable] if each[2] == Storage.PushConstant]
    point = module.entry_point(entry)
    # An entry point lists the block that it uses only from SPIR-V 1.4 on.
    listed = [variable for variable in variables if point and variable in point.interface]
    if len(listed or variables) > 1:
        raise VktraceError(
            "This SPIR-V has several push constant blocks. Compile one kernel alone."
        )
    return listed or variables


def _bindings(module: Module) -> dict[int, bool]:
    writes: dict[int, bool] = {}
    for _, variable, storage, *_ in module.by_op[Op.Variable]:
        notes = module.decorations[variable]
        if _BINDING not in notes:
            continue
        (binding,), block = notes[_BINDING], module.pointee(variable)
        op, (_, *members) = module.by_id[block]
        is_storage = storage == Storage.StorageBuffer or _BUFFER_BLOCK in module.decorations[block]
        if op != Op.TypeStruct or not is_storage or any(notes.get(_DESCRIPTOR_SET, ())):
            raise VktraceError(
                f"Binding {binding} is not a single storage buffer in set 0. "
                f"Declare it as `layout(binding = {binding}) buffer`."
            )
        read_only = _NON_WRITABLE in notes or all(
            _NON_WRITABLE in module.member_decorations[block, at] for at in range(len(members))
        )
        writes[binding] = writes.get(binding, False) or not read_only
    return writes


def _fields(
    module: Module, sizes: Sizes, kind: int, start: int, notes: Mapping[int, Words]
) -> Iterator[Field]:
    op, (_, *parts) = module.by_id[kind]
    if op == Op.TypeStruct:
        for member, part in enumerate(parts):
            inner = module.member_decorations[kind, member]
            yield from _fields(module, sizes, part, start + inner[Decoration.Offset][0], inner)
    elif op == Op.TypeArray:
        (stride,) = module.decorations[kind][Decoration.ArrayStride]
        for at in range(sizes.scalar(parts[1])):
            yield from _fields(module, sizes, parts[0], start + at * stride, notes)
    elif op in (Op.TypeVector, Op.TypeMatrix):
        vector, columns = parts if op == Op.TypeMatrix else (kind, 1)
        _, scalar, rows = module.by_id[vector].operands
        form = _format(module, scalar)
        across, down = notes.get(Decoration.MatrixStride, (0,))[0], struct.calcsize(form)
        if op == Op.TypeMatrix and Decoration.RowMajor in notes:
            across, down = down, across
        for column in range(columns):
            yield from ((start + column * across + row * down, form) for row in range(rows))
    else:
        yield start, _format(module, kind)


def _format(module: Module, kind: int) -> str:
    op, (_, *parts) = module.by_id[kind]
    if op == Op.TypeFloat:
        return {16: "<e", 32: "<f", 64: "<d"}[parts[0]]
    if op not in (Op.TypeInt, Op.TypeBool):
        raise VktraceError("Only numbers can be pushed. Pass buffers through bindings.")
    bits, signed = parts or (32, False)
    letter = {8: "<B", 16: "<H", 32: "<I", 64: "<Q"}[bits]
    return letter.lower() if signed else letter
