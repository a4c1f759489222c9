"""What a SPIR-V kernel expects of its caller: buffers, constants and their types."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from vktrace.errors import VktraceError
from vktrace.text import decode

# Numbers from the SPIR-V specification, section 3.
_MAGIC, _HEADER_WORDS = 0x07230203, 5
_ENTRY_POINT, _EXECUTION_MODE, _EXECUTION_MODE_ID = 15, 16, 331
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX, _ARRAY, _STRUCT, _POINTER = 20, 21, 22, 23, 24, 28, 30, 32
_CONSTANT, _SPEC_TRUE, _SPEC_CONSTANT, _SPEC_COMPOSITE = 43, 48, 50, 51
_FUNCTION_END, _VARIABLE, _DECORATE, _MEMBER_DECORATE = 56, 59, 71, 72
_SPEC_ID, _BUFFER_BLOCK, _ROW_MAJOR, _ARRAY_STRIDE, _MATRIX_STRIDE = 1, 3, 4, 6, 7
_BUILT_IN, _NON_WRITABLE, _BINDING, _DESCRIPTOR_SET, _OFFSET = 11, 24, 33, 34, 35
_PUSH_CONSTANT, _STORAGE_BUFFER = 9, 12
_GL_COMPUTE, _LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 5, 17, 38, 25

_REBUILD = "Compile the shader with `glslc -fshader-stage=compute`, and check it with spirv-val."

Field = tuple[int, str]  # a scalar's offset in bytes and its `struct` format


class Interface:
    def __init__(self, code: bytes, entry: str | None, constants: Mapping[int, float]) -> None:
        self._operands: defaultdict[int, list[Sequence[int]]] = defaultdict(list)
        for opcode, operands in _instructions(code):
            self._operands[opcode].append(operands)
        self._types = {
            result: (opcode, rest)
            for opcode in range(_BOOL, _POINTER + 1)
            for result, *rest in self._operands[opcode]
        }
        self._notes: defaultdict[object, dict[int, int]] = defaultdict(dict)
        for target, decoration, *values in self._operands[_DECORATE]:
            self._notes[target][decoration] = values[0] if values else 0
        for target, member, decoration, *values in self._operands[_MEMBER_DECORATE]:
            self._notes[target, member][decoration] = values[0] if values else 0

        self.version = struct.unpack_from("<I", code, 4)[0] >> 8 & 0xFF
        self.entry, function = self._choose_entry(entry)
        self._values = {result: words[0] for _, result, *words in self._operands[_CONSTANT]}
        self.constants = self._specialise(constants)
        self.local_size = self._local_size(function)
        self.writes: dict[int, bool] = {}  # by binding
        self.push_fields: list[Field] = []
        for pointer, variable, storage, *_ in self._operands[_VARIABLE]:
            block = self._types[pointer][1][1]
            if storage == _PUSH_CONSTANT:
                self.push_fields = list(self._fields(block, 0, {}))
            elif _BINDING in self._notes[variable]:
                self._add_binding(self._notes[variable], block, storage)
        self.push_bytes = max((at + struct.calcsize(to) for at, to in self.push_fields), default=0)

    def _choose_entry(self, wanted: str | None) -> tuple[str, int]:
        entries = {
            decode(struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]): function
            for model, function, *words in self._operands[_ENTRY_POINT]
            if model == _GL_COMPUTE
        }
        if not entries:
            raise VktraceError(f"This SPIR-V has no compute entry point. {_REBUILD}")
        name = wanted or (next(iter(entries)) if len(entries) == 1 else "main")
        if name not in entries:
            raise VktraceError(
                f"There is no entry point {name!r}. Set entry to one of {[*entries]}."
            )
        return name, entries[name]

    def _specialise(self, given: Mapping[int, float]) -> dict[int, bytes]:
        packed = {}
        for opcode in range(_SPEC_TRUE, _SPEC_CONSTANT + 1):
            for kind, result, *default in self._operands[opcode]:
                self._values[result] = default[0] if default else 0
                number = self._notes[result].get(_SPEC_ID)
                if number is not None and number in given:
                    packed[number] = pack(self._format(kind), given[number], f"Constant {number}")
                    self._values[result] = int.from_bytes(packed[number], "little")
        if unknown := [number for number in given if number not in packed]:
            known = sorted(notes[_SPEC_ID] for notes in self._notes.values() if _SPEC_ID in notes)
            raise VktraceError(f"There is no constant_id {unknown[0]!r}. The kernel has {known}.")
        return packed

    def _local_size(self, function: int) -> tuple[int, ...]:
        """Its sizes, with 1 for any that is an expression, which only the driver works out."""
        for _, result, *parts in self._operands[_SPEC_COMPOSITE]:
            if self._notes[result].get(_BUILT_IN) == _WORKGROUP_SIZE:
                return tuple(self._values.get(part, 1) for part in parts)
        for target, mode, *sizes in self._operands[_EXECUTION_MODE_ID]:
            if (target, mode) == (function, _LOCAL_SIZE_ID):
                return tuple(self._values.get(part, 1) for part in sizes)
        for target, mode, *sizes in self._operands[_EXECUTION_MODE]:
            if (target, mode) == (function, _LOCAL_SIZE):
                return tuple(sizes)
        return (1, 1, 1)

    def _add_binding(self, notes: Mapping[int, int], block: int, storage: int) -> None:
        binding, (opcode, members) = notes[_BINDING], self._types[block]
        is_storage = storage == _STORAGE_BUFFER or _BUFFER_BLOCK in self._notes[block]
        if opcode != _STRUCT or not is_storage or notes.get(_DESCRIPTOR_SET):
            raise VktraceError(
                f"Binding {binding} is not a single storage buffer in set 0. "
                f"Declare it as `layout(binding = {binding}) buffer`."
            )
        read_only = _NON_WRITABLE in notes or all(
            _NON_WRITABLE in self._notes[block, member] for member in range(len(members))
        )
        self.writes[binding] = self.writes.get(binding, False) or not read_only

    def _fields(self, kind: int, start: int, notes: Mapping[int, int]) -> Iterator[Field]:
        opcode, parts = self._types[kind]
        if opcode == _STRUCT:
            for member, part in enumerate(parts):
                inner = self._notes[kind, member]
                yield from self._fields(part, start + inner[_OFFSET], inner)
        elif opcode == _ARRAY:
            for at in range(self._values[parts[1]]):
                offset = start + at * self._notes[kind][_ARRAY_STRIDE]
                yield from self._fields(parts[0], offset, notes)
        elif opcode in (_VECTOR, _MATRIX):
            columns, vector = (parts[1], parts[0]) if opcode == _MATRIX else (1, kind)
            scalar, rows = self._types[vector][1]
            form = self._format(scalar)
            across, down = notes.get(_MATRIX_STRIDE, 0), struct.calcsize(form)
            if opcode == _MATRIX and _ROW_MAJOR in notes:
                across, down = down, across
            for column in range(columns):
                yield from ((start + column * across + row * down, form) for row in range(rows))
        else:
            yield start, self._format(kind)

    def _format(self, kind: int) -> str:
        opcode, parts = self._types[kind]
        if opcode == _FLOAT:
            return {16: "<e", 32: "<f", 64: "<d"}[parts[0]]
        bits, signed = parts if opcode == _INT else (32, False)
        letter = {8: "<B", 16: "<H", 32: "<I", 64: "<Q"}[bits]
        return letter.lower() if signed else letter


def read_interface(code: bytes, entry: str | None, constants: Mapping[int, float]) -> Interface:
    try:
        return Interface(code, entry, constants)
    except (LookupError, ValueError, RecursionError):
        raise VktraceError(f"This SPIR-V is damaged or of a kind unknown. {_REBUILD}") from None


def pack(form: str, value: float, what: str) -> bytes:
    try:
        return struct.pack(form, value)
    except (struct.error, OverflowError, TypeError):
        kind = "float" if form[1] in "efd" else "int" if form.islower() else "uint"
        bits = 8 * struct.calcsize(form)
        raise VktraceError(f"{what} has type {kind}{bits}, which cannot hold {value!r}.") from None


def _instructions(code: bytes) -> Iterator[tuple[int, Sequence[int]]]:
    if len(code) % 4 or code[:4] != _MAGIC.to_bytes(4, "little"):
        raise VktraceError(f"This is not SPIR-V. {_REBUILD}")
    words = struct.unpack(f"<{len(code) // 4}I", code)
    at, opcode = _HEADER_WORDS, 0
    while at < len(words) and (count := words[at] >> 16) and at + count <= len(words):
        opcode = words[at] & 0xFFFF
        yield opcode, words[at + 1 : at + count]
        at += count
    if at != len(words) or opcode != _FUNCTION_END:
        raise VktraceError(f"This SPIR-V is cut short or damaged. {_REBUILD}")
