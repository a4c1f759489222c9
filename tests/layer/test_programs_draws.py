"""Render passes and their draws, traced from real programs."""

import numpy as np
import pytest

from tests.support.faults import drawing_at_once, faulty
from tests.support.harness import (
    NEWEST,
    assert_one_after_another,
    case,
    check_accounts,
    measures,
    record,
    rows,
    run,
    texts,
)
from vktrace.timeline.model import Category, Measure

TIMED, ENCLOSED = Measure.TIMESTAMPS, Measure.ENCLOSED
COMMANDS = "--timing=commands"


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
