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
# The first words of some instructions, which hold their lengths too.
_FUNCTION, _LABEL = 5 << 16 | Op.Function, 2 << 16 | Op.Label
_RETURN, _FUNCTION_END = 1 << 16 | Op.Return, 1 << 16 | Op.FunctionEnd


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
    words, at, current = module.words, module.functions_at, 0
    offsets: list[int] = []
    while words[at] != _FUNCTION_END or not offsets:
        if not words[at] >> 16:
            raise ValueError("an instruction has no length")
        if words[at] == _FUNCTION:
            current = words[at + 2]
        elif offsets or (words[at] == _LABEL and current == function):
            offsets.append(at)
        at += words[at] >> 16
    return offsets


def _is_preamble(module: Module, at: int) -> bool:
    op = module.words[at] & 0xFFFF
    if op != Op.ExtInst:
        return op in _PREAMBLE
    instruction_set = module.by_id[module.words[at + 3]]
    return "DebugInfo" in text_of(instruction_set.operands[1:])


def _insert(editor: Editor, at: int, text: str) -> None:
    for instruction in editor.parse(text):
        editor.insert(at, instruction)
