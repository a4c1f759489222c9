"""Commands that conditional rendering discards are in no figure."""

import pytest

from tests.support.faults import assert_told, drawing_at_once, notices
from tests.support.harness import case, check_accounts, record, rows
from vktrace.columns import ABSENT
from vktrace.timeline.model import Category, Trait

pytestmark = [pytest.mark.gpu, pytest.mark.statistics]
WORKGROUPS_THAT_RAN = [1, 3, 1, 2, 2, 1, 3]
DRAWS_THAT_RAN = 5


def conditions(stack, *options, **how):
    result = record(stack, case("passes", "conditions"), *options, **how)
    assert result.facts["painted"] == DRAWS_THAT_RAN
    assert result.facts["dispatches"] == len(WORKGROUPS_THAT_RAN)
    dispatches = rows(result.timeline)
    assert dispatches.groups_x.tolist() == WORKGROUPS_THAT_RAN and dispatches.timed.all()
    return result


@pytest.mark.parametrize("option", ["--timing=auto", "--timing=batches"])
def test_discarded_dispatches_go_and_draws_with_no_time_are_marked(stack, option):
    result = conditions(stack, option)
    timeline = result.timeline
    check_accounts(timeline, dispatches=7, transfers=2, draws=9)
    assert_told(result, "discarded", count=5)
    assert_told(result, "conditional", count=6)
    marked = rows(timeline, Category.GPU_DRAW).traits & Trait.CONDITIONAL != 0
    assert marked.tolist() == [False, True, True] * 3
    assert (rows(timeline, Category.GPU_PASS).vertices == ABSENT).all()
    assert (timeline.commands.invocations == ABSENT).all()


@pytest.mark.newest  # Mesa 22 cannot pass for a driver that stamps draws, and time kernels too
@pytest.mark.parametrize(
    "option", ["--timing=commands", "--timing=shader", "--counters", "--inspect"]
)
def test_discarded_draws_go_where_draws_are_timed_or_counted(stack, option):
    result = conditions(stack, option, **drawing_at_once(stack))
    timeline = result.timeline
    check_accounts(timeline, dispatches=7, transfers=2, draws=DRAWS_THAT_RAN)
    assert_told(result, "discarded", count=9)
    assert not {"conditional", "uncounted"} & set(notices(timeline))
    assert rows(timeline, Category.GPU_PASS).vertices.tolist() == [3, 9, 3]
