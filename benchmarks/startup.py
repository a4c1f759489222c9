"""What `vktrace record` costs on small real programs: `python -m benchmarks.startup`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.report import print_table

_CLIENTS = Path(__file__).parents[1] / "tests" / "clients"
_EMPTY_TYPER = "import sys, typer; typer.run(lambda: None)"
# Prints when the program that it is given started and ended, on the wall clock.
_TIMED = ["sh", "-c", 'date +%s%N; "$@" >/dev/null && date +%s%N', "sh"]


def _times_ms(command: list[str]) -> tuple[float, float, float]:
    """The time before the program started, its own, and all the rest."""
    start_ns = time.time_ns()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    end_ns = time.time_ns()
    began_ns, ended_ns = map(int, output.split()) if output else (end_ns, end_ns)
    own_ns = ended_ns - began_ns
    return (began_ns - start_ns) / 1e6, own_ns / 1e6, (end_ns - start_ns - own_ns) / 1e6


def main(rounds: int = 9) -> None:
    os.environ["VK_LOADER_LAYERS_DISABLE"] = "VK_LAYER_KHRONOS_validation"  # Kompute asks for it
    clients = {path.stem.removesuffix("_client"): path for path in sorted(_CLIENTS.glob("*.py"))}
    samples: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        record = [sys.executable, "-m", "vktrace", "record", "-o", f"{folder}/run.pftrace"]
        for _ in range(rounds):
            samples["typer"].append(_times_ms([sys.executable, "-c", _EMPTY_TYPER]))
            for name, path in clients.items():
                program = [*_TIMED, sys.executable, str(path)]
                samples[name].append(_times_ms(program))
                samples[f"{name} traced"].append(_times_ms([*record, "--", *program]))
                samples[f"{name} counted"].append(_times_ms([*record, "--counters", *program]))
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
