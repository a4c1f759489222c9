"""What a kernel's SPIR-V says about it, to help a person recognise it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from vktrace.spirv.constants import Sizes, value_text
from vktrace.spirv.grammar import BuiltIn, Debug, Decoration, Mode, Op, Storage
from vktrace.spirv.module import DAMAGE, Module, Words, text_of

MAX_IDENTIFIERS = 8

_RESOURCES = {
    Storage.StorageBuffer,
    Storage.Uniform,
    Storage.UniformConstant,
    Storage.Workgroup,
    Storage.PushConstant,
}
_UNTELLING = re.compile(r".|gl_.*|_.*|type[._].*|(src\.)?main|param(eter)?s?|global|naga_.*")
_IDENTIFIER = re.compile(r"[^\W\d][\w.:]{0,63}")
_PLACEHOLDER = re.compile(r"<.*>|-?|stdin|\d+|unknown")
_SOURCE_NAME = re.compile(r"[^\n%]{1,4096}\.(comp|glsl|hlsl|wgsl|slang|cl|cpp|cu|rs|vert|frag)")


@dataclass(frozen=True)
class Description:
    local_size: tuple[int, ...] = ()  # empty if unknown
    source_file: str = ""
    identifiers: tuple[str, ...] = ()
    constants: dict[str, str] = field(default_factory=dict)


def describe(code: bytes, entry: str, constants: Mapping[int, bytes]) -> Description:
    """`constants` maps constant ids to their bytes. What damage hides is left empty."""
    kernel = _read_kernel(code, entry)
    if kernel is None:
        return Description()
    return Description(
        kernel.local_size(constants),
        kernel.source_file,
        kernel.identifiers,
        kernel.constant_texts(constants),
    )


class _Kernel:
    """All that holds for an entry point under any specialisation."""

    def __init__(self, module: Module, entry: str) -> None:
        self.module = module
        point = module.entry_point(entry)
        self.modes = [
            operands[1:]
            for operands in module.by_op[Op.ExecutionMode] + module.by_op[Op.ExecutionModeId]
            if point and operands[0] == point.function
        ]
        self.size_constants = module.built_ins(BuiltIn.WorkgroupSize) if point else []
        names = {operands[0]: text_of(operands[1:]) for operands in module.by_op[Op.Name]}
        self.specialisable = {
            decorations[Decoration.SpecId][0]: (target, names.get(target, ""))
            for target, decorations in module.decorations.items()
            if Decoration.SpecId in decorations
        }
        self.source_file = ""
        self.identifiers: tuple[str, ...] = ()
        with suppress(*DAMAGE):
            name = re.split(r"[/\\]", next(_source_paths(module, entry), ""))[-1]
            self.source_file = "" if _PLACEHOLDER.fullmatch(name) else name
        with suppress(*DAMAGE):
            self.identifiers = _identifiers(module, names)

    def local_size(self, constants: Mapping[int, bytes]) -> tuple[int, ...]:
        sizes = Sizes(self.module, constants)
        found = set()
        try:
            # The built-in overrides the execution mode.
            for composite in self.size_constants:
                found.add(tuple(map(sizes.scalar, sizes.parts(composite))))
            for mode, *operands in () if found else self.modes:
                if mode == Mode.LocalSize:
                    found.add(tuple(operands))
                elif mode == Mode.LocalSizeId:
                    found.add(tuple(map(sizes.scalar, operands)))
            ((x, y, z),) = found
        except DAMAGE:
            return ()
        return (x, y, z) if x and y and z else ()

    def constant_texts(self, constants: Mapping[int, bytes]) -> dict[str, str]:
        texts: dict[str, str] = {}
        for spec_id in sorted(constants.keys() & self.specialisable.keys()):
            constant, name = self.specialisable[spec_id]
            key = name if name and name not in texts else str(spec_id)
            with suppress(*DAMAGE):
                texts[key] = value_text(self.module, constant, constants[spec_id])
        return texts


@lru_cache(maxsize=256)
def _read_module(code: bytes) -> Module:
    return Module(code)


@lru_cache(maxsize=256)
def _read_kernel(code: bytes, entry: str) -> _Kernel | None:
    try:
        return _Kernel(_read_module(code), entry)
    except DAMAGE:
        return None


def debug_instructions(module: Module) -> list[Words]:
    debug_sets = {
        operands[0]
        for operands in module.by_op[Op.ExtInstImport]
        if "DebugInfo" in text_of(operands[1:])
    }
    return [operands for operands in module.by_op[Op.ExtInst] if operands[2] in debug_sets]


def _source_paths(module: Module, entry: str) -> Iterator[str]:
    """The surest first."""
    strings = {operands[0]: text_of(operands[1:]) for operands in module.by_op[Op.String]}
    debug = debug_instructions(module)
    files = {info[1]: strings[info[4]] for info in debug if info[3] == Debug.Source}
    for info in debug:
        if info[3] == Debug.Function and strings[info[4]] == entry and files[info[6]]:
            yield files[info[6]]
    yield from (strings[source[2]] for source in module.by_op[Op.Source] if len(source) > 2)
    yield from (files[info[6]] for info in debug if info[3] == Debug.CompilationUnit)
    loose = {text for text in strings.values() if _SOURCE_NAME.fullmatch(text)}
    if len(loose) == 1:
        yield from loose


def resource_names(module: Module) -> dict[int, tuple[str, str, str]]:
    """For each variable: its own name, its block's, and that of its block's first member."""
    names = {operands[0]: text_of(operands[1:]) for operands in module.by_op[Op.Name]}
    first_members = {m[0]: text_of(m[2:]) for m in module.by_op[Op.MemberName] if m[1] == 0}
    blocks = {v[1]: module.pointee(v[1]) for v in module.by_op[Op.Variable] if v[2] in _RESOURCES}
    return {
        variable: (names.get(variable, ""), names.get(block, ""), first_members.get(block, ""))
        for variable, block in blocks.items()
    }


def _identifiers(module: Module, names: dict[int, str]) -> tuple[str, ...]:
    """Functions and resources, each sure of half the places."""
    # glslang ends a function's name with its signature, which tells it from a local variable.
    functions = [name.partition("(")[0] for name in names.values() if "(" in name]
    resources = [_telling(choices)[:1] for choices in resource_names(module).values()]
    functions, named = _telling(tuple(functions)), _telling(tuple(chain(*resources)))
    places = max(MAX_IDENTIFIERS // 2, MAX_IDENTIFIERS - len(named))
    return tuple(dict.fromkeys(functions[:places] + named))[:MAX_IDENTIFIERS]


def _telling(names: tuple[str, ...]) -> list[str]:
    return [
        n for n in dict.fromkeys(names) if _IDENTIFIER.fullmatch(n) and not _UNTELLING.fullmatch(n)
    ]
