"""The arguments that each kind of slice shows."""

from functools import lru_cache

import msgspec
import numpy as np

from vktrace.columns import ABSENT, I32, I64, number_distinct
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
        kernel_texts = {
            "local_size": ["x".join(map(str, kernel.local_size)) for kernel in kernels],
            "shader_hash": [kernel.hash for kernel in kernels],
            "created_in": [kernel.created_in for kernel in kernels],
            "recorded_in": [kernel.recorded_in for kernel in kernels],
            "recorded_at": [kernel.recorded_at for kernel in kernels],
            "fallback": [kernel.fallback for kernel in kernels],
        }
        self._kernel_texts = {
            name: strings.lookup(texts) for name, texts in kernel_texts.items() if any(texts)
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
        counts = counts_of(self._tallies, commands.tally)
        traits = Trait(int(np.bitwise_or.reduce(commands.traits)))
        flags = [
            Arg(name.lower(), Kind.FLAG, np.where(commands.traits & int(trait), 1, ABSENT))
            for name, trait in Trait.__members__.items()
            if trait in traits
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
            Arg("bytes_per_second", Kind.NUMBER, self._bytes_per_s(commands)),
            *(Arg(name, Kind.NUMBER, values) for name, values in counts.items()),
            Arg("measured_by", Kind.TEXT, self._measures.take(commands.measure)),
            *(Arg(name, Kind.TEXT, texts[kernel]) for name, texts in self._kernel_texts.items()),
            *flags,
            Arg("compiler", Kind.OBJECT, self._statistics[kernel]),
            Arg("resources", Kind.OBJECT, self._resources(commands.footprint)),
            Arg("push_constants", Kind.OBJECT, commands.push_constants),
            Arg("attributes", Kind.SPREAD, commands.attributes),
        ]

    def _bytes_per_s(self, commands: Commands) -> I64:
        duration_ns, rates = commands.end_ns - commands.start_ns, np.full(len(commands), ABSENT)
        rows = np.flatnonzero((commands.bytes >= 0) & (duration_ns > 0) & (not self._inflated))
        exact = commands.bytes[rows] * 1e9 / duration_ns[rows]
        rates[rows] = np.minimum(exact, _MAX_BANDWIDTH).round()
        return rates

    def _resources(self, footprints: I32) -> I32:
        which, firsts = number_distinct(footprints)
        return np.array([*map(self._footprint_text, footprints[firsts].tolist())], np.int32)[which]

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
