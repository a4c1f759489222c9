"""What --inspect makes of llama.cpp: `python -m benchmarks.inspection PATH/TO/llama-bench`.

It sets a token's distinct bytes against the model's weights, and gives the share of a timed run's
GPU time whose kernels were counted, and the slowdown by llama-bench's own times.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated

import gguf
import typer

import vktrace
from benchmarks.llama import tests_in
from benchmarks.llama_models import SHAPES, model_file
from benchmarks.report import print_table
from benchmarks.rounds import TRACE, UNTRACED, run, under_vktrace

_REPETITIONS = 3
_WARM_UP_TOKENS = 1
_SHOWN_KERNELS = 8


def main(
    llama_bench: str,
    model: Annotated[str, typer.Option(help=f"{', '.join(SHAPES)}, or a file.")] = "8B",
    tokens: int = 16,
    prompt: Annotated[int, typer.Option(help="Read this many tokens, and generate none.")] = 0,
) -> None:
    executable = shutil.which(llama_bench) or sys.exit(f"{llama_bench} is not a program.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path = model_file(model, folder)
        program = [str(Path(executable).absolute()), "-m", str(path), "-o", "jsonl"]
        program += ["-p", str(prompt), "-n", str(0 if prompt else tokens), "-r", str(_REPETITIONS)]
        untraced_ns = _repetition_ns(run(UNTRACED, program, folder))
        run(under_vktrace("--timing commands"), program, folder)
        timed = vktrace.load(folder / TRACE).summary().kernels
        inspected_ns = _repetition_ns(run(under_vktrace("--inspect"), program, folder))
        summary = vktrace.load(folder / TRACE).summary()
        # The host looks a token's embedding up, and every other tensor is read whole.
        tensors = gguf.GGUFReader(path).tensors
        weight_bytes = sum(t.n_bytes for t in tensors if t.name != "token_embd.weight")

    counted = {kernel.hash: kernel for kernel in summary.kernels if kernel.hash}
    whole = {h for h, k in counted.items() if None not in (k.flops, k.bytes_distinct)}
    covered = sum(kernel.share or 0 for kernel in timed if kernel.hash in whole)
    rows = [
        ["share of GPU time in counted kernels", f"{covered:.1%}"],
        ["slowdown", f"{inspected_ns / untraced_ns:.2f}× of {untraced_ns / 1e6:.1f} ms"],
    ]
    if not prompt:
        distinct_bytes = sum(kernel.bytes_distinct or 0 for kernel in counted.values())
        token_bytes = distinct_bytes / (tokens * _REPETITIONS + _WARM_UP_TOKENS)
        rows += [
            ["distinct bytes a token", f"{token_bytes:,.0f}"],
            ["weights", f"{weight_bytes:,}"],
            ["ratio", f"{token_bytes / weight_bytes:.4f}"],
        ]
    print_table([model, ""], rows)
    print_table(
        ["kernel", "slowdown", "flops", "bytes read", "distinct", "active lanes"],
        [
            [
                plain.title,
                f"{(kernel.median_ns or 0) / (plain.median_ns or 1):.1f}×",
                *(str(n) for n in (kernel.flops, kernel.bytes_read, kernel.bytes_distinct)),
                f"{kernel.active_lanes or 0:.0%}",
            ]
            for plain in timed[:_SHOWN_KERNELS]
            if (kernel := counted.get(plain.hash or ""))
        ],
    )
    print(*(notice.message for notice in summary.notices), sep="\n")


def _repetition_ns(output: str) -> float:
    (test,) = tests_in(output)
    return median(test["samples_ns"])


if __name__ == "__main__":
    typer.run(main)
