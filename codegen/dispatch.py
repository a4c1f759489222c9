"""Writes `dispatch.h` and `dispatch.c`: the repetitive hooks, and the tables that chain layers.

Hand-written C declares its needs by using them: defining `hook_Name` intercepts vkName and its
aliases, and calling `next.Name` gives it an entry in the table of the layer below.
"""

import re
from pathlib import Path
from typing import Any

from vulkan_object import get_vulkan_object

from codegen import operations, watches
from vktrace.capture.enums import OperationKind


def write_dispatch(folder: Path, handwritten: str) -> None:
    registry = get_vulkan_object().commands.values()
    portable = (None, "VK_ENABLE_BETA_EXTENSIONS")
    commands = {c.name[2:]: c for c in registry if not c.alias and c.protect in portable}
    spellings = {name: [command] for name, command in commands.items()}
    for alias in registry:
        if alias.alias and alias.alias[2:] in spellings:
            spellings[alias.alias[2:]].append(alias)

    kinds = {name: kind for kind, names in operations.OTHERS.items() for name in names}
    hooks = [hook for name in commands if (hook := _hook(name, commands[name], kinds))]
    source = handwritten + "".join(hooks)
    hooked = sorted(set(re.findall(r"^\w+ hook_(\w+)\(", source, re.MULTILINE)))
    watchers = {
        name: watcher for name in commands if (watcher := _watcher(name, commands[name], hooked))
    }
    hooks += watchers.values()
    source += "".join(watchers.values())
    called = sorted(set(re.findall(r"\bnext\.([A-Z]\w+)", source)))
    tables = {
        "Instance": [name for name in called if commands[name].instance],
        "Device": [name for name in called if not commands[name].instance],
    }

    header = ["#pragma once", *(f"{_prototype(name, commands[name])};" for name in hooked)]
    numbers = ", ".join(f"OPERATION_{name}" for name in kinds)
    header.append(f"typedef enum {{ {numbers}, OPERATION_COUNT }} Operation;")
    header.append('_Static_assert(OPERATION_COUNT <= 256, "an operation must fit in a byte");')
    included = ("device/journal.h", "entry/entry.h", "recording/sizes.h")
    body = [*(f'#include "{path}"' for path in included), *hooks]
    for owner, names in tables.items():
        members = " ".join(f"PFN_vk{name} {name};" for name in names)
        header.append(f"typedef struct {{ {members} }} {owner}Table;")
        entries = (
            f'{{"{spelling.name}", offsetof({owner}Table, {name}), {_version(spelling)}}}'
            for name in names
            for spelling in spellings[name]
        )
        body.append(
            f"const TableEntry {owner.upper()}_ENTRIES[] = {{{', '.join(entries)}, {{0}}}};"
        )
    for table, prefix, names in ("HOOKS", "hook", hooked), ("WATCHES", "watch", [*watchers]):
        entries = (
            f'{{"{spelling.name}", (PFN_vkVoidFunction){prefix}_{name}}}'
            for name in names
            for spelling in spellings[name]
        )
        body.append(f"const Hook {table}[] = {{{', '.join(entries)}, {{0}}}};")
    entries = (f'{{"vk{name}", {kind.value}}}' for name, kind in kinds.items())
    body.append(f"const OperationInfo OPERATIONS[] = {{{', '.join(entries)}}};")
    (folder / "dispatch.h").write_text("\n".join(header) + "\n")
    (folder / "dispatch.c").write_text("\n".join(body) + "\n")


def _version(command: Any) -> str:
    return str(command.version.nameApi) if command.version else "0"


def _prototype(name: str, command: Any, prefix: str = "hook") -> str:
    parameters = ", ".join(" ".join(p.cDeclaration.split()) for p in command.params)
    return f"{command.returnType} {prefix}_{name}({parameters})"


def _hook(name: str, command: Any, kinds: dict[str, OperationKind]) -> str:
    """The generated hook for a command, if it has one. Adds the operation to `kinds`."""
    arguments = ", ".join(p.name for p in command.params)
    call = f"next.{name}({arguments})"
    if name in operations.PLAIN_CALLS:
        kinds[name] = operations.PLAIN_CALLS[name]
        statements = [
            "int64_t start_ns = now_ns()",
            f"VkResult result = find_device({command.params[0].name})->{call}",
            f"record_call(OPERATION_{name}, start_ns, result, 0, 0)",
            "return result",
        ]
    elif around := _around(name, command, kinds):
        before, after = around
        statements = ["Buffer *self = find_buffer(commandBuffer)", before]
        statements += [f"self->device->{call}", after]
    else:
        return ""
    lines = "".join(f"    {statement};\n" for statement in statements if statement)
    return f"{_prototype(name, command)} {{\n{lines}}}\n"


def _watcher(name: str, command: Any, hooked: list[str]) -> str:
    """The function that journals a call on an inspected device, if it has one."""
    if not (around := watches.watch(name, command)):
        return ""
    before, after = around
    # The statements want the name `device` for the layer's own state.
    prototype = _prototype(name, command, "watch").replace("VkDevice device", "VkDevice handle")
    arguments = ["handle" if p.name == "device" else p.name for p in command.params]
    callee = f"hook_{name}" if name in hooked else f"device->next.{name}"
    call = f"{callee}({', '.join(arguments)});"
    if command.returnType != "void":
        call = f"VkResult result = {call} if (result == VK_SUCCESS) {{ {after}; }} return result;"
    opening = f"const Device *device = find_device({arguments[0]}); {before};"
    return f"static {prototype} {{ {opening} {call} }}\n"


def _around(name: str, command: Any, kinds: dict[str, OperationKind]) -> tuple[str, str] | None:
    if name in operations.AROUND:
        return operations.AROUND[name]
    if operations.BREAKS.fullmatch(name):
        return "break_batch(self)", ""
    for family in operations.FAMILIES:
        if "action" in command.tasks and re.fullmatch(f"Cmd({family.pattern})", name):
            kinds[name] = family.kind
            size = operations.SIZES.get(name, "(Size){0}")
            facts = f"OPERATION_{name}, STAGE_{family.stage}, BIND_{family.kernel}"
            facts += f", {family.counted:d}, {bool(operations.DISCARDABLE.fullmatch(name)):d}"
            return f"begin_command(self, (CommandTraits){{{facts}}}, {size})", "end_command(self)"
    return None
