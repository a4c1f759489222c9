"""Barriers in every trace; and under --inspect, what commands touch and which barriers could go."""

import json
import re

import numpy as np
import pytest

from tests.support import plans
from tests.support.harness import record, rows, run, texts
from tests.support.plans import (
    ALIAS,
    APART,
    BLOCK,
    SHADER_READ,
    SHADER_WRITE,
    TRANSFER_READ,
    TRANSFER_WRITE,
    WHOLE,
    Blocks,
    Ending,
    Kind,
    Plan,
    Way,
)
from vktrace.analysis.barriers.audit import audit_barriers
from vktrace.analysis.barriers.gain import gains_ns
from vktrace.analysis.explain.join import join_runs
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT
from vktrace.timeline.footprints import FootprintTexts
from vktrace.timeline.model import Category, Trait, Use, Verdict
from vktrace.timeline.select import select

pytestmark = [pytest.mark.gpu, pytest.mark.newest]

# Without this, the validation layer looks only at transfers.
WITH_SHADERS = {"VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true"}


def block(number):
    return Blocks(WHOLE, number)


def inspected(stack, plan, folder, **how):
    return record(stack, plan.command(folder / "plan"), "--inspect", **how)


def test_barriers_lie_between_their_commands_and_no_constants_are_kept(stack, tmp_path):
    plan = Plan()
    plan.add("label")
    plan.dispatch(block(0), block(1))
    plan.barrier(SHADER_WRITE, SHADER_READ)
    plan.secondary()
    plan.dispatch(block(1), block(2))
    plan.add("label")
    plan.barrier(SHADER_WRITE, Kind(1 << 32, TRANSFER_READ.access), version=2)
    plan.execute()
    plan.copy(block(2), block(3))
    plan.submit(times=3)
    timeline = record(stack, plan.finish().command(tmp_path / "plan")).timeline

    barriers, commands = timeline.barriers, timeline.commands
    stages = ["compute → compute", "compute → transfer"] * 3 + ["transfer → host"]
    assert texts(timeline, barriers.stages) == stages
    held = barriers.next_command[:-1]
    assert texts(timeline, commands.name[held]) == ["stir", "vkCmdCopyBuffer"] * 3
    assert (barriers.time_ns[:-1] == commands.end_ns[held - 1]).all()
    gaps_ns = (commands.start_ns[held] - commands.end_ns[held - 1]).clip(0)
    assert (barriers.gap_ns[:-1] == gaps_ns).all()
    figures = summarise(timeline).to_dict()["barriers"]
    assert (figures["count"], figures["gap_ns"], figures["needless"]) == (7, gaps_ns.sum(), None)
    assert not len(timeline.resources) and (commands.push_constants == ABSENT).all()
    middle_ns = int(barriers.time_ns[3])
    halves = select(timeline, to_ns=middle_ns), select(timeline, from_ns=middle_ns)
    assert [summarise(half).barriers.count for half in halves] == [3, 4]


def test_every_way_to_bind_a_buffer_gives_its_true_range(stack, tmp_path):
    plan = Plan(blocks=32)
    for way in Way:
        counts = Blocks(APART, 31).place
        plan.dispatch(Blocks(APART, way, 2), Blocks(ALIAS, 2 * way, 2), way, counts=counts)
        plan.barrier()
    trace = tmp_path / "run.json"
    timeline = inspected(stack, plan.finish(), tmp_path, output=trace).timeline

    accesses, resources = timeline.accesses, timeline.resources
    dispatches = rows(timeline)
    for way, footprint in zip(Way, dispatches.footprint, strict=True):
        own = accesses.take(accesses.footprint == footprint)
        names = texts(timeline, resources.name[own.resource])
        found = set(zip(names, own.use, own.binding, own.start_byte, own.end_byte, strict=True))
        assert found == {
            ("apart", Use.READ | Use.EXACT, 0, way * BLOCK, (way + 2) * BLOCK),
            ("alias", Use.WRITE | Use.EXACT, 1, 2 * way * BLOCK, (2 * way + 2) * BLOCK),
            *[("apart", Use.READ | Use.EXACT, ABSENT, 31 * BLOCK, 31 * BLOCK + 12)]
            * (way == Way.INDIRECT),
        }, way
    assert not timeline.footprints.hidden.any()
    constants = json.loads(timeline.strings[dispatches.push_constants[Way.WHOLE]])
    expected = {"words": 512, "rounds": 0, "first[0]": 768, "first[1]": 1536}
    assert constants == expected | {"salt": -10, "scale": -2.5}

    events = json.loads(trace.read_text())["traceEvents"]
    shown = next(event["args"] for event in events if event.get("name") == "stir")
    assert shown["push_constants"]["words"] == 512
    assert shown["resources"]["0:1"].startswith("writes 0..2048 of alias (16")
    assert {e["args"]["verdict"] for e in events if e.get("cat") == "vktrace.barrier"} == {
        "needless",
        "unknown",
        "needed",
    }


def test_shapes_differ_by_size_though_their_workgroups_agree(stack, tmp_path):
    plan = Plan()
    for count in (1, 3) * 3:
        plan.dispatch(Blocks(APART, 0, count), Blocks(WHOLE, count, count))
        plan.barrier()
    timeline = inspected(stack, plan.finish(), tmp_path).timeline
    shapes = {k.shape: k.count for k in summarise(timeline, "shape").kernels if k.name == "stir"}
    assert shapes == {"1×1×1; words=256": 3, "1×1×1; words=768": 3}


def test_each_kind_of_barrier_gets_its_verdict(stack, tmp_path):
    plan, expected = Plan(), {}

    def expect(verdict, *masks, **more):
        expected[plan.barrier(*masks, **more)] = verdict

    # Descriptors that overlap, on ranges that do not; then two buffers on one memory.
    plan.dispatch(block(0), block(8), Way.WHOLE)
    expect(Verdict.NEEDLESS)
    plan.dispatch(block(0), block(9), Way.WHOLE)
    expect(Verdict.NEEDED)
    plan.dispatch(Blocks(ALIAS, 0), block(1))
    plan.submit()
    # Only one of two that would each do, though it lies in another submission.
    plan.dispatch(block(0), block(1))
    expect(Verdict.NEEDLESS)
    plan.dispatch(block(0), block(2))
    plan.submit(Ending.GO_ON)
    expect(Verdict.NEEDED)
    plan.dispatch(block(1), block(3))
    plan.submit()
    # A wait orders all before it, but a poll may have been lucky.
    expect(Verdict.NEEDLESS)
    plan.dispatch(block(3), block(4))
    plan.submit(Ending.POLL)
    expect(Verdict.UNKNOWN)
    plan.dispatch(block(4), block(5))
    plan.submit()
    # Two that work only as a chain.
    plan.dispatch(block(0), block(1))
    expect(Verdict.UNKNOWN, SHADER_WRITE, Kind(TRANSFER_READ.stages, 0))
    expect(Verdict.UNKNOWN, Kind(TRANSFER_READ.stages, 0), SHADER_READ)
    plan.dispatch(block(1), block(2))
    plan.submit()
    # One for the wrong range does not stand in for the right one.
    plan.fill(block(1), 3)
    expect(Verdict.NEEDED, TRANSFER_WRITE, SHADER_READ, only=block(1))
    expect(Verdict.NEEDLESS, TRANSFER_WRITE, SHADER_READ, only=block(2))
    plan.dispatch(block(1), block(3))
    plan.submit()
    # Needless in a secondary's first run, and needed in its second.
    plan.secondary(repeats=True)
    expect(Verdict.NEEDED)
    plan.fill(block(1), 5)
    plan.execute(2)
    plan.submit()
    # Before a command that is not followed.
    plan.fill(block(1), 5)
    expect(Verdict.UNKNOWN)
    plan.add("event")
    plan.finish()
    expected[plan.executed[-1]] = Verdict.NEEDED  # for the host

    verdicts = plan.verdicts(inspected(stack, plan, tmp_path).timeline)
    assert list(verdicts.values()) == list(expected.values())


def test_a_transition_is_needed_and_an_image_counts_as_a_whole(stack, tmp_path):
    plan = Plan()
    plan.add("image")
    plan.add("upload", *block(0).place)
    plan.barrier()
    plan.add("download", *Blocks(APART, 1).place)
    timeline = inspected(stack, plan.finish(), tmp_path).timeline
    assert timeline.barriers.verdict[:2].tolist() == [Verdict.NEEDED, Verdict.UNKNOWN]
    upload = timeline.commands.footprint[timeline.barriers.next_command[0]]
    source, target = FootprintTexts(timeline).of(upload).values()
    assert source.startswith("reads within 0..16384 of whole")
    assert re.match(r"writes within 0\.\.\d+ of image", target)


@pytest.mark.parametrize("seed", range(3))
def test_dropping_all_that_are_marked_changes_nothing(stack, tmp_path, seed):
    plan = plans.generated(seed)
    first = inspected(stack, plan, tmp_path)
    marked = plan.needless(first.timeline)
    planted = {barrier for barrier in plan.executed if barrier.planted}
    assert len(planted) > 50 and len(planted & marked) >= 0.9 * len(planted)
    lean = run(stack, plan.command(tmp_path / "lean", without=marked), env=WITH_SHADERS)
    assert lean.facts["hash"] == first.facts["hash"]


def test_validation_would_notice_a_wrong_verdict(stack, tmp_path):
    plan = Plan()
    plan.dispatch(block(0), block(1))
    needed = plan.barrier()
    plan.dispatch(block(1), block(2))
    with pytest.raises(AssertionError, match="SYNC-HAZARD-READ-AFTER-WRITE"):
        run(stack, plan.finish().command(tmp_path / "plan", without={needed}), env=WITH_SHADERS)


def test_explain_groups_needless_barriers_and_finds_wasted_work(stack, tmp_path):
    plan = Plan()
    plan.dispatch(block(0), block(1))  # overwritten unread
    plan.barrier()
    plan.fill(block(1), 2)
    plan.barrier()
    plan.dispatch(block(0), block(2))
    plan.barrier()
    plan.dispatch(block(0), block(3))
    plan.barrier()
    plan.dispatch(block(1), block(4), rounds=2000)
    plan.barrier()
    plan.dispatch(block(4), block(5), rounds=2000)
    plan.submit(times=12)
    timed = record(stack, plan.finish().command(tmp_path / "plan")).timeline
    joined = join_runs(timed, inspected(stack, plan, tmp_path).timeline).timeline

    unread = joined.commands.traits & Trait.UNREAD != 0
    dispatches = np.flatnonzero(joined.commands.category == Category.GPU_DISPATCH)
    assert np.flatnonzero(unread).tolist() == dispatches[::5].tolist()
    audit = audit_barriers(joined)
    assert summarise(joined).barriers.needless == 24
    places = {(group.before, group.after): group.count / audit.steps for group in audit.groups}
    assert places == {("vkCmdFillBuffer", "stir"): 1, ("stir", "stir"): 1}
    assert gains_ns(joined).sum() >= audit.gain_ns >= sum(g.gain_ns for g in audit.groups)
    assert 0 < audit.chain.duration_ns < audit.chain.step_ns
    assert [(each.title, each.count) for each in audit.unread] == [("stir", audit.steps)]
