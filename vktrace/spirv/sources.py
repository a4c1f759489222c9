"""The source text that a compiler left in a module."""

import re
from contextlib import suppress

from vktrace.spirv.describe import debug_instructions
from vktrace.spirv.grammar import Debug, Op
from vktrace.spirv.module import DAMAGE, Module, text_of

# Before SPIR-V 1.1, glslang puts its options above the text.
_PREAMBLE = re.compile(r"\A(// OpModuleProcessed .*\n)+#line 1\n")


def embedded_sources(code: bytes) -> dict[str, str]:
    """Each file's text, by the name that its lines go by. What damage hides is left out."""
    texts: dict[str, str] = {}
    with suppress(*DAMAGE):
        module, file = Module(code), ""
        strings = {operands[0]: text_of(operands[1:]) for operands in module.by_op[Op.String]}
        for op, operands in module.declarations:
            if op == Op.Source and len(operands) > 3:
                file = strings[operands[2]]
                texts[file] = text_of(operands[3:])
            elif op == Op.SourceContinued:
                texts[file] += text_of(operands)
        for _, _, _, op, *ids in debug_instructions(module):
            if op == Debug.Source and len(ids) > 1 and strings[ids[1]]:
                file = strings[ids[0]]
                texts[file] = strings[ids[1]]
            elif op == Debug.SourceContinued:
                texts[file] += strings[ids[0]]
    return {file: _PREAMBLE.sub("", text) for file, text in texts.items()}
