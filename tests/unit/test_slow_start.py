"""Work that a GPU ran at a low clock, and work that only looks like it."""

import csv
import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.inspected import Dispatch, joined, run_of
from vktrace.analysis.bounds.diagnosis import diagnose
from vktrace.analysis.explain.explanation import explain
from vktrace.analysis.slow_start import slow_starts
from vktrace.analysis.workloads import identify_workloads
from vktrace.api.summary import summarise
from vktrace.cli.selection import apply_selection
from vktrace.formats.stored.read import read_trace
from vktrace.units import parse_time_ns

DATA = Path(__file__).parents[1] / "data"
STREAM = Dispatch(work={"bytes_distinct": 8e8})  # 80% of the peak at its usual time


def found_in(timeline):
    return slow_starts(timeline, identify_workloads(timeline)[0])


def rounds(slowdowns, kernels="abc"):
    """Every kernel once for each slowdown."""
    return [
        replace(STREAM, name=name, time_ns=int(STREAM.time_ns * slowdown))
        for slowdown in slowdowns
        for name in kernels
    ]


def test_the_low_clock_of_an_h200_is_found():
    """Nine tokens of llama.cpp's 8B model. Only the last took the usual 5.5 ms."""
    with gzip.open(DATA / "h200-slow-start.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    dispatches = [Dispatch(r["kernel"], int(r["time_ns"]), int(r["workgroups"])) for r in rows]
    (start,) = found_in(run_of(dispatches))
    assert 7.5 < len(start.rows) / (len(rows) / 9) <= 8 and 4 < start.ratio < 6
    assert not found_in(run_of(dispatches[: len(start.rows)]))


def test_an_h100_at_its_full_clock_has_none():
    assert not found_in(read_trace(DATA / "llama-h100.pftrace"))


@pytest.mark.parametrize("seed", range(10))
def test_it_is_found_under_noise_and_noise_alone_is_none(seed):
    random = np.random.default_rng(seed)
    slow_rounds = int(random.integers(10, 90))

    def noisy(dispatches):
        return [replace(d, time_ns=int(d.time_ns * random.lognormal(0, 0.2))) for d in dispatches]

    (start,) = found_in(run_of(noisy(rounds([3] * slow_rounds + [1] * (100 - slow_rounds)))))
    assert abs(len(start.rows) - 3 * slow_rounds) <= 2 and start.ratio == pytest.approx(3, rel=0.2)
    assert not found_in(run_of(noisy(rounds([1] * 100))))


def one_keeps_its_time():
    changing = rounds([5] * 10 + [1] * 10, "abcd")
    return [replace(d, time_ns=STREAM.time_ns) if d.name == "d" else d for d in changing]


LOOKALIKES = {
    "two kernels whose data changes": rounds([5] * 10 + [1] * 10, "ab"),
    "a kernel keeps its time": one_keeps_its_time(),
    "slow again later": rounds(([5] * 10 + [1] * 20) * 3),
    "slow at the end": rounds([1] * 10 + [5] * 10),
    "first runs that compile": rounds([50] + [1] * 20),
    "a prompt, then tokens": [replace(d, groups=99_000) for d in rounds([5] * 9)] + rounds([1] * 9),
    "other kernels take over": rounds([5] * 10) + rounds([1] * 10, "xyz"),
}


@pytest.mark.parametrize("case", LOOKALIKES)
def test_what_only_looks_like_one(case):
    assert not found_in(run_of(LOOKALIKES[case]))


def test_a_software_device_has_none():
    timeline = run_of(rounds([5] * 10 + [1] * 10))
    assert found_in(timeline)
    timeline.devices = [replace(timeline.devices[0], software=True)]
    assert not found_in(timeline)


def test_kernels_are_judged_at_the_full_clock_and_keep_their_real_totals():
    early = replace(STREAM, name="early", time_ns=5 * STREAM.time_ns)
    explanation = explain(joined([early] * 2 + rounds([5] * 20 + [1] * 4)), None)
    *later, only_early = explanation.bounds
    assert {(d.bound, d.time_ns, d.total_ns) for d in later} == {("memory", 1_000_000, 104_000_000)}
    assert only_early.bound == "unclear" and "before the device reached" in only_early.remedy
    assert [finding.kind for finding in explanation.findings] == ["slow_start"]


def test_the_finding_gives_the_gain_and_a_time_that_leaves_it_out():
    timeline = run_of(rounds([5] * 20 + [1] * 4))
    (finding,) = (each for each in summarise(timeline).findings if each.kind == "slow_start")
    assert "3 kernels took 5.0 times as long" in finding.message
    assert finding.gain_ns == pytest.approx(20 * 3 * 4_000_000, rel=0.06)
    from_ns = parse_time_ns(finding.remedy.split("--from ")[1].rstrip("."))
    rest = summarise(apply_selection(timeline, from_ns, None, None, None))
    assert {kernel.max_ns for kernel in rest.kernels} == {1_000_000}


def test_a_lone_kernel_with_quick_runs_is_not_said_to_wait_for_reads():
    (found,) = diagnose(joined(rounds([5] * 20 + [1] * 4, "a")))[0]
    assert "a tenth of its runs do the same work in 1.00 ms" in found.evidence
    assert "scattered" not in found.remedy


def test_a_brief_run_that_is_near_no_peak_may_have_had_a_low_clock():
    def doubts(dispatches):
        return "idle clock" in diagnose(joined(dispatches))[0][0].remedy

    assert doubts(rounds([5] * 20))
    assert not doubts(rounds([5] * 70))
    assert not doubts([*rounds([5] * 20), replace(STREAM, name="near its peak")])
