"""The figures of a part of a trace."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.native.build import ROOT
from tests.support import timelines
from tests.support.timelines import at
from vktrace.analysis.totals.overview import overview_of
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline.builder.unclosed import stop_before_idle
from vktrace.timeline.command_notices import note_commands
from vktrace.timeline.model import (
    Activity,
    Category,
    Commands,
    HostSlices,
    Measure,
    Submissions,
    Trait,
)
from vktrace.timeline.select import select
from vktrace.timeline.window import bounds_ns

HOST_WORK = ("compile", "copy", "allocate", "record", "submit", "wait", "present", "acquire")
HOST_TIMES = tuple(f"{work}_ns" for work in HOST_WORK)
TIMES = ("wall_ns", "gpu_busy_ns", *HOST_TIMES)
COUNTS = ("commands", "submissions", "enclosed_commands", "untimed_commands", "transfer_bytes")
ROW_SUMS = ("count", "enclosed", "untimed", "total_ns", "workgroups", "bytes", "invocations")


def example(seed):
    made = (
        timelines.tangle(seed),
        replace(timelines.showcase(), dropped_commands=0),
        timelines.workload(6, 8, label_depth=2, overlap=1 + seed % 2, seed=seed),
    )[seed % 3]
    serialised = np.random.default_rng(seed).integers(0, 2, len(made.commands)) * Trait.SERIALISED
    made.commands.traits = made.commands.traits | serialised.astype(np.uint8)
    note_commands(made)
    return made


def sums(timeline):
    """Every figure that should add up, but for those that are zero or not known."""
    summary = summarise(timeline, "shape")
    figures = {name: getattr(summary.overview, name) for name in TIMES + COUNTS}
    figures |= {notice.kind: notice.count for notice in summary.notices}
    for row in summary.kernels:
        for name in ROW_SUMS:
            key = row.name, row.category, row.shape, name
            figures[key] = figures.get(key, 0) + (getattr(row, name) or 0)
    return {name: value for name, value in figures.items() if value}


def added(*parts):
    return {name: sum(part.get(name, 0) for part in parts) for name in set().union(*parts)}


@pytest.mark.parametrize("seed", range(45))
def test_parts_fit_inside_a_window_and_adjoining_windows_add_up(seed):
    whole, random = example(seed), np.random.default_rng(seed)
    first_ns, last_ns = bounds_ns(whole)
    edges = whole.commands.start_ns[whole.commands.timed]  # cuts that fall on a start are hardest
    cuts = np.unique([*random.integers(first_ns, last_ns, 6), *random.choice(edges, 3)])
    low, middle, high = np.sort(random.choice(cuts, 3, replace=False)).tolist()
    windows = [(low, middle), (middle, high), (low, high)]
    parts = [select(whole, from_ns=start, to_ns=end) for start, end in windows]

    for part, (start, end) in zip(parts, windows, strict=True):
        overview = summarise(part).overview
        assert overview.wall_ns == end - start
        assert all(0 <= (getattr(overview, name) or 0) <= end - start for name in TIMES)
        if overview.gpu_idle_ns is not None:
            assert (
                overview.gpu_busy_ns + overview.gpu_between_ns + overview.gpu_idle_ns == end - start
            )
    assert added(sums(parts[0]), sums(parts[1])) == sums(parts[2])
    assert sums(select(parts[2], to_ns=middle)) == sums(parts[0])
    halves = select(whole, to_ns=middle), select(whole, from_ns=middle)
    assert added(*map(sums, halves)) == sums(whole)


@pytest.mark.parametrize("name", ["part.pftrace", "part.json"])
def test_a_window_within_one_kernel_is_busy_and_shows_its_real_time(name, tmp_path):
    write_trace(select(timelines.showcase(), from_ns=at(630), to_ns=at(635)), tmp_path / name)
    summary = summarise(read_trace(tmp_path / name))
    overview, (kernel,) = summary.overview, summary.kernels
    assert (overview.wall_ns, overview.gpu_busy_ns, overview.wait_ns) == (5000, 5000, 5000)
    assert (kernel.name, kernel.count, kernel.total_ns, kernel.share) == ("reduce", 0, 5000, 1)
    assert kernel.median_ns == kernel.max_ns == 45_000


def test_a_window_in_which_nothing_ran_is_idle():
    whole = replace(timelines.showcase(), dropped_commands=0)
    overview = summarise(select(whole, from_ns=at(105), to_ns=at(108))).overview
    assert (overview.wall_ns, overview.gpu_busy_ns, overview.gpu_idle_ns) == (3000, 0, 3000)


def test_work_that_went_untimed_before_a_window_may_have_run_in_it():
    whole = replace(timelines.showcase(), dropped_commands=0)
    overview = summarise(select(whole, from_ns=at(680))).overview
    assert (overview.untimed_commands, overview.gpu_idle_ns) == (0, None)


def test_dropped_commands_count_only_where_tracing_had_stopped():
    whole = timelines.workload(4, 2)
    whole.dropped_commands, last_submit_ns = 7, int(whole.submissions.submit_ns[-1])
    assert select(whole, to_ns=last_submit_ns).dropped_commands == 0
    assert select(whole, from_ns=last_submit_ns).notices[0].count == 7


def test_a_label_lasts_from_its_first_command_to_its_last():
    overview = summarise(select(timelines.showcase(), label="filter", to_ns=at(390))).overview
    assert (overview.wall_ns, overview.gpu_busy_ns, overview.wait_ns) == (148_000,) * 3


@pytest.mark.parametrize(
    ("work", "kept"),
    [
        # A kernel or a copy, and the milliseconds that the queue stood idle before it.
        ("k0 k0 c1 c500 | k0", 3),  # a token, its readback, and the next request's upload
        ("k0 c1 c3 c1 | k1", 2),  # the same in a steady loop
        ("k0 c1 c1 | k500", 3),
        ("k0 k0 k500 | k0", 2),
        ("k0 k500", 1),
        ("k0 k9 k9 k9 | k0", 4),  # a phase of many round trips
        ("k0 k30 k30 k30", 4),
        ("c0 c2 c1 | k0", 3),  # a phase of uploads
        ("k0 k0 c1", 3),
        ("k0 K500 k0 | k0", 3),  # not waited for: the host compiled a pipeline in mid-graph
    ],
)
def test_an_unclosed_label_ends_before_the_idle_time(work, kept):
    words = work.replace("| ", "").split()
    count, stop = len(words), len(work.split("|")[0].split())
    end_ns = np.cumsum([int(word[1:]) + 1 for word in words]) * 10**6
    times = {"start_ns": end_ns - 10**6, "end_ns": end_ns}
    category = [Category.GPU_TRANSFER if w[0] == "c" else Category.GPU_DISPATCH for w in words]
    wait = [
        ABSENT if following[0] == "K" else row for row, following in enumerate([*words[1:], "k"])
    ]
    found = stop_before_idle(
        np.array([0]),
        np.array([stop]),
        Commands.of(count, **times, submission=range(count), category=category),
        Submissions.of(count, **times, submit_ns=times["start_ns"], queue=0, wait=wait),
        HostSlices.of(count, **times),
    )
    assert found.tolist() == [kept]


def test_presents_and_acquires_have_times_of_their_own():
    names = ["vkAcquireNextImageKHR", "vkQueuePresentKHR", "vkWaitForPresentKHR"]
    times = {"start_ns": [0, 10, 50], "end_ns": [7, 40, 55]}
    host = HostSlices.of(3, **times, thread=0, name=range(3), activity=Activity.PRESENT)
    summary = summarise(timelines.machine(strings=names, host=host))
    assert (summary.overview.acquire_ns, summary.overview.present_ns) == (7, 35)
    assert re.search(r"host presenting +35 ns.*\n +host acquiring +7 ns", str(summary))


@pytest.mark.parametrize(
    ("second", "shader_start_ns", "transfer_ns"),
    [
        (Category.GPU_TRANSFER, 50, 30),
        (Category.GPU_TRANSFER, 20, None),
        (Category.GPU_DRAW, 50, None),
    ],
)
def test_a_batch_of_nothing_but_transfers_is_transfer_time(second, shader_start_ns, transfer_ns):
    timeline = timelines.machine(
        strings=["work"], submissions=Submissions.of(1, submit_ns=0, queue=0)
    )
    timeline.commands = Commands.of(
        4,
        start_ns=[10, ABSENT, ABSENT, shader_start_ns],
        end_ns=[40, ABSENT, ABSENT, 60],
        category=[Category.GPU_BATCH, Category.GPU_TRANSFER, second, Category.GPU_DISPATCH],
        measure=[Measure.TIMESTAMPS, Measure.ENCLOSED, Measure.ENCLOSED, Measure.SHADER_CLOCK],
        parent=[ABSENT, 0, 0, ABSENT],
        submission=0,
        name=0,
    )
    assert overview_of(timeline).transfer_ns == transfer_ns


def test_a_trace_of_format_1_has_no_recording_time(tmp_path):
    write_trace(read_trace(ROOT / "tests/data/version-1.pftrace"), tmp_path / "again.pftrace")
    assert summarise(read_trace(tmp_path / "again.pftrace")).overview.record_ns is None
    assert summarise(timelines.showcase()).overview.record_ns == 22_000
