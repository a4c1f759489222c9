"""The default timing mode, traced from real programs."""

import re
from itertools import pairwise

import numpy as np
import pytest

from tests.support.faults import capture, faulty
from tests.support.harness import NEWEST, case, measures, record, rows, run, traced
from vktrace.capture import records
from vktrace.capture.reader import read_capture
from vktrace.columns import ABSENT
from vktrace.timeline.model import Category, Measure

CLOCK, STAMPS, ENCLOSED = Measure.SHADER_CLOCK, Measure.TIMESTAMPS, Measure.ENCLOSED
COMPUTE, TRANSFER, HOST = 0x800, 0x1000, 0x4000
SHADER_WRITE, TRANSFER_WRITE = 0x40, 0x1000
ORDERS_NOTHING = "barrier 1 8192 0"  # from the top of the pipe to its bottom


@pytest.mark.gpu
@pytest.mark.parametrize("timing", ["auto", "shader"])
@pytest.mark.rewriting
def test_a_straggler_shows_in_every_run_wherever_it_is(routed, timing):
    stack = routed  # on a GPU, one route reads these slots in place and the other copies them
    grid, runs = ((500, 100), 200) if stack.gpu else ((8, 3), 5)
    command = case("probes", "stragglers", *grid, 60_000, runs)
    timeline = traced(stack, command, f"--timing={timing}")
    assert measures(timeline) == {CLOCK: 6 * runs}
    alone_ns, none_ns, *straggling_ns = timeline.commands.duration_ns.reshape(runs, 6).min(axis=0)
    print(f"the shortest runs, in ns: {alone_ns=}, {none_ns=}, {straggling_ns=}")
    share = 0.95 if stack.gpu else 0.5  # a processor's speed varies from moment to moment
    assert min(straggling_ns) > share * alone_ns
    assert none_ns < share * alone_ns or not stack.gpu


@pytest.mark.parametrize("timing", ["auto", "shader"])
def test_a_compile_in_which_lavapipes_clock_wraps_costs_no_dispatch_its_time(timing):
    program, how = case("faults", "steady", 1), faulty(compile_ms=4400)
    dispatches = rows(traced(NEWEST, program, f"--timing={timing}", validate=False, **how))
    assert dispatches.measure.tolist() == [CLOCK] * 3
    compiling_ns, gap_ns = dispatches.start_ns[1:] - dispatches.end_ns[:-1]
    assert compiling_ns > 2**32 > max(gap_ns, *dispatches.duration_ns)


def calls_below(route, folder, *arguments):
    traced(route, case(*arguments), **faulty(log=folder))
    return [call for call in (folder / "calls").read_text().splitlines() if call != ORDERS_NOTHING]


def test_nothing_stands_between_dispatches_and_no_command_buffer_is_added(tmp_path):
    calls = calls_below(NEWEST.on("host"), tmp_path, "kernels", "spin", 1, 1, 1, 9, 0, 3)
    *_, own_begin = (index for index, call in enumerate(calls) if call == "begin")
    begin, first_stamp, *dispatches, own_barrier = calls[own_begin:-4]
    assert (begin, first_stamp, dispatches) == ("begin", "stamp", ["dispatch"] * 9)
    assert own_barrier.startswith("barrier")
    to_copy = f"barrier {COMPUTE} {TRANSFER} {SHADER_WRITE}"
    to_host = f"barrier {COMPUTE | TRANSFER} {HOST} 0"
    assert calls[-4:] == [to_copy, "copy", to_host, "stamp"]


def test_slots_that_the_device_clears_wait_for_the_shaders_writes(tmp_path):
    calls = calls_below(NEWEST, tmp_path, "buffers", "simultaneous")
    before_fills = [call for call, after in pairwise(calls) if after == "fill"]
    awaited = f"barrier {COMPUTE | TRANSFER} {TRANSFER} {SHADER_WRITE | TRANSFER_WRITE}"
    assert before_fills == [awaited] * 100


@pytest.mark.newest
@pytest.mark.parametrize("between_buffers", [0, 1])
def test_the_programs_own_hazards_stay_as_they_are(routed, between_buffers):
    def hazards(result):
        return re.findall(r"Error: \[ (SYNC-[\w-]+)", result.stdout + result.stderr)

    command, how = case("probes", "missing_barrier", between_buffers), {"excused": "SYNC-HAZARD"}
    how["env"] = {"VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true"}
    assert hazards(record(routed, command, **how)) == hazards(run(routed, command, **how)) != []


@pytest.mark.gpu
@pytest.mark.rewriting
def test_a_transfer_that_may_overlap_a_dispatch_is_in_a_batch_from_the_last_barrier(routed):
    timeline = record(routed, case("probes", "beside_a_transfer")).timeline
    assert rows(timeline).measure.tolist() == [CLOCK, CLOCK, ENCLOSED, CLOCK] * 3
    assert rows(timeline, Category.GPU_TRANSFER).measure.tolist() == [ENCLOSED, STAMPS] * 3
    dispatches, batches = rows(timeline), rows(timeline, Category.GPU_BATCH)
    assert (batches.start_ns == dispatches.end_ns[::4]).all()
    assert (dispatches.parent == ABSENT).all() and not timeline.notices


@pytest.mark.gpu
@pytest.mark.rewriting
def test_a_kernel_that_reads_every_word_gets_timestamps_and_the_programs_values(stack):
    timeline = traced(stack, case("probes", "every_word_read"))
    assert rows(timeline).measure.tolist() == [CLOCK, STAMPS, CLOCK] * 2
    assert "push constants" in timeline.kernels[rows(timeline).kernel[1]].fallback


@pytest.mark.newest
@pytest.mark.parametrize("driver", [{}, {"apart": 1}], ids=["one array", "one for each stage"])
def test_push_constants_that_differ_by_stage_keep_their_values(stack, driver):
    command, how = case("probes", "pushes_by_stage"), {"validate": False, **faulty(**driver)}
    result = record(stack, command, **how)
    assert result.facts == run(stack, command, **how).facts
    assert result.facts["for_compute"] == bool(driver) and measures(result.timeline) == {CLOCK: 2}


@pytest.mark.gpu
@pytest.mark.newest
def test_a_shader_objects_binary_has_no_probe_in_it(stack):
    command = case("probes", "shader_binary")
    result = record(stack, command)
    assert result.facts == run(stack, command).facts
    assert rows(result.timeline).measure.tolist() == [CLOCK, STAMPS]


@pytest.mark.rewriting
def test_a_kernel_that_old_lavapipe_only_happens_to_run_is_left_alone(stack):
    timeline = traced(stack, case("probes", "unsized_array"), validate=False)
    assert measures(timeline) == {STAMPS if "Mesa 22." in timeline.devices[0].driver else CLOCK: 1}


@pytest.mark.gpu
def test_a_dispatch_takes_under_100_bytes_of_capture_whatever_its_grid(stack, tmp_path):
    command = case("kernels", "spin", 40, 2, 0, 500, 1, 1)
    (process,) = read_capture(capture(stack, command, tmp_path)[1]).processes
    assert (process[records.Command].nbytes + process[records.Value].nbytes) / 500 < 100


@pytest.mark.gpu_only
@pytest.mark.alone
@pytest.mark.parametrize("groups", [(8, 1), (2000, 20)], ids=["small grid", "large grid"])
def test_long_kernels_agree_with_timestamps_within_2_percent(stack, groups):
    command = case("kernels", "spin", *groups, 50_000 if groups[0] == 8 else 5_000, 1, 1, 300)
    # The shortest run is the one that neither a slow clock nor another process got in the way of.
    shortest_ns = {}
    for timing, measure in {"commands": STAMPS, "auto": CLOCK, "shader": CLOCK}.items():
        timeline = traced(stack, command, f"--timing={timing}")
        assert measures(timeline) == {measure: 300}
        shortest_ns[timing] = int(timeline.commands.duration_ns.min())
    print(f"shortest of 300 runs, in ns: {shortest_ns}")
    assert np.allclose(list(shortest_ns.values()), shortest_ns["commands"], rtol=0.02)
