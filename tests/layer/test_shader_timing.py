"""`--timing shader`, traced from real programs."""

import sys

import numpy as np
import pytest

from tests.support.harness import case, check_accounts, measures, record, rows, run, traced
from vktrace.timeline.model import Category, Measure, Trait

pytestmark = pytest.mark.rewriting
SHADER = "--timing=shader"
either_probe = pytest.mark.parametrize("timing", ["--timing=auto", SHADER])
CLOCK, STAMPS = Measure.SHADER_CLOCK, Measure.TIMESTAMPS
REMOVE_THE_REWRITER = """
import os, pathlib, sys
from vktrace.capture.records import Control
control = pathlib.Path(os.environ["VKTRACE_CAPTURE"], "control").read_bytes()
os.unlink(Control.from_buffer_copy(control).rewriter_socket)
os.execv(sys.argv[1], sys.argv[1:])
"""


def kernel(name, groups=(1, 1), rounds=1, dispatches=1, barriers=True, runs=1):
    return case("kernels", name, *groups, rounds, dispatches, int(barriers), runs)


def fallbacks(timeline):
    return [timeline.kernels[row].fallback for row in rows(timeline).kernel]


def assert_one_after_another(timeline):
    commands = timeline.commands.take(timeline.commands.timed)
    assert (commands.start_ns[1:] >= commands.end_ns[:-1]).all()


@pytest.mark.gpu
def test_results_are_identical_and_every_workgroup_is_seen(stack):
    command = kernel("reduce", (40, 1), rounds=50, dispatches=3, runs=4)
    result = record(stack, command, SHADER)
    assert result.facts == run(stack, command).facts
    timeline, groups = result.timeline, result.timeline.workgroups
    check_accounts(timeline, 12)
    assert measures(timeline) == {CLOCK: 12} and not timeline.notices
    assert np.bincount(groups.command).tolist() == [40] * 12
    assert (groups.start_ns >= timeline.commands.start_ns[groups.command]).all()
    assert (groups.end_ns <= timeline.commands.end_ns[groups.command]).all()
    assert_one_after_another(timeline)


@pytest.mark.gpu
def test_dispatches_without_barriers_are_told_apart_and_not_serialised(stack):
    timeline = traced(stack, case("commands", "groups"), SHADER)
    assert measures(timeline) == {CLOCK: 18}
    assert not (timeline.commands.traits & Trait.SERIALISED).any()
    assert np.bincount(timeline.workgroups.command).tolist() == list(range(1, 10)) * 2


@pytest.mark.gpu
def test_indirect_and_base_dispatches(stack):
    timeline = traced(stack, case("commands", "dispatches"), SHADER)
    assert measures(timeline) == {CLOCK: 12}
    groups = [24, 5, 14, 4, 24, 10, 14, 4, 24, 15, 14, 4]
    assert np.bincount(timeline.workgroups.command).tolist() == groups


@pytest.mark.gpu
def test_simultaneous_use_gets_a_span_for_each_run(routed):
    timeline = traced(routed, case("buffers", "simultaneous", 1), SHADER)
    assert measures(timeline) == {CLOCK: 100}
    assert_one_after_another(timeline)


@pytest.mark.gpu
def test_slots_are_reused_after_resets(stack):
    timeline = traced(stack, case("buffers", "resets"), SHADER)
    assert measures(timeline) == {CLOCK: 45}
    assert (np.bincount(timeline.workgroups.command) == timeline.commands.groups_x).all()


@pytest.mark.gpu
@either_probe
def test_secondaries_read_the_clock_on_every_run(routed, timing):
    timeline = traced(routed, case("buffers", "secondaries"), timing)
    assert measures(timeline) == {CLOCK: 45} and len(timeline.commands) == 45
    assert_one_after_another(timeline)


@pytest.mark.gpu
def test_draws_and_transfers_keep_their_timestamps(stack):
    result = record(stack, case("passes", "suspended"), SHADER)
    check_accounts(result.timeline, dispatches=4, transfers=2, draws=result.facts["painted"])
    assert measures(result.timeline) == {CLOCK: 4}
    drawn = STAMPS if stack.gpu else Measure.ENCLOSED  # lavapipe defers its draws
    assert measures(result.timeline, Category.GPU_DRAW) == {drawn: 12}
    assert measures(result.timeline, Category.GPU_TRANSFER) == {STAMPS: 2}


@pytest.mark.gpu
def test_full_push_constants_lend_unread_words_and_keep_their_values(stack):
    assert measures(traced(stack, case("kernels", "full_push_constants"))) == {CLOCK: 3}


@pytest.mark.gpu
@pytest.mark.newest
def test_inline_modules_and_shader_objects_are_rewritten(stack):
    timeline = traced(stack, case("names", "sources"), SHADER)
    assert measures(timeline) == {CLOCK: 3} and len(timeline.workgroups) == 3


@pytest.mark.gpu
def test_vulkan_1_0_is_enough(stack):
    timeline = traced(stack, case("buffers", "resubmitted", 3, 5, 0), SHADER)
    assert measures(timeline) == {CLOCK: 15}


def test_a_rewriter_that_is_gone_leaves_timestamps(stack):
    command = [sys.executable, "-c", REMOVE_THE_REWRITER, *case("buffers", "resubmitted")]
    timeline = traced(stack, command, SHADER)
    assert measures(timeline) == {STAMPS: 15}
    assert set(fallbacks(timeline)) == {"the rewriter was too slow or gone"}


@pytest.mark.gpu
def test_a_huge_dispatch_is_sampled_and_says_so(stack):
    timeline = traced(stack, kernel("spin", (2000, 1000 if stack.gpu else 150)), SHADER)
    commands, groups = timeline.commands, timeline.workgroups
    assert measures(timeline) == {CLOCK: 1} and commands.traits[0] & Trait.SAMPLED
    assert 256 <= len(groups) <= 1024
    covered_ns = groups.end_ns.max() - groups.start_ns.min()
    assert 0.5 < covered_ns / commands.duration_ns[0] <= 1, (covered_ns, commands.duration_ns)


@pytest.mark.gpu
def test_late_dispatches_of_a_long_buffer_keep_enough_entries(stack):
    timeline = traced(stack, kernel("spin", (2048, 1), rounds=0, dispatches=400), SHADER)
    kept = np.bincount(timeline.workgroups.command).tolist()
    assert kept == [512] * 128 + [256] * 272


@pytest.mark.gpu
@pytest.mark.newest
def test_a_buffer_with_too_many_slots_goes_on_with_timestamps(stack):
    command = kernel("spin", (257, 1), rounds=0, dispatches=8200)
    timeline = traced(stack, command, SHADER, validate=False)
    assert measures(timeline) == {CLOCK: 8177, STAMPS: 23}
    assert [(notice.kind, notice.count) for notice in timeline.notices] == [("no_slot", 23)]
    assert_one_after_another(timeline)


@pytest.mark.gpu
def test_one_slow_workgroup_stands_out(stack):
    timeline = traced(stack, kernel("straggler", (64, 1), rounds=15_000, runs=9), SHADER)
    groups = timeline.workgroups
    times_ns = np.sort((groups.end_ns - groups.start_ns).reshape(9, 64))
    slowest_ns, next_ns = np.median(times_ns[:, :-3:-1], axis=0)
    assert slowest_ns > 10 * next_ns, (slowest_ns, next_ns)
    assert (timeline.commands.duration_ns >= times_ns[:, -1]).all()


@pytest.mark.gpu_only
@either_probe
def test_independent_kernels_overlap(stack, timing):
    command = kernel("spin", (4, 1), rounds=10_000, dispatches=8, barriers=False, runs=9)
    timeline = traced(stack, command, timing, validate=False)
    assert measures(timeline) == {CLOCK: 72}
    busy_ns = timeline.commands.duration_ns.reshape(9, 8).sum(axis=1)
    at_once = busy_ns / (timeline.submissions.end_ns - timeline.submissions.start_ns)
    print(f"kernels at once in each run: {at_once.round(2)}")
    assert np.median(at_once) > 4
