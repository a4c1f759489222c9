"""Tells how busy the machine was in each run, from the run's own kernels.

Other work on the machine interrupts some calls of every kernel and leaves the rest alone. So it
raises each kernel's mean call over its quick calls, by much the same factor. A change to one kernel
moves only that kernel's factor, which the median over several kernels ignores.
"""

import numpy as np

from vktrace.analysis.diff.sides import Side
from vktrace.columns import F64

_MOST_WITNESSES = 32  # the costliest kernels: a short one is too seldom interrupted to tell


def load_of_runs(base: Side, new: Side, fewest_witnesses: int) -> tuple[F64, F64] | None:
    """By what load stretched each run's times, against the average run; None with few kernels."""
    able = np.flatnonzero(base.has_many_calls & new.has_many_calls)
    if len(able) < fewest_witnesses:
        return None
    witnesses = able[np.argsort(-base.later_ns.mean(axis=0)[able])[:_MOST_WITNESSES]]
    stretch = np.vstack([s.later_ns.clip(1) / s.figures.quick_ns.clip(1) for s in (base, new)])
    log_stretch = np.log(stretch[:, witnesses])
    # A kernel whose calls differ by nature has a stretch of its own, in every run.
    beyond_its_own = log_stretch - log_stretch.mean(axis=0)
    load = np.exp(np.median(beyond_its_own, axis=1, keepdims=True))
    return load[: len(base.runs)], load[len(base.runs) :]
