"""Rewrites a compute shader to note when its workgroups start and end, or to count its work."""

from functools import partial
from typing import NamedTuple

from vktrace.capture.enums import Ability, Probe
from vktrace.spirv.counting.plan import Plan
from vktrace.spirv.counting.probe import add_counting
from vktrace.spirv.editor import Editor
from vktrace.spirv.grammar import (
    GL_COMPUTE,
    VULKAN_MEMORY_MODEL,
    Addressing,
    BuiltIn,
    Capability,
    Decoration,
    Op,
    Scope,
    Storage,
)
from vktrace.spirv.lean_probe import lean_probe
from vktrace.spirv.module import (
    DAMAGE,
    Declined,
    EntryPoint,
    Instruction,
    Module,
    text_of,
    words_of,
)
from vktrace.spirv.push import PushWord, Room, place_address, push_variables
from vktrace.spirv.weave import weave
from vktrace.spirv.workgroup_probe import workgroup_probe

__all__ = ["Declined", "Rewritten", "Room", "rewrite"]

_VERSION_1_0, _VERSION_1_3, _VERSION_1_4, _VERSION_1_5, _VERSION_1_6 = (
    0x10000 | minor << 8 for minor in (0, 3, 4, 5, 6)
)
_MAX_BOUND = 4_000_000  # drivers need accept no id over 4,194,303
_SLOT_CAPABILITIES = (
    Capability.Int64,
    Capability.Int64Atomics,
    Capability.GroupNonUniform,
    Capability.PhysicalStorageBufferAddresses,
)


class Rewritten(NamedTuple):
    code: bytes
    address_offsets: tuple[int, ...]  # in the push constants, of its low and its high half
    row_words: int  # of the counting probe's slot


def rewrite(code: bytes, entry: str, room: Room, probe: Probe, abilities: int) -> Rewritten:
    """A module whose one entry point reports to the slot whose address it is pushed."""
    try:
        module = Module(code)
        return _wrap(Editor(module), _check(module, entry), room, probe, abilities)
    except DAMAGE:
        raise Declined("its SPIR-V is damaged") from None


def _check(module: Module, entry: str) -> EntryPoint:
    if not _VERSION_1_0 <= module.version <= _VERSION_1_6:
        raise Declined("its SPIR-V version is not one of 1.0 to 1.6")
    point = module.entry_point(entry)
    if point is None or point.model != GL_COMPUTE:
        raise Declined("it has no compute entry point of that name")
    if module.functions_at == len(module.words) or max(module.by_id) >= module.bound:
        raise ValueError("no function, or an id past the bound")
    if module.bound > _MAX_BOUND:
        raise Declined("it has no ids to spare")
    ((addressing, _),) = module.by_op[Op.MemoryModel]
    if addressing not in (Addressing.Logical, Addressing.PhysicalStorageBuffer64):
        raise Declined("its addressing model is not Vulkan's")
    for _, storage in module.by_op[Op.TypeUntypedPointerKHR]:
        if storage in (Storage.PushConstant, Storage.Input):
            raise Declined("it reads push constants or inputs through untyped pointers")
    return point


def _wrap(editor: Editor, point: EntryPoint, room: Room, probe: Probe, abilities: int) -> Rewritten:
    _enable_slots(editor)
    _name_basics(editor)
    names = editor.names
    names["main"] = point.function
    names["push_variable"], words = place_address(editor, point.function, room)
    load_address = "".join(map(partial(_load_word, editor), ("address_low", "address_high"), words))
    inputs = [_name_built_in(editor, point, "group", BuiltIn.WorkgroupId, names["u32x3"])]
    others, row_words = [names["push_variable"]], 0
    if probe & Probe.COUNTING:
        plan = Plan(editor.module, point.function)
        size = _name_built_in(editor, point, "subgroup_size", BuiltIn.SubgroupSize, names["u32"])
        inputs.append(size)
        others += add_counting(editor, plan, load_address)
        row_words = plan.row_words
    else:
        inputs += _add_timing(editor, point, probe, abilities, load_address)
    blocks = push_variables(editor.module)
    interface = [variable for variable in point.interface if variable not in blocks] + inputs
    if editor.version >= _VERSION_1_4:  # before it, only inputs and outputs are listed
        interface += others
    _replace_entry_points(editor, point, list(dict.fromkeys(interface)))
    return Rewritten(editor.code(), tuple(word.offset for word in words), row_words)


def _add_timing(
    editor: Editor, point: EntryPoint, probe: Probe, abilities: int, load_address: str
) -> list[int]:
    """Weaves in a probe, and returns the inputs that it needs besides %group."""
    narrow = bool(abilities & Ability.NARROW_CLOCK)
    knows_unit = bool(probe & Probe.WORKGROUPS and abilities & Ability.UNIT_ID)
    any_order = narrow or bool(probe & Probe.ANY_ORDER)
    u32, u32x3 = editor.names["u32"], editor.names["u32x3"]
    editor.require(Op.Capability, Capability.ShaderClockKHR)
    editor.require(Op.Extension, *words_of("SPV_KHR_shader_clock"))
    inputs = [_name_built_in(editor, point, "invocation", BuiltIn.LocalInvocationIndex, u32)]
    if knows_unit:
        editor.require(Op.Capability, Capability.ShaderSMBuiltinsNV)
        editor.require(Op.Extension, *words_of("SPV_NV_shader_sm_builtins"))
        inputs.append(_name_built_in(editor, point, "unit_id", BuiltIn.SMIDNV, u32))
    if probe & Probe.WORKGROUPS:
        inputs.append(_name_built_in(editor, point, "grid", BuiltIn.NumWorkgroups, u32x3))
        code = workgroup_probe(load_address, narrow, any_order, knows_unit)
    else:
        code = lean_probe(load_address, narrow, any_order)
    weave(editor, point.function, code)
    return inputs


def _load_word(editor: Editor, name: str, word: PushWord) -> str:
    """Assembly that defines %<name>. A borrowed word may be signed, or a float."""
    editor.names[f"{name}_type"] = word.type
    editor.names[f"{name}_pointer_type"] = editor.type(
        Op.TypePointer, Storage.PushConstant, word.type
    )
    path = " ".join(f"u32:{index}" for index in word.path)
    convert = "CopyObject" if word.type == editor.unsigned(32) else "Bitcast"
    return f"""
        %{name}_pointer = AccessChain %{name}_pointer_type %push_variable {path}
        %{name}_value = Load %{name}_type %{name}_pointer
        %{name} = {convert} %u32 %{name}_value
    """


def _enable_slots(editor: Editor) -> None:
    editor.version = max(editor.version, _VERSION_1_3)  # for subgroups; it took nothing away
    for capability in _SLOT_CAPABILITIES:
        editor.require(Op.Capability, capability)
    if editor.version < _VERSION_1_5:
        editor.require(Op.Extension, *words_of("SPV_KHR_physical_storage_buffer"))
    ((_, memory_model),) = editor.module.by_op[Op.MemoryModel]
    editor.remove(Op.MemoryModel)
    editor.declare(Op.MemoryModel, Addressing.PhysicalStorageBuffer64, memory_model)
    # Under Vulkan's model the device scope needs a feature, and a dispatch stays on one queue.
    scope = Scope.QueueFamily if memory_model == VULKAN_MEMORY_MODEL else Scope.Device
    editor.names["scope"] = editor.constant(32, scope)


def _name_basics(editor: Editor) -> None:
    names = editor.names
    names["void"] = editor.type(Op.TypeVoid)
    names["void_function"] = editor.type(Op.TypeFunction, names["void"])
    names["bool"] = editor.type(Op.TypeBool)
    names["u32"] = editor.unsigned(32)
    names["u64"] = editor.unsigned(64)
    names["u32x3"] = editor.type(Op.TypeVector, names["u32"], 3)
    names["u32x2"] = editor.type(Op.TypeVector, names["u32"], 2)
    names["device_u64"] = editor.type(Op.TypePointer, Storage.PhysicalStorageBuffer, names["u64"])
    editor.declare(Op.ConstantTrue, names["bool"], names["true"])
    imports = {text_of(each[1:]): each[0] for each in editor.module.by_op[Op.ExtInstImport]}
    if "GLSL.std.450" in imports:
        names["glsl"] = imports["GLSL.std.450"]
    else:
        editor.declare(Op.ExtInstImport, names["glsl"], *words_of("GLSL.std.450"))


def _name_built_in(
    editor: Editor, point: EntryPoint, name: str, built_in: BuiltIn, usual_type: int
) -> int:
    """An entry point may have only one variable for each built-in, so the shader's own serves."""
    module, names = editor.module, editor.names
    if any(d.get(Decoration.BuiltIn) == (built_in,) for d in module.member_decorations.values()):
        raise Declined(f"it declares {built_in.name} inside a block")
    if variables := module.built_ins(built_in):
        variable = min(variables, key=lambda variable: variable not in point.interface)
        names[f"{name}_type"] = module.pointee(variable)
    else:
        variable = editor.new_id()
        pointer = editor.type(Op.TypePointer, Storage.Input, usual_type)
        editor.declare(Op.Variable, pointer, variable, Storage.Input)
        editor.declare(Op.Decorate, variable, Decoration.BuiltIn, built_in)
        names[f"{name}_type"] = usual_type
    names[f"{name}_variable"] = variable
    return variable


def _replace_entry_points(editor: Editor, point: EntryPoint, interface: list[int]) -> None:
    """The others go, since they may share the function or the push constants that changed."""
    module = editor.module
    entry = editor.names.get("wrapper", point.function)  # only counting adds one
    editor.remove(Op.EntryPoint, Op.ExecutionMode, Op.ExecutionModeId)
    editor.declare(Op.EntryPoint, GL_COMPUTE, entry, *words_of(point.name), *interface)
    for op in (Op.ExecutionMode, Op.ExecutionModeId):
        for function, *mode in module.by_op[op]:
            if function == point.function:
                editor.declare(op, entry, *mode)
    # clspv's reflection must name entry points. Under another name it is passed over.
    for operands in module.by_op[Op.ExtInstImport]:
        if text_of(operands[1:]).startswith("NonSemantic.ClspvReflection"):
            renamed = Instruction(Op.ExtInstImport, (operands[0], *words_of("NonSemantic.Unused")))
            editor.replace(Instruction(Op.ExtInstImport, operands), [renamed])
