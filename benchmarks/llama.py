"""What tracing adds to llama.cpp: `python -m benchmarks.llama PATH/TO/llama-bench`.

The times are llama-bench's own. A round gives the median of its repetitions, and the table gives
the median of the rounds.
"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.llama_models import SHAPES, model_file
from benchmarks.report import print_table
from benchmarks.rounds import (
    UNTRACED,
    Figures,
    Peers,
    Setup,
    medians,
    run,
    under_peer,
    under_vktrace,
)

_TOKENS = 64
_REPETITIONS = 5
_PROMPT_TOKENS = {"1.1B": 512}  # the other models only generate


def main(
    llama_bench: str,
    rounds: int = 5,
    model: Annotated[list[str], typer.Option(help=" or ".join(SHAPES))] = ("1.1B", "8B"),
    options: Annotated[
        list[str], typer.Option(help="Those of `vktrace record`, for a row of their own.")
    ] = ("", "--timing shader"),
    peer: Peers = None,
) -> None:
    executable = shutil.which(llama_bench) or sys.exit(f"{llama_bench} is not a program.")
    setups = [UNTRACED, *map(under_vktrace, options), *map(under_peer, peer or [])]
    for name in model:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            path = model_file(name, folder)
            program = [str(Path(executable).absolute()), "-m", str(path), "-o", "jsonl"]
            program += ["-p", str(_PROMPT_TOKENS.get(name, 0)), "-n", str(_TOKENS)]
            program += ["-r", str(_REPETITIONS)]
            time_ms = medians(setups, partial(_measure, program=program, folder=folder), rounds)
        untraced_ms = time_ms[UNTRACED.name]
        rows = [[UNTRACED.name, *(f"{each_ms:.2f} ms" for each_ms in untraced_ms.values())]]
        for setup in setups[1:]:
            ratios = (time_ms[setup.name][work] / untraced_ms[work] for work in untraced_ms)
            rows.append([setup.name, *(f"{ratio:.3f}×" for ratio in ratios)])
        print_table([f"{name}, median of {rounds} rounds", *untraced_ms], rows)


def tests_in(output: str) -> list[dict]:
    """llama-bench's results. A peer may print lines of its own among them."""
    return [json.loads(line) for line in output.splitlines() if '"samples_ns"' in line]


def _measure(setup: Setup, program: list[str], folder: Path) -> Figures:
    time_ms = {}
    for test in tests_in(run(setup, program, folder)):
        if not test["gpu_info"]:
            sys.exit("llama.cpp used no GPU. Build it with Vulkan, or set GGML_VK_VISIBLE_DEVICES.")
        repetition_ms = median(test["samples_ns"]) / 1e6
        if test["n_gen"]:
            time_ms["a token"] = repetition_ms / test["n_gen"]
        else:
            time_ms[f"a prompt of {test['n_prompt']}"] = repetition_ms
    return time_ms


if __name__ == "__main__":
    typer.run(main)
