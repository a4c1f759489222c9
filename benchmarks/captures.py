"""Synthetic captures of any size, shaped as the layer would write them."""

from collections.abc import Callable
from ctypes import Structure
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vktrace.capture import records
from vktrace.capture.enums import CommandFlag, OperationKind, ValueKind
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.options import Options
from vktrace.capture.records import NO_INDEX
from vktrace.capture.slot_sizes import LEAN_SLOT

_START_NS = 5 * 10**12
_TICK_OFFSET = 1_800_000_000_000_000_000
_OPERATIONS = {
    "vkCmdDispatch": OperationKind.DISPATCH,
    "vkCmdBeginDebugUtilsLabelEXT": OperationKind.LABEL_BEGIN,
    "vkCmdEndDebugUtilsLabelEXT": OperationKind.LABEL_END,
    "vkQueueSubmit": OperationKind.SUBMIT,
    "vkWaitForFences": OperationKind.WAIT,
    "vkBeginCommandBuffer": OperationKind.RECORD,
}
_DISPATCH, _BEGIN, _END, _SUBMIT, _WAIT, _RECORD = range(6)
_SHADER = Path(__file__).with_name("gate.spv")


class Shape(NamedTuple):
    dispatches: int  # in each submission
    kernels: int = 8
    recorded_anew: bool = False
    label_depth: int = 0  # each run of this many dispatches opens a label before every one
    probed: bool = False  # its dispatches time themselves, between one pair of stamps

    @property
    def slices(self) -> int:
        return self.dispatches * (2 if self.label_depth else 1) + 3 + self.recorded_anew


# By the number of slices wanted.
SHAPES: dict[str, Callable[[int], Shape]] = {
    "few huge submissions": lambda slices: Shape(slices // 10 - 4, recorded_anew=True),
    "one dispatch, resubmitted": lambda _: Shape(1),
    "one dispatch, recorded anew": lambda _: Shape(1, recorded_anew=True),
    "labels 50 deep": lambda _: Shape(1000, label_depth=50),
    "5,000 kernels": lambda _: Shape(5000, kernels=5000),
}


def _table(kind: type[Structure], count: int, /, **columns: Any) -> NDArray[Any]:
    table = np.zeros(count, np.dtype(kind))
    for name, values in columns.items():
        table[name] = values
    return table


def write_capture(parent: Path, shape: Shape, slices: int) -> tuple[Path, int]:
    """Return the capture and its exact number of slices."""
    random, blob = np.random.default_rng(0), bytearray(4)

    def stored(data: bytes) -> int:
        blob.extend(len(data).to_bytes(4, "little") + data)
        return len(blob) - len(data) - 4

    count, each = slices // shape.slices, shape.dispatches
    number = np.arange(count)
    # For each submission: the gap before it, its latency, its dispatches and its wait's lag.
    steps = random.integers(100, 500, (count, each + 3)) * 32
    times = _START_NS + np.cumsum(steps).reshape(steps.shape)
    submit_ns, seen_ns, stamps = times[:, 0], times[:, -1], times[:, 1:-1]
    calls = _table(records.Call, 3 * count, thread=7).reshape(count, 3)
    calls["operation"] = (_RECORD, _SUBMIT, _WAIT)
    calls["start_ns"] = submit_ns[:, None] + (-2500, 0, 2600) + random.integers(90, size=(count, 3))
    calls["start_ns"][:, 1] = submit_ns
    calls["end_ns"] = calls["start_ns"] + random.integers(1500, 2300, (count, 3))
    calls["end_ns"][:, 2] = seen_ns
    calls["subject"][:, 1], calls["count"] = number, (each, 1, 1)
    calls = calls[:, 0 if shape.recorded_anew else 1 :]
    recording = _recording(shape, [stored(b"layer %d" % i) for i in range(shape.label_depth)])
    sampled_ns = np.arange(_START_NS, seen_ns[-1] + 40_000_000, 20_000_000)
    constant_map = stored(np.array([0, 4], np.uint64).tobytes())
    kernel_ids = np.arange(shape.kernels) + 10

    def ticks(host_ns: NDArray[Any]) -> NDArray[Any]:
        return host_ns + (host_ns - _START_NS) // 160_000 + _TICK_OFFSET

    values, value_counts = ticks(stamps), {ValueKind.STAMP: each + 1}
    if shape.probed:
        slots = np.stack([~values[:, :-1], values[:, 1:]], axis=2).reshape(count, -1)
        values = np.concatenate([values[:, [0, -1]], slots], axis=1)
        value_counts = {ValueKind.STAMP: 2, ValueKind.LEAN_SLOT: 2 * each}
    tables = {
        records.Call: calls.ravel(),
        records.Command: np.tile(recording, count if shape.recorded_anew else 1),
        records.Value: values.ravel(),
    }
    columns: dict[type[Structure], tuple[int, dict[str, Any]]] = {
        records.Submission: (count, {"submit_ns": submit_ns, "serial": number + 1, "queue": 2}),
        records.Sighting: (
            count,
            {"serial": number + 1, "call": (number + 1) * calls.shape[1] - 1, "queue": 2},
        ),
        records.Completion: (
            count,
            {
                "collected_ns": seen_ns + 900,
                "first_value": number * values.shape[1],
                "submission": number,
            },
        ),
        records.Execution: (
            count,
            {
                "first_command": number * len(recording) * shape.recorded_anew,
                "submission": number,
                "command_count": len(recording),
                "value_counts": [value_counts.get(kind, 0) for kind in ValueKind],
            },
        ),
        records.Calibration: (
            len(sampled_ns),
            {
                "ticks": ticks(sampled_ns),
                "host_ns": sampled_ns + random.integers(-200, 200, len(sampled_ns)),
                "before_ns": sampled_ns - 4000,
                "after_ns": sampled_ns + 4000,
                "deviation_ns": 2800,
                "device": 1,
            },
        ),
        records.Kernel: (
            shape.kernels,
            {
                "hash": random.integers(2**63, size=shape.kernels),
                "entry_text": stored(b"main"),
                "constant_map_blob": constant_map,
                "constant_data_blob": [stored(int(i).to_bytes(4, "little")) for i in kernel_ids],
                "id": kernel_ids,
                "module": 3,
            },
        ),
        records.Module: (1, {"code_blob": stored(_SHADER.read_bytes()), "id": 3}),
        records.Queue: (1, {"id": 2, "device": 1, "flags": 7, "valid_bits": 64}),
        records.Device: (1, {"name_text": stored(b"Synthetic GPU"), "id": 1, "period_ns": 1}),
        records.Operation: (
            len(_OPERATIONS),
            {
                "name_text": [stored(n.encode()) for n in _OPERATIONS],
                "kind": [*_OPERATIONS.values()],
            },
        ),
    }
    tables |= {kind: _table(kind, rows, **given) for kind, (rows, given) in columns.items()}
    tables[records.Blob] = np.frombuffer(blob, np.uint8)
    return _save(parent, tables), count * shape.slices


def _recording(shape: Shape, label_texts: list[int]) -> NDArray[Any]:
    index = np.arange(shape.dispatches)
    commands = _table(
        records.Command,
        len(index),
        operation=_DISPATCH,
        flags=CommandFlag.HAS_GROUPS,
        kernel=10 + index % shape.kernels,
        begin_stamp=index,
        end_stamp=index + 1,
        statistic=NO_INDEX,
        slot=NO_INDEX,
        size=np.stack([16 << index % 5, 1 + index % 3, np.ones_like(index)], axis=1),
    )
    if shape.probed:
        commands["begin_stamp"], commands["end_stamp"] = 0, 1
        commands["slot"], commands["sample_bits"] = index, LEAN_SLOT
    if not (depth := shape.label_depth):
        return commands
    runs = _table(records.Command, 3 * len(index), operation=_END).reshape(-1, 3 * depth)
    runs["operation"][:, : 2 * depth : 2] = _BEGIN
    runs["size"][:, : 2 * depth : 2, 0] = label_texts
    runs[:, 1 : 2 * depth : 2] = commands.reshape(-1, depth)
    return runs.ravel()


def _save(parent: Path, tables: dict[type[Structure], NDArray[Any]]) -> Path:
    folder = CaptureFolder.create(parent, "synthetic-", Options())
    folder.control.exited = True
    process = folder.path / "vulkan-7-synthetic"
    process.mkdir()
    header = records.Process(records.CAPTURE_MAGIC, records.CAPTURE_VERSION, 7, _START_NS, b"load")
    for kind, table in tables.items():
        table.tofile(process / records.stream_name(kind))
        header.stream_bytes[records.STREAMS.index(kind)] = table.nbytes
    (process / "process").write_bytes(header)
    return folder.path
