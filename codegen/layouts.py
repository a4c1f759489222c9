"""Writes `records.h`: the C side of the layouts and numbers in vktrace/capture/."""

import ctypes
import enum
import re
from pathlib import Path
from typing import Any

from vktrace.capture import enums, journal, messages, records, slot_sizes

_SHARED_MODULES = (slot_sizes, enums, messages, records, journal)

_C_TYPES = {
    ctypes.c_char: "char",
    ctypes.c_double: "double",
    ctypes.c_float: "float",
    ctypes.c_int32: "int32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
}

# A record that is filled by position would still compile after two of its fields swapped places.
_OPENING = """\
#pragma once
#include <stdint.h>
#if __has_attribute(designated_init)
#define BY_NAME __attribute__((designated_init))
#else
#define BY_NAME
#endif"""


def write_layouts(folder: Path) -> None:
    lines = [_OPENING]
    for module in _SHARED_MODULES:
        for name, value in vars(module).items():
            if isinstance(value, int):
                lines.append(f"#define {name} {value}u")
            elif isinstance(value, type) and value.__module__ == module.__name__:
                lines.append(_enum(value) if issubclass(value, enum.Enum) else _struct(value))
    numbers = ", ".join(f"STREAM_{_upper(kind.__name__)}" for kind in records.STREAMS)
    splitting = *records.PASSING, *records.LASTING
    files = ", ".join(
        f'{{"{records.stream_name(kind)}", sizeof({kind.__name__}Record), {kind in splitting:d}}}'
        for kind in records.STREAMS
    )
    lines.append(f"typedef enum {{ {numbers}, STREAM_COUNT }} StreamId;")
    lines.append(f"#define STREAM_FILES {{{files}}}")
    lines.append(f"#define VALUE_KINDS {len(enums.ValueKind)}")
    (folder / "records.h").write_text("\n".join(lines) + "\n")


def _upper(camel_case: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", camel_case).upper()


def _enum(kind: type[enum.Enum]) -> str:
    prefix = _upper(kind.__name__)
    members = ", ".join(f"{prefix}_{n} = {member.value}" for n, member in kind.__members__.items())
    return f"typedef enum {{ {members} }} {kind.__name__};"


def _struct(layout: Any) -> str:
    name = f"{layout.__name__}Record"
    members = " ".join(_member(*field) for field in layout._fields_)
    check = f'_Static_assert(sizeof({name}) == {ctypes.sizeof(layout)}, "{name}");'
    return f"typedef struct BY_NAME {{ {members} }} {name};\n{check}"


def _member(name: str, kind: Any) -> str:
    if issubclass(kind, ctypes.Array):
        return _member(f"{name}[{kind._length_}]", kind._type_)
    return f"{_C_TYPES.get(kind) or kind.__name__ + 'Record'} {name};"
