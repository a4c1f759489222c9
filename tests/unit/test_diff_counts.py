"""The gate on counted work."""

import pytest

from tests.support.inspected import Dispatch, run_of
from tests.support.runs import diff_of
from vktrace.analysis.diff.results import Gate

BASE = {3: 100, 4: 6000, 5: 3000, 7: 900}
MORE = Gate(fail_on_more=["instructions"])


def compared(lines, gate=MORE, *, runs=2, inspected=True, time_ns=1_000_000):
    base = run_of([Dispatch(lines=BASE)] * 2, inspected=True)
    new = run_of([Dispatch(lines=lines, time_ns=time_ns)] * runs, inspected=inspected)
    return diff_of([base], [new], gate)


@pytest.mark.parametrize(
    ("lines", "place"),
    [
        (BASE | {5: 3100}, "work.comp:5 (3,000 to 3,100 a dispatch)"),
        # A comment above moved every line.
        ({13: 100, 14: 6000, 15: 3100, 17: 900}, "work.comp:15 (3,000 to 3,100"),
        ({3: 100, 4: 6000, 5: 100, 6: 3000, 8: 900}, "work.comp:5 (0 to 100"),
        ({3: 100, 4: 6010, 5: 90, 6: 3000, 8: 900}, "work.comp:5 (0 to 90"),
    ],
)
def test_one_per_cent_more_fails_and_names_the_line(lines, place):
    (failure,) = compared(lines).failures
    assert "instructions went from 20,000 to 20,200 (+1.00%)" in failure and place in failure


def test_more_dispatches_blame_no_line():
    assert compared(BASE, runs=3).failures == [
        "work: instructions went from 20,000 to 30,000 (+50.00%)."
    ]


def test_less_work_fails_only_as_a_change():
    fewer = {3: 100, 4: 6000, 6: 900}
    assert compared(fewer).status == 0
    assert (
        "work.comp:5 of BASE" in compared(fewer, Gate(fail_on_change=["instructions"])).failures[0]
    )


@pytest.mark.parametrize(("tolerance", "status"), [(0.0099, 1), (0.01, 0)])
def test_a_tolerance_lets_so_much_pass(tolerance, status):
    gate = Gate(fail_on_more=["instructions", "flops"], count_tolerance=tolerance)
    assert compared(BASE | {5: 3100}, gate).status == status


def test_a_run_without_counts_cannot_pass():
    diff = compared(BASE, inspected=False)
    assert diff.status == 2 and "record --inspect" in diff.problems[0]


def test_inflated_times_are_neither_judged_nor_shown():
    for force in False, True:
        assert compared(BASE, Gate(fail_above=0.1, force=force)).status == 2
    diff = compared(BASE, time_ns=90_000_000)
    assert (diff.status, diff.total, diff.kernels[0].total_ns.new) == (0, None, None)
