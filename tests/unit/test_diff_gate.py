"""Ways in which a gate could pass a slower program, or fail an unchanged one."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from tests.support.runs import TEN_PERCENT, diff_of, kernel, run_of
from vktrace.analysis.diff.results import Gate
from vktrace.analysis.diff.runs import Known, reduce_run
from vktrace.report.diff_blocks import diff_blocks
from vktrace.report.tables import as_text
from vktrace.timeline.model import Category, Measure

BIG = (0, 2e6, 8)  # with this in each round, the total cannot show a slowdown of the other kernel


def sides(program, runs=5, seed=0, software=False):
    """`program(new, run, random)` gives kernels and calls, which get 0.5% of noise."""
    random = np.random.default_rng(seed)

    def timeline(new, run):
        kernels, calls = program(new, run, random)
        table = np.array(calls, float)
        table[:, 1] *= random.normal(1, 0.005, len(table))
        made = run_of(kernels, table)
        on_cpu = [replace(made.devices[0], software=True)]
        return replace(made, devices=on_cpu) if software else made

    return [[timeline(new, run) for run in range(runs)] for new in (False, True)]


def beside_big(kernels, calls):
    return [kernel("big"), *kernels], [call for small in calls for call in (BIG, small)]


def shuffled(new, run, random):
    times = random.permutation([25e5 if new and i % 5 == 0 else 1e5 for i in range(1000)])
    return [kernel("solve")], [(0, ns) for ns in times]


def varying_count(new, run, random):
    return [kernel("solve")], [(0, 2e6 if new and i % 2 else 1e5) for i in range(1000 + run)]


def count_that_varies_more_than_the_slowdown(new, run, random):
    return [kernel("solve")], [(0, 1.3e5 if new else 1e5)] * (50, 400, 100, 800, 200)[run]


def stops_after_a_fixed_time(new, run, random):
    return [kernel("solve")], [(0, 2e5)] * 100 if new else [(0, 1e5)] * 200


def more_calls(new, run, random):
    return [kernel("big"), kernel("blur")], [BIG] * 50 + [(1, 1e5, 8)] * (100 if new else 50)


def renamed(new, run, random):
    blur = kernel("blur_v2" if new else "blur")
    return beside_big([blur], [(1, 2.5e5 if new else 1e5, 8)] * 50)


def reshaped(new, run, random):
    calls = [(1, 2.5e5, 20) if new and i > 4 else (1, 1e5, 8) for i in range(50)]
    return beside_big([kernel("blur")], calls)


def moved(to):
    def program(new, run, random):
        calls = [(2, 2.5e5, 8) if new and i > 4 else (1, 1e5, 8) for i in range(50)]
        return beside_big([kernel("blur", "1", constants={"0": "8"}), to], calls)

    return program


def split_in_two(new, run, random):
    calls = [(2, 1.2e5, 8), (3, 1.2e5, 8)] * 25 if new else [(1, 1e5, 8)] * 25
    kernels = [kernel(name) for name in ("big", "blur", "rows", "columns")]
    return kernels, [BIG] * 50 + calls


def variant_drawn_in_each_run(new, run, random):
    tuned = kernel("blur", f"{new}{run}", constants={"0": str(run)})
    return beside_big([tuned], [(1, 2.5e5 if new else 1e5, 8)] * 50)


def first_call_only(new, run, random):
    return [kernel("solve")], [(0, 1e8 if new else 1e5)] + [(0, 1e5)] * 50


def behind_a_stray_run(new, run, random):
    return [kernel("solve")], [(0, 1e8 if run == 0 else 1.5e6 if new else 1e6)]


def beside_a_noisy_kernel(new, run, random):
    noisy = [(0, 1e5 * random.lognormal(0, 0.5))] * 20
    return [kernel("noisy"), kernel("solve")], noisy + [(1, 1.3e5 if new else 1e5)] * 20


@pytest.mark.parametrize(
    ("program", "runs", "culprit"),
    [
        (shuffled, 5, "solve"),
        (shuffled, 20, "solve"),
        (varying_count, 5, "solve"),
        (count_that_varies_more_than_the_slowdown, 5, "solve"),
        (stops_after_a_fixed_time, 5, "solve"),
        (more_calls, 5, "blur"),
        (renamed, 5, "blur_v2"),
        (reshaped, 5, "blur"),
        (moved(kernel("blur", "2", constants={"0": "16"})), 5, "blur, all variants"),
        (moved(kernel("blur_large")), 5, "added, removed and displaced work, together"),
        (split_in_two, 5, "added, removed and displaced work, together"),
        (variant_drawn_in_each_run, 5, "blur, all variants"),
        (first_call_only, 3, "solve"),
        (behind_a_stray_run, 5, "solve"),
        (beside_a_noisy_kernel, 5, "solve"),
    ],
)
def test_a_slowdown_fails_and_its_absence_passes(program, runs, culprit):
    base, new = sides(program, runs)
    diff = diff_of(base, new)
    assert diff.status == 1 and diff.failures[-1].startswith(f"{culprit} takes")
    assert diff_of(base, sides(program, runs, seed=1)[0]).status == 0


def test_printed_times_are_those_of_a_run_and_the_warm_up_is_named():
    base, new = sides(shuffled)
    diff = diff_of(base, new)
    for side, printed_ns in (base, diff.total.base_ns), (new, diff.total.new_ns):
        assert printed_ns == np.median([run.commands.duration_ns[1:].sum() for run in side])
    text = as_text(diff_blocks(diff))
    assert "99.9 ms  580 ms" in text and "warm-up: the first call of 1 kernel" in text


@pytest.mark.parametrize("runs", [1, 2])
def test_a_small_kernel_that_runs_once_is_not_passed_for_want_of_runs(runs):
    def once(new, run, random):
        return [kernel("big"), kernel("solve")], [*[BIG] * 50, (1, 3e6 if new else 1e6, 8)]

    base, new = sides(once, runs)
    diff = diff_of(base, new)
    assert diff.status == 2 and diff.problems[0].startswith("solve went from")
    assert diff_of(base, base).status == 0


def test_a_large_first_call_is_no_warm_up():
    def program(new, run, random):
        return [kernel("reduce")], [(0, 5e6 if new else 1e6, 1000), *[(0, 1e4, 1)] * 5]

    assert [diff_of(*sides(program, runs)).status for runs in (1, 5)] == [2, 1]


def test_a_slowdown_in_some_runs_is_neither_proved_nor_passed():
    def program(new, run, random):
        return [kernel("solve")], [(0, 1e6 if new and run < 2 else 1e5)] * 20

    diff = diff_of(*sides(program))
    assert (diff.verdict, diff.status) == ("inconclusive", 2) and "unsteady" in diff.problems[0]


def test_times_that_the_timer_cannot_resolve_are_no_gate():
    run = run_of([kernel("solve")], [(0, 0)] * 50)
    assert "could not have failed" in diff_of([run] * 5, [run] * 5).problems[0]


def test_quick_calls_that_got_slower_do_not_outvote_a_total_that_did_not():
    def balanced(new, run, random):
        return [kernel("solve")], [(0, 2e5)] * 100 if new else [(0, 1e5), (0, 3e5)] * 50

    diff = diff_of(*sides(balanced))
    assert (diff.verdict, diff.status) == ("same", 0)


@pytest.mark.parametrize(
    "handicap",
    [
        lambda run: replace(run, devices=[replace(run.devices[0], validated=True)]),
        lambda run: replace(
            run, commands=replace(run.commands, invocations=np.full(len(run.commands), 64))
        ),
        lambda run: replace(
            run,
            commands=replace(run.commands, measure=run.commands.measure + Measure.SHADER_CLOCK),
        ),
    ],
)
def test_runs_that_were_not_recorded_alike_cannot_be_gated(handicap):
    base, _ = sides(renamed)
    new = [handicap(run) for run in base]
    gates = TEN_PERCENT, Gate(0.1, force=True), Gate()
    assert [diff_of(base, new, gate).status for gate in gates] == [2, 0, 0]


def test_counts_gate_draws():
    def side(draws):
        return [run_of([kernel("sprite")], [(0, 100, -1)] * draws, category=Category.GPU_DRAW)]

    gate = Gate(fail_on_more=["draws"])
    assert diff_of(side(3), side(4), gate).failures == ["sprite: draws went from 3 to 4."]
    assert diff_of(side(4), side(3), gate).status == 0


def loaded(slow_calls, load_of):
    """Ten kernels, whose calls are each interrupted for 4 ms as often as `load_of` says."""

    def program(new, run, random):
        times = np.full((200, 10), 1e6)
        if new:
            times[:, 0] = random.permutation(np.resize(slow_calls, 200))
        times += 4e6 * random.poisson(load_of(new, random) * times / 4e6)
        return [kernel(f"k{i}") for i in range(10)], [
            *zip(np.resize(range(10), 2000), times.flat, strict=False)
        ]

    return program


@pytest.mark.parametrize(
    ("slow_calls", "least", "most"),
    [
        ([1e6], 0, 1),
        ([1.3e6], 18, 20),
        ([16e6] + [1e6] * 49, 16, 20),
        ([2.5e6] + [1e6] * 4, 18, 20),
    ],
)
def test_rates_under_a_load_that_changes_from_run_to_run(slow_calls, least, most):
    program = loaded(slow_calls, lambda new, random: random.uniform(0, 1))
    statuses = [diff_of(*sides(program, seed=seed, software=True)).status for seed in range(20)]
    assert least <= np.count_nonzero(statuses) <= most


def test_a_machine_that_became_busy_is_neither_blamed_on_the_program_nor_passed():
    diff = diff_of(*sides(loaded([1e6], lambda new, random: new * 0.8), software=True))
    assert (diff.verdict, diff.status) == ("inconclusive", 2) and "in turn" in diff.problems[0]


def test_one_run_on_a_processor_cannot_tell_slow_calls_from_interruptions():
    assert [diff_of(*sides(shuffled, 1, software=cpu)).status for cpu in (True, False)] == [2, 1]


@pytest.mark.parametrize(
    ("calls", "small_ns", "status"), [(50, 1e5, 0), (50, 2e5, 1), (100, 6e4, 1)]
)
def test_on_a_processor_a_slightly_slower_launch_is_no_slowdown(calls, small_ns, status):
    def program(new, run, random):
        small = [(1, small_ns, 8)] * calls if new else [(1, 6e4, 8)] * 50
        return [kernel("big"), kernel("small")], [BIG] * 50 + small

    assert diff_of(*sides(program, software=True)).status == status


def test_a_run_keeps_only_the_numbers_in_which_it_differs_from_others():
    kernels = [kernel(f"k{i}") for i in range(200)]
    timeline = run_of(kernels, [(i, 1e4 + call) for call in range(100) for i in range(200)])
    known = Known()
    reduce_run(timeline, "first", known)
    tracemalloc.start()
    runs = [reduce_run(timeline, "run", known) for _ in range(10)]
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes / len(runs) / len(kernels) < 4 * 8
