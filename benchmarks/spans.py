"""What a span costs, beside an empty context manager: `python -m benchmarks.spans`."""

import asyncio
import timeit
from contextlib import nullcontext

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


def _time_us(manager: str) -> float:
    loop = f"for index in range({_CALLS}):\n    with {manager}: pass"
    names = {"span": vktrace.span, "nullcontext": nullcontext}
    return timeit.timeit(loop, number=1, globals=names) / _CALLS * 1e6


async def _in_a_task_us() -> float:
    return _time_us(_MANAGERS[0])


def _column() -> list[str]:
    rounds = [
        [*map(_time_us, (_EMPTY, *_MANAGERS)), asyncio.run(_in_a_task_us())] for _ in range(_ROUNDS)
    ]
    best_us = list(map(min, zip(*rounds, strict=True)))
    return [f"{time_us:.2f} µs, {time_us / best_us[0]:.1f}×" for time_us in best_us]


def main() -> None:
    titles = [*(f"`with {m}`" for m in (_EMPTY, *_MANAGERS)), f"`with {_MANAGERS[0]}` in a task"]
    columns = [titles, _column()]
    vktrace.enable()
    columns.append(_column())
    with vktrace.Tracer(), vktrace.compute.Device() as device:
        device.sequence().upload(device.empty(1)).eval()
        columns.append(_column())
    header = ["", "without `enable`", "after `enable`", "while tracing"]
    print_table(header, list(zip(*columns, strict=True)))


if __name__ == "__main__":
    main()
