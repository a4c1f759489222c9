"""What `vktrace record` costs on small real programs: `python -m benchmarks.startup`."""

import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.children import TIMED, VKTRACE, times_around_ms
from benchmarks.report import print_table

_CLIENTS = Path(__file__).parents[1] / "tests" / "clients"
_EMPTY_TYPER = "import sys, typer; typer.run(lambda: None)"


def main(rounds: int = 9) -> None:
    os.environ["VK_LOADER_LAYERS_DISABLE"] = "VK_LAYER_KHRONOS_validation"  # Kompute asks for it
    clients = {name: _CLIENTS / f"{name}_client.py" for name in ("kp", "ncnn", "wgpu")}
    samples: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        record = [*VKTRACE, "record", "-o", f"{folder}/run.pftrace"]
        for _ in range(rounds):
            samples["typer"].append(times_around_ms(sys.executable, "-c", _EMPTY_TYPER))
            for name, path in clients.items():
                program = [*TIMED, sys.executable, str(path)]
                samples[name].append(times_around_ms(*program))
                samples[f"{name} traced"].append(times_around_ms(*record, "--", *program))
                samples[f"{name} counted"].append(times_around_ms(*record, "--counters", *program))
    median = {
        name: [statistics.median(part) for part in zip(*runs, strict=True)]
        for name, runs in samples.items()
    }
    rows = []
    for name in clients:
        own_ms, (before_ms, traced_ms, beyond_ms) = median[name][1], median[f"{name} traced"]
        ratios = (f"{ms / own_ms:.2f}×" for ms in (traced_ms, median[f"{name} counted"][1]))
        extra = (f"{before_ms - median['typer'][0]:+.0f} ms", f"{beyond_ms:.0f} ms")
        rows.append([name, f"{own_ms:.0f} ms", *ratios, *extra])
    titles = ["start, beyond an empty Typer command", "all of record, beyond the program"]
    print_table(["program", "untraced", "traced", "with --counters", *titles], rows)


if __name__ == "__main__":
    typer.run(main)
