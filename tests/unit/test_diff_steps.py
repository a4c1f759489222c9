"""Steps in a comparison, on simulated programs whose times are known."""

import json

import pytest

from tests.support.harness import run_vktrace
from tests.support.runs import TEN_PERCENT
from tests.support.simulation import Program
from vktrace.analysis.diff.comparison import compare
from vktrace.analysis.diff.results import Gate
from vktrace.analysis.diff.runs import reduce_run
from vktrace.formats.write import write_trace
from vktrace.report.diff_blocks import diff_blocks
from vktrace.report.tables import as_text


def timeline(
    seed,
    steps=30,
    own_us=100,
    blur_us=300,
    load="load",
    load_us=500,
    rounds=1,
    frames=False,
    rare=0,
):
    program = Program(jitter=0.01, seed=seed)
    program.run((load, load_us), ("sum", 1), ("fill", 1))
    for step in range(steps):
        program.work(own_us)
        extra = [(f"rebuild {i}", rare) for i in range(9)] if rare and step % 10 == 5 else []
        program.run(*[("blur", blur_us), ("sum", 100)] * rounds, *extra)
        if frames:
            program.present(20)
    return program.timeline()


def diff_of(base, new, gate=TEN_PERCENT):
    sides = (
        [reduce_run(timeline(10 * side + seed, **options)) for seed in range(5)]
        for side, options in enumerate((base, new))
    )
    return compare(*sides, gate)


def test_a_slower_host_fails_the_gate_and_is_named_as_the_cause():
    diff = diff_of({}, {"own_us": 300})
    assert (diff.verdict, diff.steps.verdict, diff.status) == ("same", "slower", 1)
    assert diff.failures[0].startswith("The mean step takes 3")
    for side in "base", "new":
        parts_ns = [getattr(pair, side) for pair in diff.steps.parts.values()]
        assert sum(parts_ns) == pytest.approx(getattr(diff.steps.total_ns, side))
    changes = as_text(diff_blocks(diff)).partition("What made up the change")[2]
    assert changes.splitlines()[2].endswith("+200 µs  the program's own code")


@pytest.mark.parametrize("steps", [12, 90])
@pytest.mark.parametrize(("blur_us", "verdict", "status"), [(300, "same", 0), (345, "slower", 1)])
def test_runs_of_another_length_are_compared_for_each_step(steps, blur_us, verdict, status):
    diff = diff_of({}, {"steps": steps, "blur_us": blur_us})
    blur = next(kernel for kernel in diff.kernels if kernel.name == "blur")
    assert (diff.of, blur.verdict, diff.status) == ("the mean step", verdict, status)
    assert (blur.count.new, blur.total_ns.new) == (1, pytest.approx(blur_us * 1e3, 0.01))


def test_work_outside_the_steps_of_such_runs_is_still_judged():
    diff = diff_of({}, {"steps": 60, "load_us": 1000})
    assert diff.steps.verdict == "same" and diff.status == 1
    assert diff.failures[-1].startswith("load in the work outside steps takes")


def test_a_first_call_before_the_steps_is_no_warm_up_for_them():
    diff = diff_of({"load": "blur"}, {"load": "blur", "steps": 60})
    assert diff.other_work[0].all_work.total_ns.new == pytest.approx(500_000, 0.02)


def test_a_new_kind_of_step_does_not_pass_unjudged():
    assert diff_of({}, {"steps": 60, "rare": 1000}).status != 0


def test_more_rounds_in_each_submission_are_not_a_slower_step():
    diff = diff_of({"steps": 100}, {"steps": 10, "rounds": 10})
    assert (diff.steps, diff.of, diff.verdict, diff.status) == (None, "a run", "same", 0)
    assert "Steps are not compared" in diff.notices[0]


def test_more_work_in_as_many_steps_is_slower():
    assert diff_of({}, {"rounds": 2}).steps.verdict == "slower"


def test_counts_are_gated_for_each_frame_but_for_a_whole_run_of_a_solver():
    gate, longer = Gate(fail_on_more=["dispatches"]), {"steps": 40}
    assert diff_of({}, longer, gate).failures[0].endswith(": dispatches went from 30 to 40.")
    frames = {"frames": True}
    assert diff_of(frames, frames | longer, gate).status == 0
    failures = diff_of(frames, frames | longer | {"rounds": 2}, gate).failures
    assert "blur in the mean frame: dispatches went from 1 to 2." in failures


def test_the_command_takes_the_name_of_a_step(tmp_path):
    for name, own_us in ("base", 100), ("new", 2000):
        program = Program()
        for _ in range(4):
            with program.span("epoch"):
                for _ in range(5):
                    program.work(own_us)
                    program.run(("blur", 300))
        write_trace(program.timeline(), tmp_path / f"{name}.pftrace")
    traces = tmp_path / "base.pftrace", tmp_path / "new.pftrace"
    done = run_vktrace(
        "diff", *traces, "--step", "epoch", "--fail-above", "10%", "--json", status=1
    )
    steps = json.loads(done.stdout)["steps"]
    assert (steps["verdict"], steps["count"]["new"]) == ("slower", 4)
    assert steps["parts"]["own_code"]["new"] == pytest.approx(1e7, 0.01)
    assert "base.pftrace" in run_vktrace("diff", *traces, "--step", "none", status=2).stderr
