"""What a span costs, beside an empty context manager: `python -m benchmarks.spans`."""

import asyncio
import timeit
from contextlib import nullcontext

import vktrace
from benchmarks.report import print_table

_CALLS, _REPEATS = 3000, 15
_EMPTY = "nullcontext()"
_MANAGERS = (
    'span("a")',
    'span("a", batch=index)',
    'span("a", kind="x", batch=index, rate=0.5)',
    'span("a", kind="x", batch=index, rate=index / 7)',
)


def _best_us(manager: str) -> float:
    loop = f"for index in range({_CALLS}):\n    with {manager}: pass"
    names = {"span": vktrace.span, "nullcontext": nullcontext}
    return min(timeit.repeat(loop, number=1, repeat=_REPEATS, globals=names)) / _CALLS * 1e6


async def _in_a_task_us() -> float:
    return _best_us(_MANAGERS[0])


def _column() -> list[str]:
    empty_us = _best_us(_EMPTY)
    times_us = [empty_us, *map(_best_us, _MANAGERS), asyncio.run(_in_a_task_us())]
    return [f"{time_us:.2f} µs, {time_us / empty_us:.1f}×" for time_us in times_us]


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
