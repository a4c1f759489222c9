"""Finds what would make a comparison unfair: runs that are incomplete, or not recorded alike."""

from collections.abc import Iterator

import numpy as np

from vktrace.analysis.diff.matching import Match
from vktrace.analysis.diff.results import Gate
from vktrace.analysis.diff.runs import Run
from vktrace.analysis.diff.sides import Side
from vktrace.errors import VktraceError
from vktrace.text import some
from vktrace.timeline.model import Category
from vktrace.units import plural

_ALIKE = "Record them alike, or add --force."


def check_fairness(
    base: Side, new: Side, matches: list[Match], gate: Gate
) -> tuple[list[str], list[str]]:
    """Notices, and the problems that forbid a pass. Raises if there is nothing to compare."""
    runs = [*base.runs, *new.runs]
    for side in (base, new):
        _check_one_program(side)
    notices = list(_setups(runs, gate.force))
    problems = list(_incomplete(runs, gate))
    # Each of these adds time to some runs only, and so could hide as much in the others.
    for handicap in _handicaps(base, new, matches):
        notices.append(handicap)
        if gate.fail_above is not None and not gate.force:
            problems.append(f"{handicap} {_ALIKE}")
    shaders = [
        m for m in matches if m.workload.category in (Category.GPU_DISPATCH, Category.GPU_DRAW)
    ]
    if not any(match.by for match in shaders or matches):
        problems.append(
            "No kernel of one side matches any of the other. Are they traces of one program?"
        )
    return notices, list(dict.fromkeys(problems))


def _check_one_program(side: Side) -> None:
    ran = side.figures.commands > 0
    if ran.any() and not ran.all(axis=0).any():
        raise VktraceError(
            f"{side.runs[0].source} and the traces beside it have no kernel in common, so they are "
            "not runs of one program. Give each program a subfolder of its own."
        )


def _setups(runs: list[Run], force: bool) -> Iterator[str]:
    def of_devices(what: str) -> list[str]:
        texts = {" and ".join(sorted({getattr(d, what) for d in run.devices})) for run in runs}
        return sorted(texts - {""})

    same_mode = "Record both sides with the same --timing, or add --force."
    if len({run.inspected for run in runs}) > 1:
        same_mode = f"Only some were recorded with --inspect, which sets the mode. {_ALIKE}"
    for what, values, remedy in (
        ("timing modes", sorted({run.timing for run in runs}), same_mode),
        ("devices", of_devices("name"), _ALIKE),
        ("drivers", of_devices("driver"), ""),
    ):
        if len(values) > 1:
            message = f"The traces come from different {what}: {'; '.join(values)}."
            if remedy and not force:
                raise VktraceError(f"{message} {remedy}")
            yield message


def _incomplete(runs: list[Run], gate: Gate) -> Iterator[str]:
    only_counts = gate.fail_above is None and (gate.fail_on_more or gate.fail_on_change)
    for run in runs:
        if run.partial:
            yield f"{run.source} is partial, so it may only look fast. Record it again."
        elif run.inspected and not only_counts:
            yield (
                f"{run.source} was inspected, so its times are inflated. "
                "Record it without --inspect, or gate on counts alone with --fail-on-more."
            )
        elif run.lost_timings and not only_counts:
            lost = plural(run.lost_timings, "command")
            yield f"{run.source} lacks the time of {lost}. `vktrace summary` says why."


def _handicaps(base: Side, new: Side, matches: list[Match]) -> Iterator[str]:
    runs = [*base.runs, *new.runs]
    if len({device.validated for run in runs for device in run.devices}) > 1:
        yield "A validation layer was on in only some of the runs."
    if len({bool((run.figures.invocations > 0).any()) for run in runs}) > 1:
        yield "Only some of the runs were recorded with --counters, which adds to their times."
    by_clock = [side.figures.shader_clock_calls.any(axis=0) for side in (base, new)]
    unlike = np.flatnonzero(base.always_timed & new.always_timed & (by_clock[0] != by_clock[1]))
    if len(unlike) and len({run.timing for run in runs}) == 1:
        kernels = some([matches[column].workload.name for column in unlike])
        yield (
            f"One side timed {kernels} inside the shader, "
            "and the other with timestamps, which include the launch. `--timing commands` times "
            "every kernel alike."
        )
