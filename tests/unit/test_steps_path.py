"""The critical path, gains and slow steps, on simulated programs whose remedies are run too."""

import json
from dataclasses import replace

import numpy as np
import pytest

import vktrace
from tests.support import timelines
from tests.support.harness import ROOT, run_vktrace
from tests.support.simulation import GAP_US, LATENCY_US, RECORD_US, SUBMIT_US, WAKE_US, Program
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT
from vktrace.formats.write import write_trace
from vktrace.timeline import notices
from vktrace.timeline.model import Activity, Category, Measure, State
from vktrace.timeline.select import select
from vktrace.timeline.window import bounds_ns

LLAMA = ROOT / "tests/data/llama-h100.pftrace"


def looped(step, count=30, jitter=0.0, seed=0, **options):
    program = Program(jitter, seed)
    for _ in range(count):
        with program.span("step"):
            step(program, **options)
    return program.timeline()


def parts_us(timeline):
    return {key: ns / 1000 for key, ns in summarise(timeline).steps.parts.items() if ns}


def prepare(program, time_us):
    with program.span("prepare"):
        program.work(time_us)


def test_each_part_of_a_synchronous_step():
    def step(program):
        prepare(program, 300)
        program.work(40)
        program.call("vkAllocateMemory", Activity.ALLOCATE, 70)
        program.run(("copy", 50), ("blur", 1000), ("sum", 200))

    timeline = looped(step)
    assert parts_us(timeline) == {
        "kernels": 1200,
        "transfers": 50,
        "gaps": 2 * GAP_US,
        "queue_latency": LATENCY_US - SUBMIT_US,
        "submitting": SUBMIT_US,
        "waking": WAKE_US,
        "recording": RECORD_US,
        "allocating": 70,
        "own_code": 340,
    }
    steps = summarise(timeline).steps
    assert (steps.bound, steps.own_code) == ("gpu", {"prepare": 300_000, "step": 40_000})
    assert "bound by the GPU" in steps.verdict
    assert "blur" in steps.verdict


@pytest.mark.parametrize(("host_us", "bound"), [(3000, "host"), (500, "gpu")])
def test_a_pipelined_loop_hides_the_faster_side(host_us, bound):
    program, flying = Program(), []
    for _ in range(200):
        program.work(host_us)
        flying.append(program.submit(("blur", 2000)))
        if len(flying) > 1:
            program.wait(flying.pop(0))
    steps = summarise(program.timeline()).steps
    assert steps.bound == bound
    assert steps.mean_ns == pytest.approx(1000 * max(host_us, 2000), rel=0.02)
    hidden_ns = steps.hidden["kernels" if bound == "host" else "host"]
    assert hidden_ns == pytest.approx(1000 * min(host_us, 2000), abs=40_000)


def test_a_wait_that_returns_just_before_its_submission_ends_waited_for_it():
    def step(program):
        program.submit(("blur", 2000))
        program.call("vkGetQueryPoolResults", Activity.WAIT, 1980)
        program.work(300)

    parts = parts_us(looped(step))
    assert parts["kernels"] == pytest.approx(2000, rel=0.05)
    assert "other_waits" not in parts


def test_a_long_wait_did_not_wait_for_brief_work_that_was_submitted_after_it():
    def step(program):
        done_ns = program.submit(("blur", 20_000))["end_ns"]
        program.call("vkGetQueryPoolResults", Activity.WAIT, WAKE_US, done_ns)
        program.run(("copy", 50))

    assert parts_us(looped(step))["kernels"] == 20_000


@pytest.mark.parametrize("seed", range(3))
def test_a_thread_that_always_goes_on_just_as_the_gpu_ends_was_waiting_unseen(seed):
    def step(program):
        program.now_ns = program.submit(("blur", 20_000))["end_ns"]
        program.work(100)
        program.run(("sum", 1000))

    steps = summarise(looped(step, jitter=0.2, seed=seed)).steps
    assert steps.bound == "gpu" and steps.parts["own_code"] < 150_000
    assert steps.kernels[0].gain_ns == pytest.approx(steps.kernels[0].time_ns, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("host_us", "jitter"), [(20_000, 0.05), (20_000, 0.2), (21_000, 0.02)])
def test_host_work_that_is_as_long_as_the_gpus_is_not_taken_for_a_wait(seed, host_us, jitter):
    def step(program):
        program.submit(("blur", 20_000))
        program.work(host_us)
        program.run(("sum", 1000))

    steps = summarise(looped(step, jitter=jitter, seed=seed)).steps
    assert steps.kernels[0].gain_ns < 0.25 * steps.kernels[0].time_ns


def test_a_snapshot_has_the_findings_of_its_whole_steps_and_no_start_up():
    program = Program()
    for _ in range(30):
        program.work(3000)
        program.run(("blur", 500))
        program.present(10)
    program.submit(("blur", 500))
    program.present(10)
    timeline = program.timeline()
    commands, submissions = timeline.commands, timeline.submissions
    commands.measure[-1], submissions.state[-1] = Measure.UNFINISHED, State.UNFINISHED
    for table in commands, submissions:
        table.start_ns[-1] = table.end_ns[-1] = ABSENT
    notices.RECENT.add_to(timeline, time="1 s")

    summary = summarise(timeline)
    assert [finding.kind for finding in summary.findings] == ["host_bound"]
    assert (summary.steps.count, summary.steps.warm_up_count) == (29, 0)
    assert "start-up" not in str(summary) and "ms a frame." in str(summary)


def test_the_path_follows_a_semaphore_to_another_queue():
    def step(program):
        upload = program.submit(("copy", 3000, 1 << 26), queue=1)
        program.run(("blur", 1000), after=upload)

    parts = parts_us(looped(step))
    assert (parts["transfers"], parts["kernels"]) == (3000, 1000)
    assert parts["queue_latency"] < 2 * LATENCY_US


def test_the_path_ignores_a_queue_that_merely_runs_alongside():
    def step(program):
        for _ in range(40):
            program.submit(("copy", 95), queue=1)
        program.work(1000)
        program.run(("blur", 3000))

    assert parts_us(looped(step, jitter=0.02)).get("transfers", 0) < 200


@pytest.mark.parametrize("waiter", ["helper", "pool"])
def test_the_path_crosses_threads(waiter):
    program = Program()
    for number in range(30):
        program.thread = number % 3 if waiter == "pool" else 0
        program.submit(("blur", 1000))
        program.thread = 1 if waiter == "helper" else program.thread
        program.wait()
        program.work(100)
    parts = parts_us(program.timeline())
    assert (parts["kernels"], parts["own_code"]) == (1000, 100)


@pytest.mark.parametrize(("blocks", "bound"), [(True, "gpu"), (False, "present")])
def test_a_present_that_waits_for_the_frame_counts_as_its_work(blocks, bound):
    program = Program()
    for _ in range(20):
        program.submit(("shade", 4000))
        program.present(500 if blocks else 16_000, blocks)
    assert summarise(program.timeline()).steps.bound == bound


def test_a_wait_for_untimed_work_is_not_called_waking():
    timeline = looped(lambda program: program.run(("blur", 1000)))
    timeline.commands.measure[:] = Measure.NO_TIMESTAMPS
    for table in timeline.commands, timeline.submissions:
        table.start_ns[:] = table.end_ns[:] = -1
    steps = summarise(timeline).steps
    assert (steps.bound, steps.kernels) == ("unclear", [])


def test_of_overlapping_kernels_the_last_to_end_is_on_the_path():
    timeline = looped(lambda program: program.run(("short", 300), ("long", 1000)))
    timeline.commands.start_ns[1::2] = timeline.commands.start_ns[::2] + 1000
    kernels = {kernel.title: kernel for kernel in summarise(timeline).steps.kernels}
    assert (kernels["short"].path_ns, kernels["short"].hidden_ns) == (1000, 299_000)
    assert kernels["long"].hidden_ns == 0


def test_copies_that_share_a_batch_get_its_time_and_only_the_gap_before_it():
    commands = [("blur", 10)] * 50 + [("copy", 0, 0)] + [("copy", 2, 64)] * 20 + [("blur", 10)]
    timeline = looped(lambda program: program.run(*commands))
    table = timeline.commands
    batches, members = np.flatnonzero(table.bytes == 0), np.flatnonzero(table.bytes == 64)
    table.category[batches], table.end_ns[batches] = Category.GPU_BATCH, table.end_ns[batches + 20]
    table.parent[members], table.measure[members] = np.repeat(batches, 20), Measure.ENCLOSED
    table.start_ns[members] = table.end_ns[members] = -1
    assert parts_us(timeline)["transfers"] == 80
    [finding] = summarise(timeline).findings
    assert (finding.kind, finding.step_gain_ns) == ("tiny_copies", 1000 * (80 + GAP_US))


def random_program(seed):
    program, random = Program(0.5, seed), np.random.default_rng(seed)
    made = []
    for choice in random.integers(0, 9, 150):
        program.thread = int(random.integers(0, 2))
        if choice < 4 or not made:
            after = made[-1] if made and choice == 0 else None
            commands = [("ab"[choice % 2], 50), ("copy", 20)][: 1 + choice // 2]
            made.append(program.submit(*commands, queue=int(random.integers(0, 2)), after=after))
        elif choice < 6:
            program.wait(made[random.integers(0, len(made))])
        elif choice == 6:
            program.compile("a", 100)
        elif choice == 7 and seed % 2:
            program.present(30, blocks=True)
        else:
            prepare(program, 10 ** random.integers(1, 7))
            program.work(10 ** random.integers(1, 7))
    return program.timeline()


@pytest.mark.parametrize("seed", range(25))
def test_the_path_covers_every_moment_once(seed):
    whole = random_program(seed)
    first_ns, last_ns = bounds_ns(whole)
    third_ns = (last_ns - first_ns) // 3
    window = select(whole, from_ns=first_ns + third_ns, to_ns=last_ns - third_ns)
    for timeline in whole, window, timelines.tangle(seed), timelines.showcase():
        analysis = analyse_steps(timeline)
        path = analysis.path.take(analysis.path.duration_ns != 0)
        edges_ns = np.sort(path.start_ns).tolist(), np.sort(path.end_ns).tolist()
        first_ns, last_ns = bounds_ns(timeline)
        assert [*edges_ns[0], last_ns] == [first_ns, *edges_ns[1]]
        if steps := summarise(timeline).steps:
            assert sum(steps.parts.values()) == steps.mean_ns
            table = analysis.found.table
            assert steps.mean_ns == pytest.approx(table.duration_ns[table.steady].mean(), abs=1)


def slow_kernel(program, mended):
    program.run(("first", 1000), ("culprit", 0 if mended else 3000))


def kernel_hiding_host(program, mended):
    program.submit(("culprit", 0 if mended else 4000))
    prepare(program, 2500)
    program.wait()


def kernel_hiding_queue(program, mended):
    main = program.submit(("culprit", 0 if mended else 4000))
    program.run(("side", 2500), queue=1)
    program.wait(main)
    prepare(program, 2000)


def host_bound(program, mended):
    program.submit(("first", 1500))
    prepare(program, 0 if mended else 4000)
    program.wait()


def recording(program, mended):
    program.run(("first", 1000), record_us=0 if mended else 2000)


def small_submits(program, mended):
    for commands in [[("first", 20)] * 30] if mended else [[("first", 20)]] * 30:
        program.run(*commands)


def heavy_transfers(program, mended):
    program.run(("copy", 0 if mended else 2000, 1 << 26), ("first", 1000))


def tiny_copies(program, mended):
    program.run(*[("copy", 3, 256)] * (1 if mended else 200), ("first", 500))


def launch_gaps(program, mended):
    program.run(*[("first", 100)] if mended else [("first", 1)] * 100)


def few_workgroups(program, mended):
    program.run(("first", 500), ("culprit", 4000 / 64, 64) if mended else ("culprit", 4000, 1))


def repeated_compiles(program, mended):
    if not mended:
        program.compile("first", 3000)
    program.run(("first", 1000))


def mid_run_compiles(program, mended):
    name = f"variant {program.now_ns}"
    if not mended:
        program.compile(name, 3000)
    program.run(*[("first", 100)] * 9, (name, 100))


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        *((step, None) for step in (slow_kernel, kernel_hiding_host, kernel_hiding_queue)),
        (recording, "host_bound"),
        *((step, step.__name__) for step in (host_bound, small_submits, heavy_transfers)),
        *((step, step.__name__) for step in (tiny_copies, launch_gaps, few_workgroups)),
        *((step, step.__name__) for step in (repeated_compiles, mid_run_compiles)),
    ],
)
def test_a_planted_cause_is_named_and_its_remedy_gains_what_was_said(step, kind):
    faulty, mended = (summarise(looped(step, jitter=0.03, mended=m)) for m in (False, True))
    assert [finding.kind for finding in faulty.findings][:1] == ([kind] if kind else [])
    if kind:
        stated_ns = faulty.findings[0].step_gain_ns
        assert kind not in [finding.kind for finding in mended.findings]
    else:
        kernel = max(faulty.steps.kernels, key=lambda kernel: kernel.path_ns)
        assert kernel.title == "culprit"
        stated_ns = kernel.gain_ns
    measured_ns = faulty.steps.mean_ns - mended.steps.mean_ns
    assert stated_ns == pytest.approx(measured_ns, abs=0.05 * faulty.steps.mean_ns)


def test_workgroups_are_few_only_for_the_device():
    timeline = looped(lambda program: program.run(("blur", 1000, 40)))
    for units, gains_ns in (132, [696_969]), (64, []), (0, []):
        timeline.devices = [replace(timeline.devices[0], compute_units=units)]
        assert [finding.step_gain_ns for finding in summarise(timeline).findings] == gains_ns


@pytest.mark.parametrize("first_run", ["long", "late"])
def test_a_driver_that_compiles_in_a_first_run(first_run):
    program = Program()
    program.compile("late", 10)
    for number in range(40):
        program.run(
            *[("blur", 100)] * 9, *[("late", 100 + 50_000 * (number == 20))] * (number >= 20)
        )
    timeline = program.timeline()
    if first_run == "late":
        row = timeline.commands.duration_ns.argmax()
        timeline.commands.start_ns[row] += 50_000_000
    summary = summarise(timeline)
    assert [(f.kind, f.gain_ns // 10**6) for f in summary.findings] == [("late_first_runs", 50)]
    assert summary.steps.slowest[0].cause.endswith("as late first ran")


def test_each_compile_has_one_remedy_and_trifles_have_none():
    program = Program()
    for name, time_us in ("blur", 900_000), ("spare", 300_000), ("blur", 800), ("late", 0):
        program.compile(name if time_us else "early", time_us)
    for number in range(100):
        if number == 50:
            program.compile("late", 100_000)
        program.run(*[("blur", 500)] * 9, ("late" if number >= 50 else "early", 500))
    findings = summarise(program.timeline()).findings
    assert [(finding.kind, finding.gain_ns // 10**6) for finding in findings] == [
        ("slow_compiles", 900),
        ("unused_pipelines", 300),
        ("mid_run_compiles", 100),
    ]


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_a_planted_slow_step_comes_first_with_its_cause(seed, pipelined):
    program, random = Program(0.15, seed), np.random.default_rng(seed)
    index = random.integers(3, 58)
    part, name = [("kernels", "sum"), ("own_code", "prepare"), ("compiling", "late")][seed % 3]
    flying = []
    for number in range(60):
        extra_us = {part: 6000 * (number == index)}
        prepare(program, 400 + extra_us.get("own_code", 0))
        if extra_us.get("compiling"):
            program.compile("late", extra_us["compiling"])
        flying.append(program.submit(("blur", 1500), ("sum", 200 + extra_us.get("kernels", 0))))
        if len(flying) > pipelined:
            program.wait(flying.pop(0))
    slowest = summarise(program.timeline()).steps.slowest[0]
    assert (slowest.index, slowest.part, slowest.name) == (index, part, name)
    assert name in slowest.cause


def test_own_code_goes_to_the_innermost_function():
    def step(program):
        with program.span("load", Category.HOST_PYTHON):
            program.work(100)
            with program.span("decode", Category.HOST_PYTHON):
                program.work(2000)
            program.work(100)
        program.run(("blur", 500))

    summary = summarise(looped(step))
    assert summary.steps.own_code == {"decode": 2_000_000, "load": 200_000}
    assert "decode" in summary.steps.verdict
    assert "decode" in summary.findings[0].message


def test_llama_cpp_is_bound_by_the_gpu():
    steps = vktrace.load(LLAMA).summary().steps
    assert (steps.count, steps.bound, steps.found_by) == (320, "gpu", "label")
    assert steps.kernels[0].title.startswith("mul_mat_vec")
    assert steps.kernels[0].count == 154
    assert (steps.recording_measured, steps.parts["recording"]) == (False, 0)


def test_the_command_prints_steps_in_every_form(tmp_path):
    path = tmp_path / "run.pftrace"
    write_trace(looped(host_bound, count=6, mended=False), path)
    text = run_vktrace("summary", path).stdout
    assert text.index("6 steady steps") < text.index("Findings") < text.index("Wall time")
    assert "#### 6 steady steps" in run_vktrace("summary", path, "--markdown").stdout
    report = json.loads(
        run_vktrace("summary", path, "--json", "--by=step", "--step=prepare").stdout
    )
    assert (report["steps"]["name"], report["findings"][0]["kind"]) == ("prepare", "host_bound")
    rows = [row for row in report["kernels"] if row["index"] is not None]
    assert [sum(row["parts"].values()) for row in rows] == [row["duration_ns"] for row in rows]


def test_rows_by_step_and_a_run_where_nothing_repeats():
    summary = summarise(looped(slow_kernel, count=4, mended=False), by="step")
    assert [(row.title, row.count) for row in summary.kernels] == [
        (f"step {n}", 2) for n in range(4)
    ]
    assert "Each step" in str(summary)
    summary = summarise(looped(slow_kernel, count=2, mended=False), by="step")
    assert summary.to_dict()["steps"] is None
    assert "nothing repeats" in str(summary)
