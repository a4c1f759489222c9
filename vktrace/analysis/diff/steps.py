"""Compares the steps of two sides, if they stand for the same thing on both."""

import numpy as np

from vktrace.analysis.diff.conditions import conditions_of
from vktrace.analysis.diff.ratios import median_run
from vktrace.analysis.diff.results import Pair, StepDiff
from vktrace.analysis.diff.runs import Run, RunSteps
from vktrace.analysis.diff.sections import rows_of
from vktrace.analysis.diff.sides import Side, side_of_one
from vktrace.analysis.diff.timing import judge
from vktrace.analysis.steps.parts import Part

_ALIKE = 1.1  # amounts that differ by less than this factor


def steps_of(run: Run) -> RunSteps:
    assert run.steps
    return run.steps


def why_unlike(base: Side, new: Side) -> str:
    """Why the steps cannot be compared, or "". The sides are those of the steady steps' work."""
    steps = [steps_of(run) for run in (*base.runs, *new.runs)]
    if len({(each.found_by, each.name) for each in steps}) > 1:
        return "they were not found in the same way in every run"
    counts = [each.count for each in steps]
    if steps[0].found_by != "pattern" or max(counts) <= _ALIKE * min(counts):
        return ""
    # A program that puts ten rounds into each submission has longer steps, and is no slower.
    # So where only a pattern tells the steps, the usual kernel must do the same in each.
    shared = base.always_timed & new.always_timed
    for name in ("calls", "size"):
        in_a_step = np.vstack([getattr(s.figures, name)[:, shared] / s.steps for s in (base, new)])
        if not shared.any() or np.median(in_a_step.max(axis=0) / in_a_step.min(axis=0)) > _ALIKE:
            return "the runs differ both in the number of steps and in the work of each"
    return ""


def compare_steps(base: Side, new: Side, tolerance: float, risk: float) -> StepDiff:
    """The sides are those of the kernels, which tell how busy the machine was."""
    old, young = (
        side_of_one([run.only(steps_of(run).durations) for run in side.runs])
        for side in (base, new)
    )
    conditions = conditions_of(base, new, 1 + tolerance, with_host=True)
    judged = judge(old, young, np.ones(1, bool), conditions, risk)
    first = steps_of(base.runs[0])
    (row,) = rows_of([first.noun], old, young, judged, tolerance)
    old_steps, new_steps = _of_median_run(old), _of_median_run(young)
    parts = map(Pair, old_steps.parts_ns.tolist(), new_steps.parts_ns.tolist())
    return StepDiff(
        **vars(row),
        noun=first.noun,
        found_by=first.found_by,
        count=Pair(old_steps.durations.steps, new_steps.durations.steps),
        parts={
            part.key: pair for part, pair in zip(Part, parts, strict=True) if pair != Pair(0, 0)
        },
    )


def _of_median_run(side: Side) -> RunSteps:
    return steps_of(side.runs[int(np.argmax(side.time_ns == median_run(side.time_ns)))])
