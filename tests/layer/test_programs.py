"""Command buffers, commands, render passes and names, traced from real programs."""

import hashlib

import numpy as np
import pytest

from tests.native.build import shaders
from tests.support.faults import drawing_at_once, faulty
from tests.support.harness import (
    LOCAL_SIZE,
    NEWEST,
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


def assert_one_after_another(commands):
    assert (commands.start_ns[1:] >= commands.end_ns[:-1]).all()
    assert (commands.end_ns > commands.start_ns).all()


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


def traced_passes(stack, command, draws, *options, **how):
    result = record(stack, command, *options, **how)
    check_accounts(result.timeline, dispatches=4, transfers=2, draws=draws)
    # Mesa 22 paints every view of a multiview pass into the first layer.
    if result.facts["painted"] != draws:
        assert result.facts == run(stack, command, **how).facts
    timeline = result.timeline
    assert rows(timeline).timed.all()
    assert_one_after_another(timeline.commands.take(timeline.commands.in_totals))
    drawn = rows(timeline, Category.GPU_DRAW)
    assert (timeline.commands.category[drawn.parent] == Category.GPU_PASS).all()
    assert not drawn.in_totals.any()
    return timeline


@pytest.mark.gpu
@pytest.mark.parametrize(("aliases", "view_mask"), [(0, 0), (1, 0b101)], ids=["core", "KHR-views"])
def test_draws_in_every_kind_of_pass(routed, aliases, view_mask):
    command = case("passes", "passes", aliases, view_mask)
    timeline = traced_passes(routed, command, 248, COMMANDS, **drawing_at_once(routed))
    passes, draws = rows(timeline, Category.GPU_PASS), rows(timeline, Category.GPU_DRAW)
    names = ["vkCmdBeginRenderPass", "vkCmdBeginRenderPass2", *["vkCmdBeginRendering"] * 2]
    assert texts(timeline, passes.command) == names * 2 and passes.timed.all()
    assert np.unique(draws.parent, return_counts=True)[1].tolist() == [48, 48, 20, 8] * 2
    kinds = ["vkCmdDraw", "vkCmdDrawIndexed", "vkCmdDrawIndirect", "vkCmdDrawIndexedIndirect"]
    assert texts(timeline, draws.command[:40]) == kinds * 10
    assert measures(timeline, Category.GPU_DRAW) == {TIMED: 212, ENCLOSED: 36}
    timed = draws.take(draws.timed)
    assert (timed.start_ns >= timeline.commands.start_ns[timed.parent]).all()
    assert (timed.end_ns <= timeline.commands.end_ns[timed.parent]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("timing", ["auto", "batches"])
def test_passes_are_timed_and_not_their_draws(stack, timing):
    timeline = traced_passes(stack, case("passes", "passes"), 248, f"--timing={timing}")
    assert measures(timeline, Category.GPU_PASS) == {TIMED: 8}
    assert measures(timeline, Category.GPU_DRAW) == {ENCLOSED: 248}


@pytest.mark.parametrize("timing", ["commands", "shader"])
@pytest.mark.parametrize("driver", [13, 18], ids=["lavapipe", "Turnip"])
def test_no_draw_has_a_time_where_the_driver_would_give_it_to_another(driver, timing):
    how = faulty(driver=driver)
    timeline = traced_passes(NEWEST, case("passes", "passes"), 248, f"--timing={timing}", **how)
    assert measures(timeline, Category.GPU_PASS) == {TIMED: 8}
    assert measures(timeline, Category.GPU_DRAW) == {ENCLOSED: 248}


@pytest.mark.gpu
@pytest.mark.parametrize("timing", ["auto", "commands", "batches"])
def test_kernels_after_a_pass_keep_their_own_times(stack, timing):
    timeline = record(stack, case("passes", "kernels_after_a_pass"), f"--timing={timing}").timeline
    check_accounts(timeline, dispatches=15, transfers=2 + 5, draws=5)
    clears = rows(timeline, Category.GPU_TRANSFER).take(slice(1, -1))
    assert (timeline.commands.category[clears.parent] == Category.GPU_PASS).all()
    before_ns, long_ns, after_ns = np.median(rows(timeline).duration_ns.reshape(5, 3), axis=0)
    assert long_ns > 3 * max(before_ns, after_ns)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", [0, 2], ids=["primaries", "secondaries"])
def test_a_pass_suspended_across_three_buffers(routed, variant):
    command = case("passes", "suspended", variant)
    timeline = traced_passes(routed, command, 12, COMMANDS, **drawing_at_once(routed))
    assert measures(timeline, Category.GPU_PASS) == {TIMED: 6}
    assert measures(timeline, Category.GPU_DRAW) == {TIMED: 12}


@pytest.mark.gpu
def test_a_suspended_pass_twice_in_a_batch_reports_what_cannot_be_timed(stack):
    result = record(stack, case("passes", "suspended", 1), COMMANDS, **drawing_at_once(stack))
    check_accounts(result.timeline, dispatches=4, transfers=2, draws=result.facts["painted"])
    draws = rows(result.timeline, Category.GPU_DRAW)
    assert draws.measure.tolist() == ([TIMED] + [Measure.FORBIDDEN] * 5) * 2
    assert "Vulkan allows no timestamp" in result.stderr


@pytest.mark.gpu
def test_a_suspended_pass_of_secondaries_leaves_room_only_around_its_draws(stack):
    # The 1.4 validation layer takes these draws to be in the gap, even without vktrace.
    command = case("passes", "suspended", 3)
    how = {"validate": stack.api < (1, 4), **drawing_at_once(stack)}
    timeline = traced_passes(stack, command, 12, COMMANDS, **how)
    assert measures(timeline, Category.GPU_PASS) == {Measure.FORBIDDEN: 6}
    assert measures(timeline, Category.GPU_DRAW) == {TIMED: 12}


@pytest.mark.gpu
def test_labels_span_buffers_and_submissions(stack):
    timeline = traced(stack, case("names", "spanning_labels"))
    labels, commands = timeline.labels, timeline.commands
    frame, step, inner = texts(timeline, labels.name)
    assert (frame, step) == ("frame", "step") and inner.startswith('inner "')
    assert (labels.first_command.tolist(), labels.last_command.tolist()) == ([0, 1, 3], [6, 5, 4])
    assert (labels.start_ns == commands.start_ns[labels.first_command]).all()
    assert (labels.end_ns == commands.end_ns[labels.last_command]).all()
    assert texts(timeline, timeline.submissions.name) == [None, "middle", None]
    assert [queue.name for queue in timeline.queues] == ["main queue"]


@pytest.mark.gpu
@pytest.mark.parametrize("on_queue", [0, 1], ids=["in-buffer", "on-queue"])
def test_ten_thousand_open_labels_do_not_nest(stack, on_queue):
    timeline = traced(stack, case("names", "open_labels", on_queue), validate=False)
    labels = timeline.labels
    assert labels.first_command.tolist() == labels.last_command.tolist() == list(range(10_000))


@pytest.mark.gpu
def test_kernels_take_the_best_name_on_offer(stack, tmp_path):
    for name, shader in {"tally": "count.comp", "ignored": "names.spvasm"}.items():
        (tmp_path / f"{name}.spv").write_bytes((shaders() / f"{shader}.spv").read_bytes())
    plain, filed = (
        traced(stack, case("names", "kernels"), *options)
        for options in ([], ["--shaders", tmp_path])
    )
    kernels = [plain.kernels[row] for row in plain.commands.kernel]
    assert [(kernel.named_by, kernel.name) for kernel in kernels] == [
        ("pipeline", "a pipeline"),
        ("module", "a module"),
        ("hash", f"kernel {kernels[2].hash}"),
        ("entry", "gather"),
        ("source", "softmax.comp"),
        ("hash", f"kernel {kernels[5].hash}"),
    ]
    assert kernels[2].hash != kernels[5].hash and kernels[3].local_size == (4, 4, 2)
    names = texts(plain, plain.commands.name)
    assert names == [kernel.name for kernel in kernels]
    names[2:4] = "tally", "ignored:gather"
    assert texts(filed, filed.commands.name) == names


@pytest.mark.gpu
@pytest.mark.newest
def test_inline_modules_and_shader_objects(stack):
    timeline = traced(stack, case("names", "sources"))
    assert measures(timeline) == {CLOCK: 3}
    kernels = [timeline.kernels[row] for row in timeline.commands.kernel]
    assert [kernel.name for kernel in kernels[1:]] == ["inline", "object"]
    digest = hashlib.sha256((shaders() / "count.comp.spv").read_bytes()).hexdigest()
    assert {(kernel.code_sha256, kernel.hash) for kernel in kernels} == {(digest, kernels[0].hash)}
