"""Counters, traced from real programs."""

import numpy as np
import pytest

from tests.support.faults import faulty
from tests.support.harness import LOCAL_SIZE, case, check_accounts, record, rows, traced
from vktrace.columns import ABSENT
from vktrace.timeline.model import Category


def on_old_lavapipe(timeline):
    """Debian 12's. What the system's driver is depends on the distribution."""
    return "Mesa 22." in timeline.devices[0].driver


@pytest.mark.gpu
@pytest.mark.statistics
def test_invocations_are_workgroups_times_local_size_on_every_run(routed):
    timeline = traced(routed, case("commands", "dispatches"), "--counters")
    groups = [24, 5, 14, 4, 24, 10, 14, 4, 24, 15, 14, 4]
    assert timeline.commands.invocations.tolist() == [count * LOCAL_SIZE for count in groups]


@pytest.mark.gpu
@pytest.mark.statistics
def test_invocations_under_simultaneous_use(stack):
    command = case("buffers", "simultaneous", 1)
    timeline = traced(stack, command, "--counters", "--timing=commands")
    assert timeline.commands.invocations.tolist() == [LOCAL_SIZE] * 100


@pytest.mark.parametrize("could_race", [False, True])
@pytest.mark.statistics
def test_by_default_a_buffer_that_could_race_holds_no_query(stack, could_race):
    how = faulty(queues=1) if could_race else {}
    timeline = traced(stack, case("buffers", "simultaneous", 1), "--counters", **how)
    assert rows(timeline).invocations.tolist() == [ABSENT if could_race else LOCAL_SIZE] * 100
    assert any("invocation" in notice.message for notice in timeline.notices) == could_race


@pytest.mark.gpu
@pytest.mark.statistics
def test_invocations_in_secondaries_are_absent_only_where_they_repeat(stack):
    timeline = traced(stack, case("buffers", "secondaries"), "--counters")
    expected = [LOCAL_SIZE] * 6 + [ABSENT] * 8 + [LOCAL_SIZE]
    if on_old_lavapipe(timeline):  # which crashes on a query in some states that secondaries leave
        expected[1:] = [ABSENT] * 14
    assert rows(timeline).invocations.tolist() == expected * 3


@pytest.mark.gpu
@pytest.mark.statistics
def test_the_programs_own_statistics_come_first(routed):
    result = record(routed, case("buffers", "own_queries"), "--counters")
    assert result.facts == {"dispatches": 12, "invocations": 3 * 2 * LOCAL_SIZE}
    expected = [LOCAL_SIZE, ABSENT, ABSENT, LOCAL_SIZE]
    assert result.timeline.commands.invocations.tolist() == expected * 3


@pytest.mark.gpu
@pytest.mark.statistics
def test_draws_count_their_vertices_and_fragments(routed):
    result = record(routed, case("passes", "passes"), "--counters", "--timing=commands")
    check_accounts(result.timeline, dispatches=4, transfers=2, draws=result.facts["painted"])
    draws = rows(result.timeline, Category.GPU_DRAW)
    # The 36 draws in secondaries for simultaneous use can have no query.
    counted = draws.invocations[draws.invocations != ABSENT]
    assert len(counted) == len(draws) - 36
    # Drivers may run more invocations than there are vertices and texels.
    assert counted.min() >= 3 + 16 * 16, np.unique(counted)


@pytest.mark.gpu
def test_memory_tracks_follow_the_programs_allocations(stack):
    timeline = traced(stack, case("commands", "memory"), "--counters")
    tracks = {
        (track.kind, track.name.split()[1]): timeline.counters.value[timeline.counters.track == row]
        for row, track in enumerate(timeline.counter_tracks)
    }
    steps = {
        heap: [step for step in (np.diff(values) / 2**20).tolist() if abs(step) >= 1]
        for (kind, heap), values in tracks.items()
        if kind == "allocated" and values[-1] == 0
    }
    (heap,) = (heap for heap in steps if steps[heap])
    assert steps[heap] == [1, 2, 4, -2, 8, -1, -4, -8]
    if on_old_lavapipe(timeline) or stack.basic:
        assert ("usage", heap) not in tracks
        assert any("VK_EXT_memory_budget" in notice.message for notice in timeline.notices)
    else:
        assert tracks["budget", heap].min() > 0 and tracks["usage", heap].max() > 0
    if stack.gpu:
        assert np.ptp(tracks["usage", heap]) >= 8 * 2**20, tracks


@pytest.mark.gpu_only
def test_a_heavy_kernel_has_more_registers_than_a_light_one(stack):
    timeline = traced(stack, case("kernels", "heavy", 1, 1, 10), "--counters")
    heavy = timeline.kernels[timeline.commands.kernel[0]]
    light = next(kernel for kernel in timeline.kernels if kernel is not heavy)
    names = [name for name in heavy.statistics if "regist" in name.lower() or "GPR" in name]
    print(heavy.statistics, light.statistics)
    assert max(light.statistics.values()) < 2**20
    assert any(heavy.statistics[name] > light.statistics[name] for name in names)
