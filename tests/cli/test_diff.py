import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from tests.support.harness import VKTRACE, run_vktrace
from tests.support.runs import diff_of, kernel, run_of
from vktrace.analysis.diff.results import Gate
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.report.diff_blocks import diff_blocks
from vktrace.report.tables import as_text
from vktrace.timeline.model import Category, Measure, TimelineData

AB = [kernel("a"), kernel("b")]


def runs(kernels, calls, count=5, rounds=10, **columns):
    """Repeated runs with 0.5% of noise. The first call of each kernel compiles it."""
    random = np.random.default_rng(len(calls))
    timelines = []
    for _ in range(count):
        table = np.array(calls * rounds, float)
        table[:, 1] *= random.normal(1, 0.005, len(table))
        table[np.unique(table[:, 0], return_index=True)[1], 1] += random.uniform(0, 1e8)
        timelines.append(run_of(kernels, table, **columns))
    return timelines


def verdicts(diff):
    return {kernel.title: kernel.verdict for kernel in diff.kernels}


def pairs(base_kernels, new_kernels):
    sides = [runs(k, [(i, 1e5) for i in range(len(k))], 1) for k in (base_kernels, new_kernels)]
    return {(k.base_name, k.title, k.matched_by) for k in diff_of(*sides).kernels if k.matched_by}


@pytest.mark.parametrize(
    ("factor", "verdict", "status"),
    [(1, "same", 0), (1.06, "slower", 0), (1.2, "slower", 1), (0.5, "faster", 0)],
)
def test_verdicts_and_statuses(factor, verdict, status):
    diff = diff_of(runs(AB, [(0, 1e6), (1, 1e4)]), runs(AB, [(0, 1e6), (1, 1e4 * factor)]))
    assert (verdicts(diff), diff.verdict, diff.status) == (
        {"a": "same", "b": verdict},
        "same",
        status,
    )
    time = next(kernel.time for kernel in diff.kernels if kernel.name == "b")
    assert time.low < factor < time.high


def test_matching_by_name_then_code_then_place():
    base = [kernel("a", "1"), kernel("old", "2"), kernel(None, "3"), kernel("gone", "4")]
    new = [kernel("a", "5"), kernel("new", "2"), kernel(None, "6"), kernel("other", "7")]
    expected = {("a", "a", "name"), ("old", "new", "code"), ("kernel 3", "kernel 6", "place")}
    expected.add(("gone", "other", "place"))
    assert pairs(base, new) == expected


def test_added_and_removed_kernels_show_their_times():
    base, new = run_of(AB[:1], [(0, 9)]), run_of(AB, [(0, 9), (1, 700), (1, 700)])
    (added,) = (k for k in diff_of([base], [new]).kernels if k.verdict == "added")
    assert (added.total_ns.base, added.total_ns.new, added.call_ns.new) == (None, 1400, 700)
    assert "700 ns" in as_text(diff_blocks(diff_of([new], [base])))


def test_namesakes_match_by_their_constants():
    def variants(*codes_and_sizes):
        return [kernel("k", code, constants={"0": size}) for code, size in codes_and_sizes]

    base = runs(variants("1a", "2b"), [(0, 1e4), (1, 9e4)])
    new = runs(variants("3b", "4a"), [(0, 9e4), (1, 1e4)])
    assert verdicts(diff_of(base, new)) == {"k [3]": "same", "k [4]": "same"}


def test_an_edited_kernel_beside_a_new_one_is_matched_only_if_its_shape_tells():
    base = runs([kernel("a"), kernel(None, "1")], [(0, 1e5, 1), (1, 1e5, 2)])
    kernels = [kernel("a"), kernel(None, "2"), kernel(None, "3")]
    told = diff_of(base, runs(kernels, [(0, 1e5, 1), (1, 1e3, 7), (2, 1e5, 2)]))
    assert verdicts(told) == {"a": "same", "kernel 2": "added", "kernel 3": "same"}
    untold = diff_of(base, runs(kernels, [(0, 1e5, 1), (1, 1e3, 2), (2, 1e5, 2)]))
    assert sorted(verdicts(untold).values()) == ["added", "added", "removed", "same"]


def test_a_new_mix_of_sizes_is_judged_by_its_real_total():
    small, large, other = (0, 1e4, 1), (0, 1e6, 100), (0, 5e6, 500)
    diff = diff_of(runs(AB, [small] * 3 + [large]), runs(AB, [small, large, large, large, other]))
    assert (verdicts(diff), diff.verdict, diff.status) == ({"a": "slower"}, "slower", 1)
    assert "40 → 50" in as_text(diff_blocks(diff))


@pytest.mark.parametrize(("merged_ns", "status"), [(3e5, 0), (4e5, 0), (6e5, 1)])
@pytest.mark.parametrize("rounds", [2, 10])
def test_work_cut_into_fewer_calls_is_judged_by_all_of_them(merged_ns, status, rounds):
    base = runs(AB, [(0, 1e5, 16)] * 4, rounds=rounds)
    new = runs(AB, [(0, merged_ns, 64)], rounds=rounds)
    assert diff_of(base, new).status == status
    assert diff_of(new, base).status == (merged_ns == 3e5)


def test_a_few_slow_calls_among_quick_ones_are_seen():
    base, new = (runs(AB, [(1, 1e8), *[(0, 1e4)] * 9, (0, slow)]) for slow in (1e6, 2e6))
    worst = diff_of(base, new).kernels[0]
    assert (worst.name, worst.verdict, worst.proof.basis) == ("a", "slower", "total")


def test_a_lone_first_call_cannot_be_judged_from_one_run_but_can_from_five():
    cached, compiled = run_of(AB, [(0, 1e5)]), run_of(AB, [(0, 1e8)])
    diff = diff_of([cached], [compiled])
    assert (verdicts(diff), diff.verdict, diff.status) == ({"a": "inconclusive"}, "inconclusive", 2)
    assert "100 µs to 100 ms" in diff.problems[0] and "3 or more runs" in diff.problems[0]
    assert "could not have failed" in diff_of([cached], [cached]).problems[0]
    assert diff_of([cached], [compiled], Gate()).status == 0
    assert diff_of([cached] * 5, [compiled] + [cached] * 4).status == 0
    assert diff_of([cached] * 5, [compiled] * 5).status == 1


def test_one_run_a_side_sees_a_doubling_but_not_a_noisy_tenth():
    base = runs(AB, [(0, 1e5)], 1)
    assert diff_of(base, runs(AB, [(0, 2e5)], 1)).status == 1
    assert verdicts(diff_of(base, runs(AB, [(0, 1.12e5)], 1))) == {"a": "inconclusive"}


def test_in_software_one_run_may_take_twice_as_long_for_no_reason():
    def side(time_ns):
        (run,) = runs(AB, [(0, time_ns)], 1)
        return [replace(run, devices=[replace(run.devices[0], software=True)])]

    slightly, twice, thrice = (diff_of(side(1e7), side(ns)) for ns in (1.3e7, 2e7, 3e7))
    assert (slightly.status, twice.status, thrice.status) == (0, 2, 1)
    assert any("a total under 2." in notice for notice in slightly.notices)
    assert "Record 5 or more runs" in twice.problems[0]


@pytest.mark.parametrize(("new_ns", "status"), [(3072, 0), (6144, 1)])
def test_one_tick_of_a_coarse_timer_is_no_slowdown(new_ns, status):
    base, new = ([run_of(AB, [(0, ns), (1, 102_400)] * 50)] * 5 for ns in (2048, new_ns))
    assert diff_of(base, new).status == status


@pytest.mark.parametrize(
    ("gate", "fewer", "more"),
    [
        (Gate(fail_on_more=["dispatches"]), 0, 0),
        (Gate(fail_on_more=["workgroups"]), 0, 1),
        (Gate(fail_on_change=["workgroups"]), 1, 1),
        (Gate(fail_on_change=["invocations"]), 2, 2),
    ],
)
def test_exact_gates_need_no_times(gate, fewer, more):
    def side(groups):
        return runs(AB, [(0, 1e5, groups)], 1, measure=Measure.NO_TIMESTAMPS)

    assert [diff_of(side(1000), side(n), gate).status for n in (999, 1001)] == [fewer, more]


def test_exact_gates_on_dispatches_bytes_and_indirect_sizes():
    gate = Gate(fail_on_more=["dispatches", "workgroups", "bytes"])
    kernels = [kernel("a", local_size=(8, 8, 1)), kernel("copy")]

    def side(dispatches, invocations, size):
        category = [Category.GPU_DISPATCH] * dispatches + [Category.GPU_TRANSFER]
        calls = [(0, 100, -1)] * dispatches + [(1, 100, -1)]
        return [run_of(kernels, calls, category=category, invocations=invocations, bytes=size)]

    assert diff_of(side(1, 128, 4096), side(2, 192, 4097), gate).failures == [
        "a: dispatches went from 1 to 2.",
        "a: workgroups went from 2 to 6.",
        "copy: bytes went from 4,096 to 4,097.",
    ]
    assert "--counters" in diff_of(side(1, -1, 1), side(1, -1, 1), gate).problems[0]
    assert "vary" in diff_of(side(1, 64, 1) + side(2, 64, 1), side(1, 64, 1), gate).problems[0]


def test_compiler_statistics_and_rates_that_changed_are_shown():
    base, new = (
        runs([kernel("a", statistics={"Registers": n})], [(0, 1e4 * n)], invocations=10**6)
        for n in (10, 40)
    )
    text = " ".join(as_text(diff_blocks(diff_of(base, new))).split())
    assert "Registers 10 → 40 a" in text and "invocation rate 10.0 G/s → 2.50 G/s a" in text


def test_what_cannot_be_trusted_never_passes():
    base = runs(AB, [(0, 1e5)], 1, rounds=2)
    for new in (
        replace(base[0], partial=True),
        replace(base[0], dropped_commands=1),
        *runs(AB, [(0, 1e5)], 1, rounds=2, measure=[Measure.TIMESTAMPS, Measure.INVALID]),
        *runs(AB, [(1, 1e5)], 1),
        TimelineData(),
    ):
        diff = diff_of(base, [new])
        assert diff.status == 2 and "passed" not in as_text(diff_blocks(diff))


def test_other_devices_and_modes_are_compared_only_on_request():
    (base,) = runs(AB, [(0, 1e5)], 1)
    other_device = replace(base, devices=[replace(base.devices[0], name="Another GPU")])
    for new in other_device, replace(base, timing="shader"):
        with pytest.raises(VktraceError, match="--force"):
            diff_of([base], [new])
        assert "different" in diff_of([base], [new], Gate(force=True)).notices[0]
    inspected = replace(base, timing="shader", inspected=True)
    with pytest.raises(VktraceError, match="Only some were recorded with --inspect"):
        diff_of([base], [inspected])


def save(folder, timelines):
    folder.mkdir(parents=True)
    for number, timeline in enumerate(timelines):
        write_trace(timeline, folder / f"{number}{('.pftrace', '.json')[number % 2]}")
    (folder / "notes.txt").write_text("not a trace")
    return folder


def test_the_command_on_folders_of_runs(tmp_path):
    base, slow = (save(tmp_path / str(ns), runs(AB, [(0, ns)])) for ns in (1e5, 1.5e5))
    run_vktrace("diff", base, slow)
    done = run_vktrace("diff", base, slow, "--fail-above", "10%", "--json", status=1)
    result = json.loads(done.stdout)
    assert (result["status"], result["runs"]) == (1, {"base": 5, "new": 5})
    assert result["kernels"][0]["time"]["ratio"] == pytest.approx(1.5, 0.01)
    for bad in ("--fail-above", "0.1"), ("--fail-on-more", "time"), ("--label", "none"):
        run_vktrace("diff", base, slow, *bad, status=2)


def test_a_reader_that_leaves_changes_no_status_and_a_full_disk_is_explained(tmp_path):
    base, slow = (save(tmp_path / str(ns), runs(AB, [(0, ns)])) for ns in (1e5, 1.5e5))
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as gone, open("/dev/full", "w") as full:  # noqa: PTH123
        for arguments, stdout, status in (
            (["diff", slow, base, "--fail-above=10%"], gone, 0),
            (["diff", base, slow, "--fail-above=10%"], gone, 1),
            (["summary", base / "0.pftrace"], gone, 0),
            (["diff", slow, base, "--json"], full, 2),
            (["summary", base / "0.pftrace", "--csv"], full, 2),
        ):
            done = subprocess.run([*VKTRACE, *arguments], stdout=stdout, stderr=subprocess.PIPE)
            said = b"vktrace: Cannot write the report: No space left" if stdout is full else b""
            assert (done.returncode, done.stderr[: len(said) or None]) == (status, said)


def test_a_gate_on_one_side_twice_could_not_have_failed(tmp_path):
    side = save(tmp_path / "base", runs(AB, [(0, 1e5)]))
    (tmp_path / "new").symlink_to(side)
    for options, status in (
        ((), 0),
        (("--fail-above", "10%"), 2),
        (("--fail-on-more", "dispatches"), 2),
        (("--fail-above", "10%", "--force"), 0),
    ):
        run_vktrace("diff", side, tmp_path / "new", *options, status=status)


def test_subfolders_are_cases_of_their_own(tmp_path):
    for side, second_ns in ("base", 1e5), ("new", 2e5):
        save(tmp_path / side / "one", runs(AB, [(0, 1e6)], 2))
        save(tmp_path / side / "two", runs(AB, [(0, second_ns)], 2))
    arguments = ("diff", tmp_path / "base", tmp_path / "new", "--fail-above", "10%")
    result = json.loads(run_vktrace(*arguments, "--json", status=1).stdout)
    assert {name: case["status"] for name, case in result["cases"].items()} == {"one": 0, "two": 1}
    assert (
        "Cannot find" in run_vktrace("diff", tmp_path / "gone", tmp_path / "new", status=2).stderr
    )
    save(tmp_path / "base/three", runs(AB, [(0, 1e5)], 1))
    done = run_vktrace(*arguments, status=2)
    assert "NEW has no run of three" in done.stdout
    assert "two: Gate failed" in done.stdout and "one: " not in done.stdout
    totals = done.stdout.partition("of each case\n")[2].splitlines()[1:3]
    assert [(row.split()[0], row.split()[-1]) for row in totals] == [
        ("failed", "two"),
        ("ok", "one"),
    ]


def test_different_programs_are_not_taken_for_repeated_runs():
    mixed = runs(AB, [(0, 1e5)], 1) + runs(AB, [(1, 1e5)], 1)
    with pytest.raises(VktraceError, match="not runs of one program"):
        diff_of(mixed, mixed)


def test_work_that_is_timed_with_its_batch_is_not_called_untimed():
    measures = [Measure.TIMESTAMPS, Measure.ENCLOSED]
    run = run_of(AB, [(0, 1e5), (1, 1e5)], measure=measures)
    assert [each.verdict for each in diff_of([run], [run]).kernels][-1] == "enclosed"


def test_counters_on_one_side_only_are_pointed_out():
    plain, counted = (run_of(AB, [(0, 1e5)], invocations=count) for count in (-1, 64))
    assert "--counters" in diff_of([plain], [counted]).notices[0]
