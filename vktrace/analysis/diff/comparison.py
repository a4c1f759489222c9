"""Tells whether a change made a program slower: the stages of `diff`, in order."""

from collections.abc import Callable

from vktrace.analysis.diff.fairness import check_fairness
from vktrace.analysis.diff.gate import gate_amounts, gate_times
from vktrace.analysis.diff.matching import match_work
from vktrace.analysis.diff.results import RISK, RUN, Diff, Gate, Pair, Section
from vktrace.analysis.diff.runs import Portion, Run, RunSteps
from vktrace.analysis.diff.sections import compare_section
from vktrace.analysis.diff.sides import Side, line_up
from vktrace.analysis.diff.steps import compare_steps, steps_of, why_unlike

# Shares of the risk of a false verdict. The main table has the rest.
_STEP_SHARE = 0.15
_OTHER_WORK_SHARE = 0.1


def compare(base: list[Run], new: list[Run], gate: Gate, risk: float = RISK) -> Diff:
    runs, matches = [*base, *new], match_work(base, new)
    whole = line_up(base, new, matches)
    notices, problems = check_fairness(*whole, matches, gate)

    def only(portion: Callable[[RunSteps], Portion]) -> tuple[Side, Side]:
        old, young = ([run.only(portion(steps_of(run))) for run in side] for side in (base, new))
        return line_up(old, young, matches)

    def section(of: str, sides: tuple[Side, Side], share: float) -> Section:
        return compare_section(of, sides, matches, gate.tolerance, risk * share)

    steps = None
    if any(run.steps for run in runs):
        unlike = "some runs have none"
        if all(run.steps for run in runs):
            unlike = why_unlike(*only(lambda each: each.steady))
        if unlike:
            notices.append(f"Steps are not compared, since {unlike}. --step NAME chooses them.")
        else:
            steps = compare_steps(*whole, gate.tolerance, risk * _STEP_SHARE)

    if steps and len({steps_of(run).count for run in runs}) > 1:
        noun = steps.noun
        notices.append(
            f"The runs differ in length, so kernels are compared for each {noun}, "
            f"and warm-up {noun}s are left out."
        )
        main_share = 1 - _STEP_SHARE - 2 * _OTHER_WORK_SHARE
        main = section(f"the mean {noun}", only(lambda s: s.steady), main_share)
        other_work = [
            section(f"the mean {noun} of another kind", only(lambda s: s.other), _OTHER_WORK_SHARE),
            section(f"the work outside {noun}s", only(lambda s: s.outside), _OTHER_WORK_SHARE),
        ]
    else:
        main, other_work = section(RUN, whole, 1 - _STEP_SHARE * bool(steps)), []

    diff = Diff(
        **vars(main),
        runs=Pair(len(base), len(new)),
        gate=gate,
        verdict=main.all_work.verdict,
        total=main.all_work.time,
        peak_memory_bytes=Pair(_peak_bytes(base), _peak_bytes(new)),
        steps=None if any(run.inspected for run in runs) else steps,
        other_work=[each for each in other_work if each.kernels],
        notices=notices,
        problems=problems,
    )
    if gate.fail_on_more or gate.fail_on_change:
        counts_each_run = main.of != RUN and _length_is_a_count(base, new, gate)
        gate_amounts(diff, section(RUN, whole, 1) if counts_each_run else main)
    gate_times(diff)
    return diff


def _length_is_a_count(base: list[Run], new: list[Run], gate: Gate) -> bool:
    """A solver that always takes more steps than it did has more dispatches; a game does not."""
    fixed = all(len({steps_of(run).count for run in side}) == 1 for side in (base, new))
    return fixed and gate.step is None and steps_of(base[0]).found_by != "present"


def _peak_bytes(runs: list[Run]) -> int | None:
    peaks = [run.peak_memory_bytes for run in runs if run.peak_memory_bytes is not None]
    return max(peaks, default=None)
