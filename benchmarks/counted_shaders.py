"""Whether shaders stay valid once they count: `python -m benchmarks.counted_shaders FILE...`.

A file may be SPIR-V, or a library that embeds some, such as llama.cpp's libggml-vulkan.so.
"""

import subprocess
import time
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import typer

from benchmarks.report import print_table
from vktrace.capture.enums import Probe
from vktrace.spirv.counting.decode import decode
from vktrace.spirv.grammar import HEADER_WORDS, MAGIC, Op
from vktrace.spirv.module import Declined, Module
from vktrace.spirv.rewrite import Room, rewrite

_ROOM = Room(248, 256)
_MOST_MODULE_BYTES = 4 << 20
_VALIDATE = ["spirv-val", "--target-env", "vulkan1.3", "--scalar-block-layout", "-"]


def modules_in(data: bytes) -> Iterator[bytes]:
    """Each ends with the first function that no other follows."""
    magic = MAGIC.to_bytes(4, "little")
    for part in data.split(magic)[1:]:
        words = array("I", magic + part[: min(len(part), _MOST_MODULE_BYTES) // 4 * 4])
        at, end = HEADER_WORDS, 0
        while at < len(words) and (length := words[at] >> 16):
            op = words[at] & 0xFFFF
            if at == end and op not in (Op.Function, Op.Line):
                break
            at += length
            end = at if op == Op.FunctionEnd else end
        if end:
            yield words[:end].tobytes()


def _fault(code: bytes) -> str:
    return subprocess.run(_VALIDATE, input=code, capture_output=True).stderr.decode()[:300].strip()


def main(files: list[Path], every: int = 1) -> None:
    modules = list(dict.fromkeys(m for file in files for m in modules_in(file.read_bytes())))
    outcomes: Counter[str] = Counter()
    times_s = []
    for code in modules[::every]:
        entry, start_s = Module(code).entry_points[0].name, time.process_time()
        try:
            new = rewrite(code, entry, _ROOM, Probe.COUNTING, 0)
        except Declined as reason:
            outcomes[f"declined: {reason}"] += 1
            continue
        times_s.append(time.process_time() - start_s)
        if fault := _fault(new.code):
            outcomes["invalid before too" if _fault(code) else f"INVALID: {fault}"] += 1
            continue
        decode(code, entry, {}, np.zeros((1, new.row_words), np.uint64))  # raises if it cannot
        outcomes["valid"] += 1
    print_table(["outcome", "shaders"], [[text, str(count)] for text, count in outcomes.items()])
    print(f"rewriting took {median(times_s) * 1e3:.0f} ms, and at most {max(times_s) * 1e3:.0f} ms")


if __name__ == "__main__":
    typer.run(main)
