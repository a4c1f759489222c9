"""Commands that conditional rendering discards are in no figure."""

import pytest

from tests.support.faults import assert_told, drawing_at_once, faulty, notices
from tests.support.harness import NEWEST, case, check_accounts, record, rows
from vktrace.columns import ABSENT, has_bits
from vktrace.layer.quirks import Driver
from vktrace.timeline.model import Category, Trait

pytestmark = pytest.mark.statistics
WORKGROUPS_RECORDED = [1, 2, 2, 3] * 3
WORKGROUPS_THAT_RAN = [1, 3, 1, 2, 2, 1, 3]
DRAWS_THAT_RAN = 5
STAMPED = ("--timing=batches", "--timing=commands")


def conditions(stack, option, **how):
    """Returns the run and its dispatches, once those are checked."""
    result = record(stack, case("passes", "conditions"), option, **how)
    print(result.output, result.timeline.commands)
    assert result.facts["painted"] == DRAWS_THAT_RAN
    assert result.facts["dispatches"] == len(WORKGROUPS_THAT_RAN)
    dispatches = rows(result.timeline)
    assert dispatches.timed.all()
    # NVIDIA's driver counts a dispatch's invocations even if it is discarded.
    on_nvidia = stack.gpu or how.get("env", {}).get("FAULT_DRIVER") == f"{Driver.NVIDIA:d}"
    marked = has_bits(dispatches.traits, Trait.CONDITIONAL)
    if on_nvidia and option in STAMPED:
        assert dispatches.groups_x.tolist() == WORKGROUPS_RECORDED
        assert (marked == (dispatches.groups_x > 1)).all()
    else:
        assert dispatches.groups_x.tolist() == WORKGROUPS_THAT_RAN and not marked.any()
    return result, dispatches


@pytest.mark.gpu
@pytest.mark.parametrize("option", ["--timing=auto", "--timing=batches"])
def test_discarded_dispatches_go_and_draws_with_no_time_are_marked(stack, option):
    result, dispatches = conditions(stack, option)
    timeline = result.timeline
    check_accounts(timeline, dispatches=len(dispatches), transfers=2, draws=9)
    marked = has_bits(rows(timeline, Category.GPU_DRAW).traits, Trait.CONDITIONAL)
    assert marked.tolist() == [False, True, True] * 3
    marked_dispatches = has_bits(dispatches.traits, Trait.CONDITIONAL).sum()
    assert_told(result, "conditional", count=6 + marked_dispatches)
    assert (rows(timeline, Category.GPU_PASS).vertices == ABSENT).all()
    assert (timeline.commands.invocations == ABSENT).all()


@pytest.mark.gpu
@pytest.mark.newest  # Mesa 22 cannot pass for a driver that stamps draws, and time kernels too
@pytest.mark.parametrize(
    "option", ["--timing=commands", "--timing=shader", "--counters", "--inspect"]
)
def test_discarded_draws_go_where_draws_are_timed_or_counted(stack, option):
    result, dispatches = conditions(stack, option, **drawing_at_once(stack))
    timeline = result.timeline
    check_accounts(timeline, dispatches=len(dispatches), transfers=2, draws=DRAWS_THAT_RAN)
    assert_told(result, "discarded", count=len(WORKGROUPS_RECORDED) - len(dispatches) + 4)
    assert "uncounted" not in notices(timeline)
    assert rows(timeline, Category.GPU_PASS).vertices.tolist() == [3, 9, 3]


@pytest.mark.parametrize("option", ["--timing=commands", "--inspect"])
def test_no_count_is_believed_of_a_driver_that_counts_discarded_dispatches(option):
    result, _ = conditions(NEWEST, option, **faulty(driver=f"{Driver.NVIDIA:d}"))
    assert ("conditional" in notices(result.timeline)) == (option in STAMPED)
