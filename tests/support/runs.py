"""Timelines with chosen dispatch times, for the tests of analysis."""

import numpy as np

from tests.support import timelines
from vktrace.analysis.diff.comparison import compare
from vktrace.analysis.diff.results import Gate
from vktrace.analysis.diff.runs import reduce_run
from vktrace.timeline.model import Commands, Kernel, Submissions

TEN_PERCENT = Gate(fail_above=0.1)


def kernel(name, code=None, **more):
    """A nameless one if `name` is None."""
    code = code or name
    return Kernel(name or f"kernel {code}", "pipeline" if name else "hash", code, **more)


def run_of(kernels, calls, **columns):
    """One submission. Each call is (kernel number, nanoseconds), and perhaps its workgroups."""
    number, time_ns, *groups = np.array(calls, np.int64).T
    end_ns = timelines.ORIGIN_NS + np.cumsum(time_ns + 100)
    start_ns = end_ns - time_ns
    shape = {"groups_x": groups[0] if groups else 8, "groups_y": 1, "groups_z": 1}
    times = {"start_ns": start_ns, "end_ns": end_ns}
    return timelines.machine(
        strings=[kernel.name for kernel in kernels],
        kernels=kernels,
        commands=Commands.of(
            len(number), submission=0, name=number, kernel=number, **times, **shape | columns
        ),
        submissions=Submissions.of(
            1, submit_ns=timelines.ORIGIN_NS, start_ns=start_ns[0], end_ns=end_ns[-1], queue=0
        ),
    )


def diff_of(base, new, gate=TEN_PERCENT):
    """Each side is a list of timelines."""
    return compare(*([reduce_run(run, "run") for run in side] for side in (base, new)), gate)
