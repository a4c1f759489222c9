"""The join of two runs, and what is said to limit each kernel."""

from dataclasses import replace

import pytest

import vktrace
from tests.support.inspected import PEAKS, Dispatch, joined, run_of
from vktrace.analysis.bounds.diagnosis import diagnose
from vktrace.analysis.explain.join import join_runs
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT, pick
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.report.page import html_report
from vktrace.timeline.model import Measure

STREAM = Dispatch("stream", work={"bytes_distinct": 8e8, "bytes_read": 8e8, "float32_flops": 2e8})
CHAIN = Dispatch("chain", work={"bytes_distinct": 1e6, "float32_flops": 3e10})


def diagnosis_of(*dispatches):
    return diagnose(joined(dispatches * 3))[0][0]


def doing(**work):
    return Dispatch(work=work)


@pytest.mark.parametrize(
    ("dispatch", "bound", "evidence"),
    [
        (STREAM, "memory", "800 GB/s, 80% of the 1.00 TB/s peak of memory"),
        (doing(bytes_distinct=3e9), "memory", "75% of the 4.00 TB/s peak of the cache"),
        (doing(bytes_distinct=1e7, bytes_read=15e9), "memory", "each byte 1,500 times"),
        (doing(shared_bytes_read=15e9), "memory", "shared memory at 15.0 TB/s"),
        # A driver drops many of the instructions that a streaming kernel has in SPIR-V.
        (doing(bytes_distinct=6e8, instructions=3e10, lane_slots=3e10), "memory", "60%"),
        (CHAIN, "compute", "float32 arithmetic at 30.0 TFLOP/s, 75%"),
        (doing(float64_flops=9e8, float32_flops=2e9), "compute", "float64"),
        (doing(special_ops=19e8), "compute", "special-function"),
        (doing(instructions=25e9, lane_slots=25e9), "compute", "instructions"),
        (doing(instructions=15e9, lane_slots=15e9), "unclear", "near no peak"),
        (Dispatch(time_ns=900, groups=1), "launch", "900 ns without its launch"),
        (Dispatch(time_ns=6000, groups=1, measure=Measure.TIMESTAMPS), "launch", "with its launch"),
        (Dispatch(groups=900_000), "launch", "starts 900,000 workgroups"),
        (Dispatch(time_ns=6000, groups=1), "parallelism", "1 workgroup for 100 compute units"),
        (Dispatch(groups=1000, local_size=1), "parallelism", "1,000 invocations"),
        (doing(instructions=2e9, lane_slots=32e9), "parallelism", "6% of its lanes"),
        (doing(bytes_distinct=3e8, float32_flops=4e9), "unclear", "memory, at 30%"),
        (doing(float32_flops=2e11), "unclear", "leaves some of that work out"),
        (doing(bytes_distinct=ABSENT, bytes_read=ABSENT), "unclear", "near no peak"),
        (Dispatch(measure=Measure.RACED), "unclear", "no time of its own"),
    ],
)
def test_a_bound_comes_with_its_evidence(dispatch, bound, evidence):
    found = diagnosis_of(dispatch)
    assert found.bound == bound and evidence in found.evidence, found


def test_the_roof_is_the_slower_of_memory_and_arithmetic_and_needs_both():
    assert diagnosis_of(STREAM).roof_ns == pytest.approx(800_000)
    assert diagnosis_of(CHAIN).roof_ns == pytest.approx(750_000)
    assert diagnosis_of(doing(bytes_distinct=ABSENT, float32_flops=3e10)).roof_ns is None
    assert diagnosis_of(doing(float32_flops=2e11)).roof_ns is None


def test_an_unclear_kernel_with_many_instructions_is_pointed_to_them():
    many, few = (diagnosis_of(doing(instructions=n, lane_slots=n)) for n in (15e9, 5e9))
    assert "instructions at 15.0 T/s, 75%" in many.evidence and "--kernel" in many.remedy
    assert "instructions" not in few.evidence and "waiting" in few.remedy


def test_sharing_the_device_is_told_from_running_alone():
    assert "shared the device" not in diagnosis_of(Dispatch()).remedy
    assert "shared the device" in diagnosis_of(Dispatch(), Dispatch("other", overlaps=True)).remedy


def test_dispatches_that_fill_the_memory_together_are_bound_by_it_but_a_bystander_is_not():
    sizes = {"a": 4e8, "b": 3e8, "bystander": 1e6}
    together = [
        Dispatch(n, work={"bytes_distinct": s}, overlaps=n != "a") for n, s in sizes.items()
    ]
    found = diagnose(joined(together * 3))[0]
    assert [each.bound for each in found] == ["memory", "memory", "unclear"]
    assert "overlaps move 701 GB/s" in found[0].evidence and found[0].memory_share == 0.4


def test_sizes_are_judged_apart_without_the_first_run_and_the_costlier_names_the_kernel():
    small = replace(STREAM, time_ns=900, work={"bytes_distinct": 100})
    summary = summarise(joined([replace(STREAM, time_ns=50_000_000), STREAM, small, small]))
    found = [(each.bound, each.time_ns, each.count) for each in summary.bounds]
    assert found == [("memory", 1_000_000, 2), ("launch", 900, 2)]
    assert summary.kernels[0].bound == "memory"


@pytest.mark.parametrize(
    ("dispatch", "limit", "share"),
    [
        (Dispatch(statistics={"Register Count": 122.0}), "registers", 0.25),
        (
            Dispatch(local_size=64, statistics={"Shared Memory Size": 49152.0}),
            "shared memory",
            1 / 8,
        ),
        (Dispatch(local_size=32), "workgroup size", 0.5),
        (Dispatch(groups=100), "workgroups", 1 / 8),
        (Dispatch(statistics={"Register Count": 32.0}), None, None),
    ],
)
def test_what_limits_occupancy(dispatch, limit, share):
    found = diagnosis_of(dispatch).occupancy
    assert ((found.limit, found.share) if found else (None, None)) == (limit, share)


def instructions_after_joining(timed, inspected):
    def dispatches(text):  # `a2` is kernel a on one workgroup, with 2 instructions; `A2` on two
        return [
            Dispatch(word[0].lower(), groups=1 + word.isupper(), work={"instructions": word[1]})
            for word in text.split()
        ]

    for each in (counted := dispatches(inspected)):
        each.work["instructions"] = int(each.work["instructions"])
    timeline = joined(dispatches(timed), counted)
    counts = pick(timeline.tallies.instructions, timeline.commands.tally).tolist()
    return "".join("-" if count == ABSENT else str(count) for count in counts), timeline.notices


@pytest.mark.parametrize(
    ("timed", "inspected", "expected", "told"),
    [
        ("a1 b2 a3 A4", "b2 A4 a1 a3", "1234", []),
        (
            "a1 a2 a3",
            "a1 a2",
            "12-",
            ["timed dispatches have no sure partner, and so no counts: 1"],
        ),
        ("a1 a2", "a1 a2 a3", "12", ["inspected dispatches have no sure partner: 1 of a"]),
        # The extra run of `a` came early, so its later ones cannot be told apart. Those of c can.
        ("a1 b5 a2 c7 a3", "a1 a1 c7 b5 a2 c7 a3", "15-7-", ["2 of a", "3 of a, 1 of c"]),
        ("a1 A2", "a1 a2", "1-", ["1 of a", "1 of a"]),
    ],
)
def test_dispatches_pair_by_kernel_shape_and_place(timed, inspected, expected, told):
    counts, notices = instructions_after_joining(timed, inspected)
    assert counts == expected
    assert all(text in notice.message for text, notice in zip(told, notices, strict=True))


def test_a_kernel_that_was_not_counted_is_named_and_has_no_bound():
    summary = summarise(joined([STREAM, Dispatch("odd", work=None)]))
    assert [n.message for n in summary.notices] == ["The work of odd was not counted: a test."]
    assert {k.name: (k.bound, k.roof_ns) for k in summary.kernels}["odd"] == (None, None)


def test_runs_in_the_wrong_roles_or_of_other_programs_are_refused():
    timed, inspected = run_of([STREAM]), run_of([STREAM], inspected=True)
    for runs, reason in [
        ((inspected, timed), "Swap"),
        ((inspected, inspected), "inflated"),
        ((timed, timed), "--inspect"),
        ((joined([STREAM]), inspected), "joined already"),
        ((run_of([CHAIN]), inspected), "no dispatch in common"),
    ]:
        with pytest.raises(VktraceError, match=reason):
            join_runs(*runs)


def test_inflated_times_give_no_rate():
    inspected = run_of([STREAM], inspected=True)
    inspected.devices = [replace(inspected.devices[0], peaks=PEAKS)]
    summary = summarise(inspected)
    assert not summary.bounds
    assert summary.kernels[0].bound is summary.kernels[0].flops_per_s is None


@pytest.mark.parametrize("name", ["joined.pftrace", "joined.json"])
def test_a_joined_trace_carries_its_figures(tmp_path, name):
    write_trace(joined([STREAM, CHAIN] * 2), tmp_path / name)
    timeline = vktrace.load(tmp_path / name)
    assert timeline.devices[0].peaks == PEAKS
    summary = timeline.summary()
    rows = {row["name"]: row for row in summary.to_dict()["kernels"]}
    assert (rows["stream"]["bound"], rows["chain"]["bound"]) == ("memory", "compute")
    assert rows["stream"]["roof_ns"] == pytest.approx(1_600_000)
    assert rows["chain"]["flops_per_s"] == pytest.approx(3e13)
    assert "80% of the 1.00 TB/s peak" in str(summary)
    frame = timeline.dataframe()
    assert frame["bound"].tolist() == ["memory", "compute"] * 2
    assert frame["memory_share"][0] == 0.8
    assert 'alt="Roofline"' in html_report(timeline, summary, name)
