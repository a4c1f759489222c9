"""Steps are found, with no help, in the loops that suit the search least."""

import itertools

import numpy as np
import pytest

import vktrace
from tests.support import timelines
from tests.support.harness import ROOT
from tests.support.perfetto_sql import query
from tests.support.simulation import Program
from vktrace.api.timeline import as_timeline
from vktrace.errors import VktraceError
from vktrace.timeline.model import Labels
from vktrace.timeline.select import select
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import Phase

LLAMA = ROOT / "tests/data/llama-h100.pftrace"
TOKEN = [("norm", 20), ("matvec", 200), ("matvec", 200), ("softmax", 30)]
PROMPT = [("norm", 80), ("matmul", 9000), ("matmul", 9000), ("softmax", 90)]


def loop(letters, steps, wait="step", before="", jitter=0.1):
    """Each letter is a submission of the kernel of that name."""
    program = Program(jitter)
    for letter in before:
        program.run((letter, 50))
    for _ in range(steps):
        for letter in letters:
            program.submit((letter, 100))
            if wait == "each":
                program.wait()
        if wait == "step":
            program.wait()
    return program.timeline()


@pytest.mark.parametrize("before", ["", "xyz", "ba"])
@pytest.mark.parametrize("steps", [3, 20])
@pytest.mark.parametrize(
    ("letters", "wait"),
    [
        *itertools.product(["a", "abc", "abac", "aabb", "aaab", "abbbc"], ["step", "each", None]),
        ("aaaa", "step"),
        ("a" + "bc" * 12 + "d", "step"),
    ],
)
def test_a_pattern_gives_whole_steps(letters, wait, steps, before):
    found = find_steps(loop(letters, steps, wait, before))
    assert found.found_by == "pattern"
    if before != "ba":  # which may pass for the end of a step
        expected = np.append([-1] * len(before), np.repeat(np.arange(steps), len(letters)))
        assert found.of_submissions.tolist() == expected.tolist()
    assert steps <= len(found.table) <= steps + 1


def test_nothing_repeats():
    for timeline in loop("abcdefgh", 1), loop("abc", 2), timelines.machine():
        found = find_steps(timeline)
        assert (found.found_by, len(found.table)) == (None, 0)


def test_loading_and_warming_up_are_set_apart():
    program = Program(0.05)
    for _ in range(300):
        program.run(("copy", 400))
    loaded_ns = program.now_ns
    for slowness in [30, 3, 2] + [1] * 17:
        program.run(("blur", 500 * slowness))
    steps = find_steps(program.timeline()).table
    assert steps.start_ns[0] >= loaded_ns
    assert steps.phase.tolist() == [Phase.WARM_UP] * 3 + [Phase.STEADY] * 17


def test_steps_that_the_host_runs_ahead_of_last_as_long_as_their_work():
    steps = find_steps(loop("ab", 30, wait=None, jitter=0)).table
    assert set(steps.duration_ns[steps.steady].tolist()) == {204_000}


def test_a_varying_number_of_dispatches_is_one_kind_of_step():
    program, random = Program(), np.random.default_rng(1)
    for count in random.integers(20, 50, 40):
        program.submit(("prepare", 10))
        program.run(*[("relax", 10)] * count)
    steps = find_steps(program.timeline()).table
    assert steps.kind.tolist() == [0] * 40


def test_a_step_may_be_split_anew_each_time():
    program, random = Program(), np.random.default_rng(1)
    kernels = [f"layer {number % 7}" for number in range(90)]
    for _ in range(40):
        for part in np.split(kernels, np.sort(random.choice(range(1, 90), 5, replace=False))):
            program.submit(*[(name, 20) for name in part])
        program.wait()
    assert (
        find_steps(program.timeline()).of_submissions.tolist() == np.repeat(range(40), 6).tolist()
    )


@pytest.mark.parametrize("waits", ["at random", "seldom"])
def test_waits_that_mark_no_step(waits):
    program, random = Program(), np.random.default_rng(1)
    for number in range(400):
        program.submit(("a", 100))
        program.submit(("b", 100))
        if random.random() < 0.5 if waits == "at random" else number % 100 == 99:
            program.wait()
    assert len(find_steps(program.timeline()).table) == 400


@pytest.mark.parametrize("kernels", [10, 40])
def test_a_suite_of_benchmarks_has_one_of_them_as_its_steady_step(kernels):
    program = Program()
    for number in range(20 * kernels):
        program.run((f"kernel {number // 20}", 100))
    steps = as_timeline(program.timeline()).summary().steps
    assert (steps.count in (19, 20), len(steps.kernels)) == (True, 1)


@pytest.mark.parametrize("marked", ["pattern", "label", "span"])
@pytest.mark.parametrize("tokens", [(16, 16, 16, 16), (9, 30, 5, 20)])
@pytest.mark.parametrize("prompt", [PROMPT, [(name, 5000, 1 << 20) for name, _ in TOKEN]])
def test_a_server_has_prompts_tokens_and_pauses(marked, tokens, prompt):
    program = Program(0.05)
    mark = {"pattern": None, "label": program.label, "span": program.span}[marked]
    for count in tokens:
        for commands in [prompt] + [TOKEN] * count:
            program.run(("copy", 5))
            if mark:
                with mark("graph"):
                    program.run(*commands)
            else:
                program.run(*commands)
            program.work(100)
        program.work(300_000)
    found = find_steps(program.timeline())
    steps = found.table
    assert found.found_by == marked
    assert np.count_nonzero(steps.kind == 0) == sum(tokens)
    assert np.count_nonzero(steps.kind == 1) >= 3  # the first prompt may count as start-up
    assert steps.duration_ns[steps.steady].max() < 1_000_000
    assert np.count_nonzero(steps.start_ns[1:] - steps.end_ns[:-1] > 200_000_000) == 3


@pytest.mark.parametrize(
    ("quiet_ms", "pauses"),
    [
        ([200], 0),
        ([2000], 1),
        ([200, 200], 2),
        ([30, 30, 30], 0),
        ([150] * 20, 0),
        ([900] * 20, 19),
    ],
)
def test_only_a_long_quiet_is_a_pause(quiet_ms, pauses):
    program = Program()
    for step in range(20):
        program.run(("blur", 1000))
        program.work(1000 * dict(zip(itertools.cycle([5, 9, 13]), quiet_ms)).get(step, 0))
        program.work(1000 * quiet_ms[0] * (len(quiet_ms) == 20))
    steps = find_steps(program.timeline()).table
    assert np.count_nonzero(steps.start_ns[1:] > steps.end_ns[:-1]) == pauses


def training(names):
    program = Program(0.05)
    for _ in range(3):
        with program.span("epoch"):
            for number in range(10):
                with program.span(names.format(number + 10 * _)):
                    for kernel in "abc":
                        with program.span("layer"):
                            program.submit((kernel, 100))
                    program.wait()
    return program.timeline()


@pytest.mark.parametrize(("names", "name"), [("update", "update"), ("batch {}", "batch *")])
def test_the_span_that_fits_the_work_is_the_step(names, name):
    found = find_steps(training(names))
    assert (found.found_by, found.name, len(found.table)) == ("span", name, 30)


def test_a_name_chooses_the_step():
    timeline = training("batch {}")
    counts = [len(find_steps(timeline, name).table) for name in ("epoch", "layer", "batch 1?")]
    assert counts == [3, 90, 10]
    with pytest.raises(VktraceError, match=r"no label or span is called 'epic'.*'epoch'"):
        find_steps(timeline, "epic")


def test_labels_divide_a_loop_that_was_recorded_whole():
    timeline = timelines.workload(1, 40, label_depth=1)
    found = find_steps(timeline)
    assert found.found_by == "label"
    assert found.of_commands.tolist() == np.repeat(np.arange(20), 2).tolist()


def test_presents_end_frames_even_with_two_windows():
    program = Program()
    for _ in range(10):
        program.submit(("shade", 100))
        program.present(400)
        program.present(589)
    found = find_steps(program.timeline())
    assert found.found_by == "present"
    assert found.table.duration_ns[found.table.steady].tolist() == [1_000_000] * 9


def test_a_game_is_about_its_play_and_keeps_its_hitches():
    program = Program()
    for number in range(300):
        program.work(300_000 * (number in (260, 280)))
        program.submit(("logo", 100) if number < 250 else ("world", 15_000))
        program.present(100, blocks=True)
    steps = as_timeline(program.timeline()).summary().steps
    assert (steps.count, steps.pause_count) == (50, 0)
    assert sorted(step.index for step in steps.slowest) == [260, 280]


def test_a_step_over_the_edge_of_a_window_is_not_steady():
    timeline = loop("abc", 30, jitter=0)
    whole = find_steps(timeline).table
    part = select(timeline, from_ns=whole.start_ns[5] + 150_000, to_ns=whole.end_ns[20] - 50_000)
    steps = find_steps(part).table
    assert set(steps.duration_ns[steps.steady]) == {whole.duration_ns[10]}
    assert steps.steady.sum() >= 13


@pytest.mark.parametrize("labelled", [True, False])
def test_llama_cpp_in_format_1(labelled):
    timeline = vktrace.load(LLAMA)
    if not labelled:
        timeline.labels = Labels.of()
    steps = timeline.steps
    assert steps.steady.sum() in (319, 320)
    assert steps.duration_ns[steps.steady].mean() == pytest.approx(3.1e6, rel=0.01)


@pytest.mark.parametrize("suffix", [".pftrace", ".json"])
def test_steps_have_a_track_and_a_table(tmp_path, suffix):
    timeline, path = as_timeline(loop("abc", 5)), tmp_path / f"trace{suffix}"
    timeline.save(path)
    [slices] = query(
        path, "select name, dur from slice where category = 'vktrace.step' order by ts"
    )
    frame = vktrace.load(path).dataframe("steps")
    assert [row["name"] for row in slices] == ["warm-up"] + ["step"] * 4
    assert [row["dur"] for row in slices] == frame.duration_ns.tolist()
    assert frame.phase.tolist() == ["warm_up"] + ["steady"] * 4


def test_a_kernel_chooses_the_kind_of_step():
    program = Program()
    for commands in ([PROMPT] + [TOKEN] * 10) * 4:
        with program.label("graph"):
            program.run(*commands)
    timeline = as_timeline(program.timeline())
    [other] = timeline.summary().steps.other_kinds
    prompts = timeline.summary(step=other.costliest).steps
    assert (other.costliest, prompts.count, prompts.kernels[0].title) == ("matmul", 3, "matmul")
    assert [(kind.count, kind.costliest) for kind in prompts.other_kinds] == [(40, "matvec")]
