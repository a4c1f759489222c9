"""Measures whether `explain` calls twelve kernels right on a GPU, and its peaks against CUDA's.

    python -m benchmarks.bounds [--keep TRACE] [--cuda]

Exits 1 unless each kernel gets the bound that it was built for. `--cuda` needs nvcc and PyTorch.
CUDA's rates are the best of ten runs: of benchmarks/peaks.cu, and of PyTorch's matrix products.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.bound_kernels import KERNELS
from benchmarks.children import VKTRACE
from benchmarks.report import print_table
from vktrace.units import format_rate, format_share, format_time

MATRIX_SIZE = 8192
LEAST_SHARE_OF_CUDA = 0.85


def own_kernel_rates() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "peaks", Path(__file__).with_name("peaks.cu")
        subprocess.run(["nvcc", "-O3", "-arch=native", source, "-o", program], check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
    return {name: float(rate) for name, rate in map(str.split, lines)}


def matrix_rates() -> dict[str, float]:
    torch = importlib.import_module("torch")

    def rate(multiply: Callable[[Any, Any], Any], factor: Any) -> float:
        times_ms = []
        for _ in range(10):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            multiply(factor, factor.T)
            end.record()
            end.synchronize()
            times_ms.append(start.elapsed_time(end))
        return float(2e3 * MATRIX_SIZE**3 / min(times_ms))

    values = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device="cuda")
    return {
        "matrix_float16": rate(torch.mm, values.half()),
        "matrix_int8": rate(torch._int_mm, (40 * values).to(torch.int8)),
    }


def print_peaks(peaks: dict[str, Any]) -> None:
    ours = {name: peaks[f"{name}_bytes_per_second"] for name in ("memory", "cache")}
    ours |= peaks["operations_per_second"]
    rows = []
    for name, theirs in (own_kernel_rates() | matrix_rates()).items():
        share = ours.get(name, 0) / theirs
        rates = format_rate(ours.get(name)), format_rate(theirs)
        rows.append((name, *rates, format_share(share) + " (low)" * (share < LEAST_SHARE_OF_CUDA)))
    print_table(("Peak", "vktrace", "CUDA", "Share"), rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", default=os.devnull, metavar="TRACE")
    parser.add_argument("--cuda", action="store_true")
    arguments = parser.parse_args()
    explain = [*VKTRACE, "explain", "--json", "-o", arguments.keep]
    program = [sys.executable, "-m", "benchmarks.bound_kernels"]
    explanation = json.loads(subprocess.check_output([*explain, "--", *program]))

    found = {each["title"]: each for each in explanation["bounds"]}
    missing = {"bound": "not counted", "time_ns": None, "evidence": ""}
    rows = []
    for name, planted in KERNELS.items():
        own = found.get(name, missing)
        rows.append(
            (name, planted.bound, own["bound"], format_time(own["time_ns"]), own["evidence"])
        )
    print_table(("Kernel", "Built for", "Called", "Time", "Evidence"), rows)
    right = sum(built_for == called for _, built_for, called, *_ in rows)
    print(f"{right} of {len(KERNELS)} called right\n", flush=True)
    if arguments.cuda:
        print_peaks(explanation["devices"][0]["peaks"])
    return int(right < len(KERNELS))


if __name__ == "__main__":
    sys.exit(main())
