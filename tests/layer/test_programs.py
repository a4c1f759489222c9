"""Command buffers, dispatches and transfers, traced from real programs."""

import numpy as np
import pytest

from tests.support.harness import (
    LOCAL_SIZE,
    assert_one_after_another,
    case,
    check_accounts,
    measures,
    record,
    rows,
    run,
    texts,
    traced,
)
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT
from vktrace.timeline.model import Activity, Category, Measure, State, Trait

CLOCK, TIMED, ENCLOSED = Measure.SHADER_CLOCK, Measure.TIMESTAMPS, Measure.ENCLOSED
COMMANDS = "--timing=commands"
spellings = pytest.mark.parametrize("aliases", [0, 1], ids=["core", "KHR"])


def notice_counts(stack, timeline):
    usual = ("uncalibrated", "timestamps") if stack.basic else ()
    return [(notice.kind, notice.count) for notice in timeline.notices if notice.kind not in usual]


def test_the_harness_notices_a_synchronisation_hazard(stack):
    with pytest.raises(AssertionError, match="SYNC-HAZARD-WRITE-AFTER-WRITE"):
        record(stack, case("buffers", "hazard"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("minor", "route"),
    [(0, "copy"), (0, "host"), (1, "host"), (2, "copy"), (3, "host"), (4, "copy")],
)
def test_every_run_of_a_buffer_is_timed_on_each_vulkan_version(stack, minor, route):
    routed = stack.on(route)
    timeline = traced(routed, case("buffers", "resubmitted", 3, 5, minor))
    assert measures(timeline) == {stack.by_default: 15}
    assert timeline.commands.submission.tolist() == np.repeat(range(5), 3).tolist()
    assert_one_after_another(timeline.commands)
    (device,) = timeline.devices
    assert device.clock == ("bounds" if stack.basic else "calibrated")
    assert device.validated == bool(routed.validation) and device.software != stack.gpu
    if device.name.startswith(("llvmpipe", "NVIDIA")):
        assert 0 < device.compute_units < 1024
    assert device.api_version == f"1.{minor}" or (1, minor) > routed.api or stack.basic
    assert not notice_counts(stack, timeline) and not timeline.partial


@pytest.mark.gpu
def test_100_000_dispatches_in_one_buffer(routed):
    timeline = traced(routed, case("buffers", "resubmitted", 100_000, 1), validate=False)
    assert measures(timeline) == {routed.by_default: 100_000}
    assert_one_after_another(timeline.commands)


@pytest.mark.gpu
def test_secondaries_are_timed_and_repeated_ones_enclosed(routed):
    timeline = traced(routed, case("buffers", "secondaries"), COMMANDS)
    assert rows(timeline).measure.tolist() == ([TIMED] * 6 + [ENCLOSED] * 8 + [TIMED]) * 3
    assert measures(timeline, Category.GPU_BATCH) == {TIMED: 6}
    assert_one_after_another(timeline.commands.take(timeline.commands.timed))
    assert notice_counts(routed, timeline) == [("enclosed", 24)]


@pytest.mark.newest
def test_nested_secondaries(routed):
    timeline = traced(routed, case("buffers", "nested_secondaries"))
    assert measures(timeline) == {CLOCK: 8}
    assert_one_after_another(timeline.commands)


@pytest.mark.gpu
def test_simultaneous_use_also_twice_in_a_batch(routed):
    timeline = traced(routed, case("buffers", "simultaneous"))
    assert measures(timeline) == {routed.by_default: 100}
    assert np.bincount(timeline.commands.submission).tolist() == [2, 1, 1] * 25
    assert_one_after_another(timeline.commands)


@pytest.mark.gpu
def test_simultaneous_use_behind_a_wait_that_is_signalled_later(routed):
    result = record(routed, case("buffers", "simultaneous", 1))
    timeline = result.timeline
    check_accounts(timeline, result.facts["dispatches"])
    assert measures(timeline) == {routed.by_default: 100} and result.facts["early"] == 0
    assert_one_after_another(timeline.commands)
    signal_ns = result.facts["signal_ns"]
    assert timeline.submissions.submit_ns.max() < signal_ns
    assert timeline.commands.start_ns.min() >= signal_ns - timeline.devices[0].clock_error_ns


@pytest.mark.gpu
def test_every_kind_of_reset(routed):
    timeline = traced(routed, case("buffers", "resets"))
    assert measures(timeline) == {routed.by_default: 45}
    assert timeline.commands.groups_x.tolist() == np.repeat(range(10), range(10)).tolist()
    assert_one_after_another(timeline.commands)


def test_runs_that_end_unseen_keep_their_own_times(stack):
    timeline = traced(stack.on("host"), case("buffers", "unseen_completions"), validate=False)
    assert measures(timeline) == {stack.by_default: 30}
    assert_one_after_another(timeline.commands)


@pytest.mark.gpu
def test_empty_calls_batches_and_buffers(routed):
    timeline = traced(routed, case("buffers", "empty"))
    assert timeline.submissions.state.tolist() == [State.UNTIMED, State.UNTIMED, State.FINISHED]
    assert measures(timeline) == {routed.by_default: 2}


@pytest.mark.gpu
@pytest.mark.statistics
def test_the_programs_own_queries_keep_working(routed):
    result = record(routed, case("buffers", "own_queries"))
    assert result.facts == {"dispatches": 12, "invocations": 3 * 2 * 32}
    assert measures(result.timeline) == {CLOCK: 12}


@pytest.mark.gpu
@pytest.mark.statistics
def test_read_only_structure_chains_gain_the_layers_features(stack):
    timeline = traced(stack, case("buffers", "read_only_chains"), "--counters", "--timing=shader")
    assert measures(timeline) == {Measure.SHADER_CLOCK: 6}
    assert timeline.commands.invocations.tolist() == [32] * 6


@pytest.mark.gpu
@spellings
def test_direct_indirect_and_base_dispatches(stack, aliases):
    timeline = traced(stack, case("commands", "dispatches", aliases))
    commands = timeline.commands
    assert measures(timeline) == {stack.by_default: 12}
    names = ["vkCmdDispatch", "vkCmdDispatchIndirect", *["vkCmdDispatchBase"] * 2]
    assert texts(timeline, commands.command) == names * 3
    shapes = np.column_stack([commands.groups_x, commands.groups_y, commands.groups_z])
    assert shapes.tolist() == [[2, 3, 4], [ABSENT] * 3, [7, 2, 1], [2, 2, 1]] * 3
    assert (commands.invocations == ABSENT).all()


@pytest.mark.gpu
@pytest.mark.parametrize("option", ["--timing=auto", "--timing=shader", "--inspect"])
def test_a_base_workgroup_means_what_it_does_untraced(stack, option):
    command = case("commands", "dispatches")
    facts = record(stack, command, option).facts
    assert facts == run(stack, command).facts
    assert facts["furthest"] == 32 * LOCAL_SIZE - 1 or not stack.gpu


@pytest.mark.newest
def test_images_that_the_host_copies_show_as_host_time(stack):
    timeline = traced(stack, case("commands", "host_copies"))
    copies = timeline.host.take(timeline.host.activity == Activity.COPY)
    assert texts(timeline, copies.name) == ["vkCopyMemoryToImage", "vkCopyImageToMemory"]
    assert summarise(timeline).overview.copy_ns == (copies.end_ns - copies.start_ns).sum() > 0


@pytest.mark.gpu
@spellings
def test_transfers_and_their_bytes(stack, aliases):
    timeline = traced(stack, case("commands", "transfers", aliases))
    commands, texels = timeline.commands, 16 * 16 * 3
    assert list(zip(texts(timeline, commands.name), commands.bytes.tolist(), strict=True)) == [
        ("vkCmdFillBuffer", 64),
        ("vkCmdFillBuffer", 4000),
        ("vkCmdUpdateBuffer", 12),
        ("vkCmdCopyBuffer", 123),
        ("vkCmdCopyBuffer2", 77),
        ("vkCmdClearColorImage", texels * 4),
        ("vkCmdClearColorImage", texels * 4 * 4),
        ("vkCmdClearDepthStencilImage", texels * 2),
        ("vkCmdCopyBufferToImage", 3 * 5 * 2 * 4),
        ("vkCmdCopyBufferToImage2", 2 * 2 * 4),
        ("vkCmdCopyImage", 4 * 4 * 4),
        ("vkCmdCopyImage2", 5 * 5 * 2 * 4),
        ("vkCmdBlitImage", 8 * 6 * 4),
        ("vkCmdBlitImage2", 3 * 3 * 2 * 4),
        ("vkCmdResolveImage", 6 * 6 * 4),
        ("vkCmdResolveImage2", 7 * 7 * 4),
        ("vkCmdCopyImageToBuffer", 16 * 16 * 2),
        ("vkCmdCopyImageToBuffer2", 4),
    ]
    assert measures(timeline, Category.GPU_TRANSFER) == {TIMED: 18}
    assert_one_after_another(commands)


@pytest.mark.gpu
def test_commands_that_could_overlap_are_timed_alone_and_marked(stack):
    timeline = traced(stack, case("commands", "groups"), COMMANDS)
    assert measures(timeline) == {TIMED: 18}
    serialised = timeline.commands.traits & Trait.SERIALISED != 0
    assert timeline.commands.groups_x[serialised].tolist() == [3, 4, 7, 8, 9] * 2
    assert_one_after_another(timeline.commands)


@pytest.mark.gpu
@spellings
def test_batches_mode_stamps_only_at_the_programs_barriers(stack, aliases):
    timeline = traced(stack, case("commands", "groups", aliases), "--timing=batches")
    parents = rows(timeline).parent[:9].tolist()
    assert parents == [ABSENT, 1, 1, 1, ABSENT, 6, 6, 6, 6]
    assert measures(timeline) == {TIMED: 4, ENCLOSED: 14}
    assert measures(timeline, Category.GPU_BATCH) == {TIMED: 4}
    assert not (timeline.commands.traits & Trait.SERIALISED).any()
    assert_one_after_another(timeline.commands.take(timeline.commands.timed))
