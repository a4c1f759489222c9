"""The arguments that each kind of slice shows."""

from functools import lru_cache

import msgspec
import numpy as np

from vktrace.columns import ABSENT
from vktrace.formats.layout.scene import Arg, Kind, Strings
from vktrace.timeline.footprints import FootprintTexts
from vktrace.timeline.model import (
    Category,
    Commands,
    HostSlices,
    Kernel,
    Measure,
    Submissions,
    TimelineData,
    Trait,
)
from vktrace.timeline.tallies import counts_of
from vktrace.timeline.titles import kernel_titles, span_titles

_MAX_BANDWIDTH = 2.0**62
_REMEMBERED_FOOTPRINTS = 1 << 16


class Arguments:
    def __init__(self, timeline: TimelineData, strings: Strings) -> None:
        kernels, self._tallies = timeline.kernels, timeline.tallies
        self._inflated = timeline.inspected
        self._kernel_names = strings.lookup(kernel_titles(timeline))
        self._kernel_texts = {
            "local_size": strings.lookup(["x".join(map(str, k.local_size)) for k in kernels]),
            "shader_hash": strings.lookup([kernel.hash for kernel in kernels]),
            "created_in": strings.lookup([kernel.created_in for kernel in kernels]),
            "recorded_in": strings.lookup([kernel.recorded_in for kernel in kernels]),
            "recorded_at": strings.lookup([kernel.recorded_at for kernel in kernels]),
            "fallback": strings.lookup([kernel.fallback for kernel in kernels]),
        }
        self._statistics = strings.lookup([_statistics_json(kernel) for kernel in kernels])
        self._measures = strings.lookup([measure.name.lower() for measure in Measure])
        self._span_paths = strings.lookup(span_titles(timeline))
        texts = FootprintTexts(timeline)
        self._footprint_text = lru_cache(_REMEMBERED_FOOTPRINTS)(
            lambda row: ABSENT if row == ABSENT else strings.add_object({**texts.of(row)})
        )

    def of_commands(self, commands: Commands) -> list[Arg]:
        batch = commands.category == Category.GPU_BATCH
        kernel = commands.kernel.astype(np.intp)
        duration_ns = commands.end_ns - commands.start_ns
        rate = np.minimum(commands.bytes * 1e9 / np.maximum(duration_ns, 1), _MAX_BANDWIDTH)
        has_rate = (commands.bytes >= 0) & (duration_ns > 0) & (not self._inflated)
        bandwidth = np.where(has_rate, rate.round(), ABSENT)
        counts = counts_of(self._tallies, commands.tally)
        footprints, which = np.unique(commands.footprint, return_inverse=True)
        resources = np.array([*map(self._footprint_text, footprints.tolist())], np.int32)[which]
        flags = [
            Arg(name.lower(), Kind.FLAG, (commands.traits & trait != 0).astype(np.int8) * 2 - 1)
            for name, trait in Trait.__members__.items()
        ]
        return [
            Arg("command", Kind.TEXT, np.where(batch, ABSENT, commands.command)),
            Arg("commands", Kind.TEXT, np.where(batch, commands.command, ABSENT)),
            Arg("workgroups_x", Kind.NUMBER, commands.groups_x),
            Arg("workgroups_y", Kind.NUMBER, commands.groups_y),
            Arg("workgroups_z", Kind.NUMBER, commands.groups_z),
            Arg("invocations", Kind.NUMBER, commands.invocations),
            Arg("vertices", Kind.NUMBER, commands.vertices),
            Arg("bytes", Kind.NUMBER, commands.bytes),
            Arg("bytes_per_second", Kind.NUMBER, bandwidth.astype(np.int64)),
            *(Arg(name, Kind.NUMBER, values) for name, values in counts.items()),
            Arg("measured_by", Kind.TEXT, self._measures[commands.measure]),
            *(Arg(name, Kind.TEXT, texts[kernel]) for name, texts in self._kernel_texts.items()),
            *flags,
            Arg("compiler", Kind.OBJECT, self._statistics[kernel]),
            Arg("resources", Kind.OBJECT, resources),
            Arg("push_constants", Kind.OBJECT, commands.push_constants),
            Arg("attributes", Kind.SPREAD, commands.attributes),
        ]

    def of_submissions(self, submissions: Submissions) -> list[Arg]:
        submit_ns, start_ns = submissions.submit_ns, submissions.start_ns
        known = (submit_ns != ABSENT) & (start_ns >= submit_ns)
        return [
            Arg("submit_ns", Kind.TIME, submit_ns),
            Arg("start_ns", Kind.TIME, start_ns),
            Arg("end_ns", Kind.TIME, submissions.end_ns),
            Arg("queue_latency_ns", Kind.NUMBER, np.where(known, start_ns - submit_ns, ABSENT)),
            Arg("span", Kind.TEXT, self._span_paths[submissions.span]),
        ]

    def of_host(self, host: HostSlices) -> list[Arg]:
        return [
            Arg("count", Kind.NUMBER, host.count),
            Arg("bytes", Kind.NUMBER, host.bytes),
            Arg("kernel", Kind.TEXT, self._kernel_names[host.kernel]),
            Arg("args", Kind.SPREAD, host.args),
        ]


def _statistics_json(kernel: Kernel) -> str:
    whole = {name: int(v) if v.is_integer() else v for name, v in kernel.statistics.items()}
    return msgspec.json.encode(whole).decode() if whole else ""
