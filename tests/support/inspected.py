"""Synthetic pairs of a timed and an inspected run, on a GPU with round peaks."""

from dataclasses import dataclass, field, replace

from tests.support.timelines import ORIGIN_NS, machine, table
from vktrace.analysis.bounds.diagnosis import with_bounds
from vktrace.analysis.explain.join import join_runs
from vktrace.columns import ABSENT, StringTable
from vktrace.timeline import model
from vktrace.timeline.command_notices import note_commands
from vktrace.timeline.model import Measure
from vktrace.timeline.peaks import Peaks

PEAKS = Peaks(
    memory_bytes_per_second=1e12,
    cache_bytes_per_second=4e12,
    cache_bytes=32 << 20,
    unit_cache_bytes_per_second=2e13,
    shared_bytes_per_second=2e13,
    operations_per_second={"float32": 4e13, "float64": 1e12, "special": 2e12},
    launch_ns=2000.0,
    workgroups_per_second=1e9,
    invocations_per_unit=2048,
)
UNITS = 100


@dataclass
class Dispatch:
    name: str = "work"
    time_ns: int = 1_000_000
    groups: int = 10_000
    work: dict | None = field(default_factory=dict)  # None if it could not be counted
    lines: dict = field(default_factory=dict)  # instructions, by line of work.comp
    local_size: int = 256
    statistics: dict = field(default_factory=dict)
    measure: Measure = Measure.SHADER_CLOCK
    overlaps: bool = False  # it starts with the one before


def run_of(dispatches, *, inspected=False):
    strings, kernels, commands, tallies, lines = StringTable(), {}, [], [], []
    start_ns = end_ns = ORIGIN_NS
    for each in dispatches:
        statistics = each.statistics if inspected else {}
        kernel = model.Kernel(
            each.name,
            "pipeline",
            each.name,
            local_size=(each.local_size, 1, 1),
            statistics=statistics,
        )
        kernels.setdefault(
            each.name, replace(kernel, fallback="a test" * (inspected and each.work is None))
        )
        start_ns = start_ns if each.overlaps else end_ns + 1000
        end_ns = start_ns + each.time_ns * (7 if inspected else 1)
        is_counted = inspected and each.work is not None
        row = {"start_ns": start_ns, "end_ns": end_ns, "submission": 0, "measure": each.measure}
        row |= {"name": strings.add(each.name), "kernel": list(kernels).index(each.name)}
        row |= {"groups_x": each.groups, "groups_y": 1, "groups_z": 1}
        commands.append(row | {"tally": len(tallies) if is_counted else ABSENT})
        if is_counted:
            place = {"tally": len(tallies), "file": strings.add("work.comp")}
            lines += [dict(place, line=n, instructions=count) for n, count in each.lines.items()]
            work = dict.fromkeys(model.Tallies.specs(), 0) | each.work
            work["flops"] = work["float32_flops"] + work["float64_flops"]
            work["instructions"] += sum(each.lines.values())
            work["invocations"] = each.groups * each.local_size
            tallies.append({name: int(amount) for name, amount in work.items()})
    timeline = machine(
        inspected=inspected,
        strings=strings.strings,
        kernels=list(kernels.values()),
        commands=table(model.Commands, commands),
        submissions=model.Submissions.of(
            1, queue=0, submit_ns=ORIGIN_NS, start_ns=ORIGIN_NS + 1000, end_ns=end_ns
        ),
        tallies=table(model.Tallies, tallies),
        tally_lines=table(model.TallyLines, lines),
    )
    timeline.devices = [replace(timeline.devices[0], compute_units=UNITS)]
    note_commands(timeline)
    return timeline


def joined(timed, inspected=None):
    timeline = join_runs(run_of(timed), run_of(inspected or timed, inspected=True)).timeline
    timeline.devices = [replace(timeline.devices[0], peaks=PEAKS)]
    return with_bounds(timeline)
