import random
from collections import Counter

import numpy as np

from tests.support.timelines import machine
from vktrace.columns import ABSENT
from vktrace.timeline.model import Category, Commands, Kernel
from vktrace.timeline.titles import title_commands


def titles(passes):
    """Each pass is a list of the numbers of its draws' kernels."""
    kernel = np.array([k for draws in passes for k in (ABSENT, *draws)])
    is_pass = kernel == ABSENT
    timeline = machine(
        strings=["vkCmdBeginRendering"],
        kernels=[Kernel(f"k{k:03}", "pipeline", f"{k:08x}") for k in range(kernel.max() + 1)],
        commands=Commands.of(
            len(kernel),
            name=0,
            kernel=kernel,
            category=np.where(is_pass, Category.GPU_PASS, Category.GPU_DRAW),
            parent=np.where(is_pass, ABSENT, np.flatnonzero(is_pass)[is_pass.cumsum() - 1]),
        ),
    )
    titled = title_commands(timeline)
    return [titled.strings[name] for name in titled.commands.name[is_pass]]


def test_the_order_and_count_of_draws_do_not_matter():
    assert titles([[0, 1, 0], [1, 0], [0], []]) == [
        *["pass: k000, k001"] * 2,
        "pass: k000",
        "pass: no draws",
    ]


def test_passes_that_differ_only_past_the_listed_pipelines_stay_apart():
    first, second = titles([[0, 1, 2], [0, 1, 3]])
    assert first != second and first.startswith("pass: k000, k001 and 1 more [")


def test_a_scene_whose_pipelines_come_and_go_stays_one_pass():
    choose = random.Random(0)
    frames = [[[*range(20), *choose.sample(range(20, 40), 5)], [50], [51, 0]] for _ in range(500)]
    assert Counter(titles([draws for frame in frames for draws in frame])) == {
        "pass: k000, k001 and others": 500,
        "pass: k050": 500,
        "pass: k000, k051": 500,
    }


def test_sets_that_are_never_alike_still_give_few_rows():
    choose = random.Random(0)
    assert len(set(titles([choose.sample(range(60), 15) for _ in range(2000)]))) < 100


def test_many_passes_with_a_pipeline_each_stay_apart():
    assert len(set(titles([[k] for k in range(100)] * 2))) == 100
