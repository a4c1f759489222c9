"""Names and describes a process's pipelines, and merges the equal ones into kernels."""

import hashlib
import math
import struct
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import Rewrite
from vktrace.capture.reader import ProcessCapture, Records
from vktrace.columns import ABSENT, I32, Integers, pick, translate
from vktrace.spirv.describe import describe
from vktrace.timeline.builder.devices import object_names
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.span_names import name_after_spans
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Kernel
from vktrace.timeline.naming import is_placeholder

_MAP_ENTRY = struct.Struct("IIN")  # VkSpecializationMapEntry
_STAGES = ("compute", "fragment")  # libplacebo calls each module after its stage
FALLBACKS: dict[int, str] = {
    Rewrite.DEVICE_UNFIT: "the device lacks what shader timing needs, or has an extension "
    "enabled that rules it out",
    Rewrite.CLOCK_UNRELATED: "the clock that the device offers to shaders is not its timestamps'",
    Rewrite.CLOCK_UNTRIED: "the trial of the device's shader clock could not be run",
    Rewrite.DEVICE_CANNOT_COUNT: "the device lacks what counting needs, or has an extension "
    "enabled that rules it out",
    Rewrite.LAYOUT_FULL: "its pipeline layout leaves no room in the push constants",
    Rewrite.NO_CODE: "its SPIR-V was not available",
    Rewrite.NO_ANSWER: "the rewriter was too slow or gone",
    Rewrite.DRIVER_REFUSED: "the driver refused the rewritten shader",
}


@dataclass(eq=False)
class KernelRows:
    ids: Integers
    rows: I32  # for each id, in the timeline's kernels
    of_commands: I32

    def of_ids(self, ids: Integers) -> I32:
        return translate(ids, self.ids, self.rows)


def add_kernels(draft: Draft, work: Work, contexts: Contexts) -> KernelRows:
    capture = work.capture
    pipelines = capture[records.Kernel]
    pipeline = translate(work.field("kernel"), pipelines["id"], np.arange(len(pipelines)))
    # The first command that each pipeline ran.
    first_use = np.full(len(pipelines) + 1, ABSENT)
    first_use[pipeline[::-1]] = np.arange(len(pipeline))[::-1]
    wanted = first_use[:-1] != ABSENT
    wanted[capture.skipped(records.Kernel) :] = True

    describer = _Describer(capture, pipelines[wanted])
    kernels = {int(row): describer.kernel(pipelines[row]) for row in np.flatnonzero(wanted)}
    if len(contexts.span_rows):
        name_after_spans(kernels, work, pipeline, draft.timeline.span_paths, contexts)
    rows = np.full(len(pipelines), ABSENT, np.int32)
    # Those that ran come first, since the first of equal pipelines describes them all.
    for row in sorted(kernels, key=lambda row: first_use[row] == ABSENT):
        kernel = kernels[row]
        if contexts.function and contexts.file:
            used = first_use[row : row + 1]
            recorder = int(work.field("context.function", used[used != ABSENT]).sum())
            line = int(work.field("context.line", used[used != ABSENT]).sum())
            file = contexts.file(recorder)
            kernel = replace(
                kernel,
                created_in=contexts.function(int(pipelines["context"]["function"][row])),
                recorded_in=contexts.function(recorder),
                recorded_at=f"{file}:{line}" if file and line else "",
            )
        rows[row] = draft.kernel(kernel)
    return KernelRows(pipelines["id"], rows, pick(rows, pipeline))


class _Describer:
    def __init__(self, capture: ProcessCapture, pipelines: Records) -> None:
        self._capture = capture
        self._names = object_names(capture, np.append(pipelines["id"], pipelines["module"]))
        modules, statistics = capture[records.Module], capture[records.Statistic]
        modules = modules[np.isin(modules["id"], pipelines["module"])]
        statistics = statistics[np.isin(statistics["kernel"], pipelines["id"])]
        self._code_blobs = {id_: blob for blob, id_ in modules.tolist()}
        # A cached method would make a cycle, which keeps the capture mapped until a collection.
        self._code, self._text = cache(partial(_read_code, capture)), cache(capture.text)
        self._statistics: dict[int, list[tuple[str, str, float]]] = defaultdict(list)
        for executable, name, value, kernel_id in statistics.tolist():
            if math.isfinite(value):
                what = self._text(name)
                # NVIDIA's driver adds 2**36 to this one.
                value = value % 2**32 if what == "Local Memory Size" else value
                self._statistics[kernel_id].append((self._text(executable), what, value))

    def kernel(self, record: np.void) -> Kernel:
        capture, id_, module = self._capture, int(record["id"]), int(record["module"])
        code, digest = self._code(self._code_blobs.get(module, 0))
        entry, short_hash = self._text(record["entry_text"]), f"{int(record['hash']) >> 32:08x}"
        description = describe(code, entry, constants_of(capture, record))
        module_name = self._names.get(module, "")
        choices = (
            ("pipeline", self._names.get(id_, "")),
            ("module", "" if module_name in _STAGES else module_name),
            ("entry", entry),
            ("source", description.source_file),
            ("hash", f"kernel {short_hash}"),
        )
        named_by, name = next(each for each in choices if not is_placeholder(each[1]))
        figures = self._statistics[id_]
        several = len({executable for executable, _, _ in figures}) > 1
        return Kernel(
            name,
            named_by,
            short_hash,
            digest,
            entry,
            description.local_size,
            description.constants,
            description.identifiers,
            {f"{part}: {what}" if several else what: value for part, what, value in figures},
            fallback=FALLBACKS.get(int(record["rewrite"]), self._text(record["refusal_text"])),
        )


def _read_code(capture: ProcessCapture, blob: int) -> tuple[bytes, str]:
    code = capture.blob(blob)
    return code, hashlib.sha256(code).hexdigest() if code else ""


def constants_of(capture: ProcessCapture, pipeline: np.void) -> dict[int, bytes]:
    entries = capture.blob(pipeline["constant_map_blob"])
    data = capture.blob(pipeline["constant_data_blob"])
    whole = entries[: len(entries) - len(entries) % _MAP_ENTRY.size]
    return {id_: data[at : at + size] for id_, at, size in _MAP_ENTRY.iter_unpack(whole)}
