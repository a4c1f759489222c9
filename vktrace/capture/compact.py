"""Forgets the objects that a program destroyed long ago, and the names that it has replaced."""

from collections import defaultdict
from ctypes import Structure, sizeof
from pathlib import Path

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import ProcessCapture, Records, read_lasting
from vktrace.capture.segments import Segments
from vktrace.capture.survivors import Survivors, survivors_bytes, write_survivors
from vktrace.columns import Mask, is_last_of_its_value

_LEAST_GAIN_BYTES = 64 << 10


def compact(folder: Path, offsets: dict[str, int]) -> int:
    """Deletes the lasting streams' segments before some bytes. Returns the bytes freed.

    All survivors are written anew each time, so this waits until as many bytes can go.
    """
    segments, held_bytes = Segments(folder), survivors_bytes(folder)
    streams = {records.stream_name(kind): kind for kind in records.LASTING}
    old = [(name, start) for name in streams for start in segments.before(name, offsets[name])]
    old_bytes = sum(segments.path(*each).stat().st_size for each in old)
    if old_bytes < max(held_bytes, _LEAST_GAIN_BYTES):
        return 0
    process, survivors = read_lasting(folder), Survivors()
    del streams["blob"]
    survivors.cuts = {name: offsets[name] // sizeof(kind) for name, kind in streams.items()}
    old_rows = {
        kind: survivors.cuts[name] - process.forgotten[kind] for name, kind in streams.items()
    }
    needed = _needed(process, process[records.Destruction][: old_rows[records.Destruction]])
    referring = [process[records.Operation]]
    for name, kind in streams.items():
        rows, count = process[kind], old_rows[kind]
        staying = rows[:count][needed[kind][:count]]
        survivors.records[name] = staying.tobytes()
        referring += [staying, rows[count:]]
    survivors.blobs = _blobs_before(process, offsets["blob"], referring)
    write_survivors(folder, survivors)
    return sum(segments.delete(*each) for each in old) + held_bytes - survivors_bytes(folder)


def _needed(process: ProcessCapture, destroyed: Records) -> dict[type[Structure], Mask]:
    """A module lasts as long as a kernel that was made from it. One device always stays, so
    that the capture still shows that its program reached Vulkan."""
    kernels, modules = process[records.Kernel], process[records.Module]
    devices, queues = process[records.Device], process[records.Queue]
    is_kernel = ~np.isin(kernels["id"], destroyed["object"])
    is_module = ~np.isin(modules["id"], destroyed["object"])
    is_module |= np.isin(modules["id"], kernels["module"][is_kernel])
    is_device = ~np.isin(devices["id"], destroyed["object"])
    is_device[-1:] |= not is_device.any()
    is_queue = np.isin(queues["device"], devices["id"][is_device])

    spared = np.append(modules["id"][is_module], devices["id"][is_device])
    gone = np.append(np.setdiff1d(destroyed["object"], spared), queues["id"][~is_queue])
    named = process[records.Name]["object"]
    return {
        records.Kernel: is_kernel,
        records.Module: is_module,
        records.Device: is_device,
        records.Queue: is_queue,
        records.Name: is_last_of_its_value(named) & ~np.isin(named, gone),
        records.Statistic: ~np.isin(process[records.Statistic]["kernel"], gone),
        records.Destruction: np.isin(process[records.Destruction]["object"], spared),
    }


def _blobs_before(
    process: ProcessCapture, cut: int, referring: list[Records]
) -> list[tuple[list[int], bytes]]:
    """Those that begin before a byte of their stream, and that any of the records refer to."""
    columns = [
        rows[field]
        for rows in referring
        for field in rows.dtype.names or ()
        if field.endswith(("_text", "_blob"))
    ]
    offsets, places = np.unique(np.concatenate(columns)), defaultdict(list)
    for offset in offsets[offsets < cut].tolist():
        places[process.blob(offset)].append(offset)
    return [(own, data) for data, own in places.items()]
