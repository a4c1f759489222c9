"""What spans, Tracers and `--python` cost: `python -m benchmarks.spans`.

What is compared runs in turn, and figures are medians of the rounds. Loops are in CPU time.
"""

import asyncio
import time
import timeit
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from itertools import pairwise
from statistics import median

import vktrace
from benchmarks.report import print_table

_CALLS, _ROUNDS = 2000, 60
_EMPTY = "nullcontext()"
_MANAGERS = (
    'span("a")',
    'span("a", batch=index)',
    'span("a", kind="x", batch=index, rate=0.5)',
    'span("a", kind="x", batch=index, rate=index / 7)',
)
_PYTHON_CALLS = {"own()": "a call of an empty function", "third + third": "adding two `Fraction`s"}

_cpu_s = partial(timeit.timeit, timer=time.thread_time)


def _time_us(manager: str) -> float:
    loop = f"for index in range({_CALLS}):\n    with {manager}: pass"
    names = {"span": vktrace.span, "nullcontext": nullcontext}
    return _cpu_s(loop, number=1, globals=names) / _CALLS * 1e6


async def _in_a_task_us() -> float:
    return _time_us(_MANAGERS[0])


def _column() -> list[str]:
    rounds = [
        [*map(_time_us, (_EMPTY, *_MANAGERS)), asyncio.run(_in_a_task_us())] for _ in range(_ROUNDS)
    ]
    medians_us = list(map(median, zip(*rounds, strict=True)))
    return [f"{time_us:.2f} µs, {time_us / medians_us[0]:.1f}×" for time_us in medians_us]


def _own_function() -> None:
    pass


def _python_us(sequence: vktrace.compute.Sequence, python: bool) -> list[float]:
    """A call of the program's own function, and one into a library that is written in Python."""
    names = {"own": _own_function, "third": Fraction(1, 3)}
    with vktrace.Tracer(python=python):
        sequence.eval()
        loops_s = [_cpu_s(call, number=_CALLS, globals=names) for call in _PYTHON_CALLS]
    return [loop_s / _CALLS * 1e6 for loop_s in loops_s]


def _tracer_ms(sequence: vktrace.compute.Sequence) -> list[float]:
    """Entering a Tracer, the work inside it, and leaving it."""
    times_s = [time.perf_counter()]
    with vktrace.Tracer():
        times_s.append(time.perf_counter())
        sequence.eval()
        times_s.append(time.perf_counter())
    times_s.append(time.perf_counter())
    return [(end_s - start_s) * 1e3 for start_s, end_s in pairwise(times_s)]


def _print_tracer_costs(sequence: vktrace.compute.Sequence) -> None:
    rounds = [_tracer_ms(sequence) for _ in range(_ROUNDS)]
    medians_ms = [f"{median(times_ms):.2f} ms" for times_ms in zip(*rounds, strict=True)]
    print_table(["entering a Tracer", "one upload inside it", "leaving it"], [medians_ms])

    rounds = [[*_python_us(sequence, False), *_python_us(sequence, True)] for _ in range(_ROUNDS)]
    medians_us = list(map(median, zip(*rounds, strict=True)))
    pairs = zip(_PYTHON_CALLS.values(), medians_us, medians_us[len(_PYTHON_CALLS) :], strict=False)
    rows = [[title, f"{off:.2f} µs", f"{on:.2f} µs, {on / off:.1f}×"] for title, off, on in pairs]
    print_table(["", "while tracing", "with `python=True`"], rows)


def main() -> None:
    titles = [*(f"`with {m}`" for m in (_EMPTY, *_MANAGERS)), f"`with {_MANAGERS[0]}` in a task"]
    columns = [titles, _column()]
    vktrace.enable()
    columns.append(_column())
    with vktrace.compute.Device() as device:
        sequence = device.sequence().upload(device.empty(1))
        with vktrace.Tracer():
            sequence.eval()
            columns.append(_column())
        header = ["", "without `enable`", "after `enable`", "while tracing"]
        print_table(header, list(zip(*columns, strict=True)))
        _print_tracer_costs(sequence)


if __name__ == "__main__":
    main()
