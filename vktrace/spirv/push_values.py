"""Reads push constants by the names and types that a kernel's SPIR-V gives them."""

import re
import struct
from itertools import islice

import numpy as np

from vktrace.spirv.module import DAMAGE, Module
from vktrace.spirv.push_fields import ADDRESS, Field, fields_of, push_blocks

_MOST_FIELDS = 256
_FLOATS = {"e": np.float16, "f": np.float32, "d": np.float64}
# llama.cpp's shaders are built without names. The first pattern that fits a kernel's name counts.
_KNOWN_NAMES = {
    r"mul_mat_vec_(p021|nc)_f16_f32\w*": {"byte_0": "columns", "byte_4": "rows"},
    r"mul_mat_vec_\w+_(f16|f32)": {"byte_0": "columns", "byte_12": "rows"},
}


def push_fields(code: bytes, entry: str) -> list[Field]:
    """Empty if the code is damaged, or does not say which block its entry point uses."""
    try:
        module = Module(code)
        (variable,) = push_blocks(module, entry)
        return list(islice(fields_of(module, variable, {}), _MOST_FIELDS))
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
        layout = "<Q" if code == ADDRESS else f"<{code}"
        all_bytes = (1 << struct.calcsize(layout)) - 1
        if pushed >> offset & all_bytes != all_bytes:
            continue
        (value,) = struct.unpack_from(layout, values, offset)
        if code in _FLOATS:  # with the fewest digits that give the same bits
            text = str(_FLOATS[code](value))
            value = float(text) if np.isfinite(value) else text
        found[name] = hex(value) if code == ADDRESS else value
    return found
