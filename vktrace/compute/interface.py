"""What a SPIR-V kernel expects of its caller: buffers, constants and their types."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from vktrace.errors import VktraceError
from vktrace.spirv.describe import describe
from vktrace.spirv.grammar import GL_COMPUTE, MAGIC, Decoration, Op, Storage
from vktrace.spirv.module import DAMAGE, Module
from vktrace.spirv.push_fields import ADDRESS, Field, fields_of, push_blocks, scalar_code

_FIRST_WORD = struct.pack("<I", MAGIC)
_LAST_WORD = struct.pack("<HH", Op.FunctionEnd, 1)
_REBUILD = "Compile the shader with `glslc -fshader-stage=compute`, and check it with spirv-val."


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
        fields = _push_fields(module, entry, packed)
        return Interface(
            entry=entry,
            minor_version=module.version >> 8 & 0xFF,
            local_size=describe(code, entry, packed).local_size,
            constants=packed,
            writes=_bindings(module),
            push_fields=fields,
            push_bytes=max(
                (each.offset + struct.calcsize(each.code) for each in fields), default=0
            ),
            has_64_bit_types=any(
                bits == 64 for op in (Op.TypeInt, Op.TypeFloat) for _, bits, *_ in module.by_op[op]
            ),
        )
    except DAMAGE:
        raise VktraceError(f"This SPIR-V is cut short or damaged. {_REBUILD}") from None


def pack(code: str, value: float, what: str) -> bytes:
    """`code` is that of `struct`."""
    try:
        return struct.pack(f"<{code}", value)
    except (struct.error, OverflowError, TypeError):
        kind = "float" if code in "efd" else "int" if code.islower() else "uint"
        bits = 8 * struct.calcsize(code)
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
        number: pack(scalar_code(module, types[number]), value, f"Constant {number}")
        for number, value in given.items()
    }


def _push_fields(module: Module, entry: str, constants: Mapping[int, bytes]) -> list[Field]:
    blocks = push_blocks(module, entry)
    if len(blocks) > 1:
        raise VktraceError(
            "This SPIR-V has several push constant blocks. Compile one kernel alone."
        )
    fields = [field for block in blocks for field in fields_of(module, block, constants)]
    if any(field.code == ADDRESS for field in fields):
        raise VktraceError("Only numbers can be pushed. Pass buffers through bindings.")
    return fields


def _bindings(module: Module) -> dict[int, bool]:
    writes: dict[int, bool] = {}
    for _, variable, storage, *_ in module.by_op[Op.Variable]:
        notes = module.decorations[variable]
        if Decoration.Binding not in notes:
            continue
        (binding,), block = notes[Decoration.Binding], module.pointee(variable)
        op, (_, *members) = module.by_id[block]
        is_buffer_block = Decoration.BufferBlock in module.decorations[block]
        is_storage = storage == Storage.StorageBuffer or is_buffer_block
        if op != Op.TypeStruct or not is_storage or any(notes.get(Decoration.DescriptorSet, ())):
            raise VktraceError(
                f"Binding {binding} is not a single storage buffer in set 0. "
                f"Declare it as `layout(binding = {binding}) buffer`."
            )
        read_only = Decoration.NonWritable in notes or all(
            Decoration.NonWritable in module.member_decorations[block, at]
            for at in range(len(members))
        )
        writes[binding] = writes.get(binding, False) or not read_only
    return writes
