"""Programs that keep a pace, and steady host-bound ones that could be mistaken for them."""

import numpy as np
import pytest

from tests.support.simulation import Program
from vktrace.api.summary import summarise
from vktrace.timeline.model import Activity

TICK_US = 16_667


def summary_of(step, count, seed):
    program, random = Program(0.002, seed), np.random.default_rng(seed)
    first_ns = program.now_ns
    for number in range(count):
        with program.span("step"):
            step(program, random, number, first_ns + (number + 1) * TICK_US * 1000)
    return summarise(program.timeline())


def sleep_until(program, random, time_ns):
    program.now_ns = max(program.now_ns, time_ns)
    program.work(random.uniform(50, 120))  # a sleeper wakes a little late


def sleeps_for_the_rest(program, random, number, tick_ns):
    began_ns = program.now_ns
    program.run(("draw", random.uniform(2000, 4000)))
    sleep_until(program, random, began_ns + TICK_US * 1000)


def has_little_slack_and_misses_some_ticks(program, random, number, tick_ns):
    began_ns = program.now_ns
    program.run(("draw", 30_000 if number % 15 == 7 else random.uniform(11_000, 14_000)))
    sleep_until(program, random, began_ns + TICK_US * 1000)


def sleeps_while_the_gpu_works(program, random, number, tick_ns):
    program.work(random.uniform(1000, 4000))
    program.submit(("draw", 3000))
    sleep_until(program, random, tick_ns)


def wakes_later_on_every_third_tick(program, random, number, tick_ns):
    program.submit(("draw", 3000))
    program.now_ns = tick_ns
    program.work(random.uniform(50, 70) + 15 * (number % 3 == 0))


def has_steady_work(program, random, number, tick_ns):
    program.run(("draw", 3000))
    sleep_until(program, random, tick_ns)


def works_and_then_waits_for_vsync(program, random, number, tick_ns):
    program.work(random.uniform(9000, 11_000))
    program.run(("draw", 2000))
    program.call("vkQueuePresentKHR", Activity.PRESENT, random.uniform(50, 120), tick_ns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("step", "count"),
    [
        (sleeps_for_the_rest, 20),
        (has_little_slack_and_misses_some_ticks, 60),
        (sleeps_while_the_gpu_works, 300),
        (wakes_later_on_every_third_tick, 300),
        (has_steady_work, 300),
        (works_and_then_waits_for_vsync, 300),
    ],
)
def test_a_program_that_waits_for_a_tick_is_bound_by_its_pace(step, count, seed):
    summary = summary_of(step, count, seed)
    assert summary.steps.bound == "pace"
    assert "fixed pace" in summary.steps.verdict
    assert "host_bound" not in [finding.kind for finding in summary.findings]


def works_between_varied_kernels(program, random, number, tick_ns):
    program.work(10_000)
    program.run(("draw", random.uniform(1000, 5000)))


def hides_varied_kernels(program, random, number, tick_ns):
    program.submit(("draw", random.uniform(1000, 9000)))
    program.work(10_000)
    program.wait()


def hides_most_kernels(program, random, number, tick_ns):
    program.submit(("draw", random.uniform(5000, 10_300) if number % 3 else 10_200))
    program.work(10_000)
    program.wait()
    program.work(3000)


def hides_some_of_its_own_work(program, random, number, tick_ns):
    program.submit(("draw", 5000))
    program.work(random.uniform(0, 4000))
    program.wait()
    program.work(10_000)


def splits_its_work_anywhere(program, random, number, tick_ns):
    first_us = random.uniform(0, 4000)
    program.work(first_us)
    program.call("vkAllocateMemory", Activity.ALLOCATE, 10)
    program.work(10_000 - first_us)
    program.run(("draw", 1000))


def cycles(length, height_us):
    def works_in_a_cycle(program, random, number, tick_ns):
        program.work(10_000 + height_us * np.random.default_rng(number % length).random())
        program.run(("draw", 1000))

    return works_in_a_cycle


@pytest.mark.parametrize("count", [12, 260])
@pytest.mark.parametrize(
    "step",
    [
        works_between_varied_kernels,
        hides_varied_kernels,
        hides_most_kernels,
        hides_some_of_its_own_work,
        splits_its_work_anywhere,
        *(cycles(length, height_us) for length in (2, 7, 16) for height_us in (200, 3000)),
    ],
)
def test_steady_work_on_the_host_is_not_taken_for_a_pace(step, count):
    summary = summary_of(step, count, seed=count)
    assert summary.steps.bound == "host"
    assert summary.findings[0].kind == "host_bound"


def test_a_sleep_of_fixed_length_looks_like_work_and_the_words_allow_for_both():
    summary = summary_of(works_between_varied_kernels, 20, seed=0)
    assert summary.steps.verdict.endswith("That may be work or sleep.")
    assert "nothing to gain" in summary.findings[0].remedy
