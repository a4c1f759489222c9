"""Puts a probe's code into the entry function itself: at its head, and before each return.

A wrapper that called the function would be simpler. But NVIDIA's compiler treats a module with any
call in it differently, which made llama.cpp's prompts 6% slower even when the wrapper did nothing.
"""

import re
from typing import NamedTuple

from vktrace.spirv.editor import Editor
from vktrace.spirv.grammar import Op
from vktrace.spirv.module import Instruction, Module, text_of

# A function's variables must come first in its first block, and these may stand among them.
_PREAMBLE = {Op.Variable, Op.UntypedVariableKHR, Op.Line, Op.NoLine}
# Plain numbers, since every instruction of a module is compared with them.
_FUNCTION, _LABEL, _FUNCTION_END = int(Op.Function), int(Op.Label), int(Op.FunctionEnd)
_RETURN = 1 << 16 | Op.Return  # the whole instruction, which holds its length too


class ProbeCode(NamedTuple):
    """Each part is assembly that begins inside one block and ends inside another."""

    head: str
    tail: str  # it may use what the head defines


def weave(editor: Editor, function: int, code: ProbeCode) -> None:
    module = editor.module
    label_at, *body = _body_offsets(module, function)
    head_at = min(at for at in body if not _is_preamble(module, at))
    # The first block's label moves below the head, since later blocks may name it as where they
    # came from. The variables stay on top, under a new one.
    editor.names["first_block"] = module.words[label_at + 1]
    editor.patch(label_at, [Instruction(Op.Label, (editor.new_id(),))])
    _insert(editor, head_at, f"{code.head}\nBranch %first_block\n%first_block = Label")
    for at in body:
        if module.words[at] == _RETURN:
            _insert(editor, at, code.tail)
            for name in re.findall(r"%(\w+) =", code.tail):  # the next copy needs its own ids
                del editor.names[name]


def _body_offsets(module: Module, function: int) -> list[int]:
    """The word offset of each of a function's instructions, from its first label on."""
    current = 0
    offsets: list[int] = []
    for op, at, _ in module.walk(module.functions_at):
        if op == _FUNCTION_END and offsets:
            return offsets
        if op == _FUNCTION:
            current = module.words[at + 2]
        elif offsets or (op == _LABEL and current == function):
            offsets.append(at)
    raise ValueError("the entry function has no whole body")


def _is_preamble(module: Module, at: int) -> bool:
    op = module.words[at] & 0xFFFF
    if op != Op.ExtInst:
        return op in _PREAMBLE
    instruction_set = module.by_id[module.words[at + 3]]
    return "DebugInfo" in text_of(instruction_set.operands[1:])


def _insert(editor: Editor, at: int, text: str) -> None:
    for instruction in editor.parse(text):
        editor.insert(at, instruction)
