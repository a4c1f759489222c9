"""Who holds the memory, and kernels that read it across the bus."""

import json

import pytest

from tests.support.faults import faulty
from tests.support.harness import SYSTEM, case, record, run_vktrace
from tests.support.scripts import Scripts
from vktrace.analysis.explain.explanation import explain
from vktrace.analysis.explain.join import join_runs
from vktrace.api.summary import summarise
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.report.tables import plain

MIB = 1 << 20
RIG_BYTES = 4 * 16384


def sizes(holdings):
    """Without the rig's own buffer, which has no name."""
    return {(h.name, h.usage): h.bytes / MIB for h in holdings if h.name}


def arena(stack, ending=0, **how):
    timeline = record(stack, case("memory", "arena", ending), "--inspect", **how).timeline
    return summarise(timeline).heaps[0]


@pytest.mark.gpu
def test_the_peak_is_shared_out_and_what_is_unused_or_unfreed_is_named(stack, tmp_path):
    heap = arena(stack, output=tmp_path / "run.pftrace", validate=False)
    in_arena = {
        ("cache", "storage buffer"): 3,
        ("alias", "storage buffer"): 1,  # the rest of it is the cache's
        ("spare", "storage buffer"): 1,
        ("arena", "no buffer or image"): 3,
    }
    assert sizes(heap.at_peak) == in_arena | {("scratch", "transfer buffer"): 2}
    assert heap.peak_bytes == sum(holding.bytes for holding in heap.at_peak)
    assert heap.peak_bytes in (10 * MIB, 10 * MIB + RIG_BYTES)
    assert sizes(heap.never_used) == {("spare", "storage buffer"): 1}
    assert sizes(heap.never_freed) == in_arena
    assert (heap.use_unknown_bytes, heap.end_unknown_bytes) == (0, 0)


def test_every_output_has_the_holders_unless_it_is_cut(tmp_path):
    trace, page = tmp_path / "run.pftrace", tmp_path / "run.html"
    heap = arena(SYSTEM, output=trace, validate=False)
    told = json.loads(run_vktrace("summary", trace, "--json").stdout)
    assert told["heaps"][0]["peak_bytes"] == told["memory"][0]["peak_bytes"] == heap.peak_bytes
    run_vktrace("summary", trace, "--html", page)
    for text in run_vktrace("summary", trace).stdout, page.read_text():
        assert "spare (storage buffer)" in text and "never freed" in text
    assert (
        json.loads(run_vktrace("summary", trace, "--to", "1000s", "--json").stdout)["heaps"] == []
    )


def test_a_killed_program_is_not_blamed_for_what_it_had_no_time_for():
    heap = arena(SYSTEM, 1, status=-9, validate=False)
    assert heap.never_freed == heap.never_used == [] and sizes(heap.at_peak)
    assert heap.end_unknown_bytes == heap.use_unknown_bytes == 8 * MIB + RIG_BYTES


def test_a_command_of_unknown_reach_may_have_used_anything():
    heap = arena(SYSTEM, 2, validate=False)
    assert heap.never_used == [] and heap.use_unknown_bytes and heap.never_freed


def test_work_outside_the_window_may_have_used_anything():
    timeline = record(
        SYSTEM, case("memory", "planted", 0, 1, 2), "--inspect", "--delay=99s"
    ).timeline
    heaps = summarise(timeline).heaps
    assert heaps and not any(heap.never_used for heap in heaps)


def test_memory_goes_by_the_span_that_made_it(tmp_path):
    source = """
        rig = Rig()
        for layer in range(3):
            with span("load"), span("layer"):
                rig.weights = [*getattr(rig, "weights", []), rig.device.empty(1 << 18, np.uint32)]
        rig.sequence(0).eval()
    """
    (heap,) = summarise(Scripts(tmp_path).record(source, "--inspect")).heaps
    for holding in heap.at_peak[0], heap.never_used[0]:
        assert (holding.span, holding.count, holding.bytes) == ("load / layer", 3, 3 * MIB)


def explained(stack, folder, command, **how):
    """The findings of `explain`, and those of `summary` on the trace that it writes."""
    timed = record(stack, command, validate=False, **how).timeline
    inspected = record(stack, command, "--inspect", validate=False, **how).timeline
    write_trace(join_runs(timed, inspected).timeline, folder / "joined.pftrace")
    joined = read_trace(folder / "joined.pftrace")
    return plain(explain(joined, None)), summarise(joined)


def assert_planted_is_first(told, summary):
    first = summary.findings[0]
    assert first.kind == "host_memory" and told["findings"][0]["message"] == first.message
    assert first.message.startswith("gather takes") and "weights (storage buffer)" in first.message
    (host,) = [heap for heap in told["heaps"] if heap["place"] == "host"]
    assert host["at_peak"][0]["name"] == "weights"
    assert 0 < first.gain_ns <= summary.kernels[0].total_ns
    return first


@pytest.mark.gpu_only
@pytest.mark.alone
def test_a_buffer_planted_in_host_memory_is_the_first_finding(stack, tmp_path):
    slow = explained(stack, tmp_path, case("memory", "planted", 1, 128, 100))
    told, fast = explained(stack, tmp_path, case("memory", "planted", 0, 128, 100))
    first = assert_planted_is_first(*slow)
    saved_ns = slow[1].steps.mean_ns - fast.steps.mean_ns
    print(f"{first.message} Stated gain {first.step_gain_ns} ns a step; measured {saved_ns} ns")
    assert abs(first.step_gain_ns - saved_ns) < 0.1 * slow[1].steps.mean_ns
    assert told["findings"] == []


@pytest.mark.parametrize("in_host_memory", [True, False])
def test_a_faked_discrete_gpu_names_only_a_buffer_in_host_memory(tmp_path, in_host_memory):
    command = case("memory", "planted", int(in_host_memory), 8, 60)
    told, summary = explained(SYSTEM, tmp_path, command, **faulty(discrete=1))
    if in_host_memory:
        assert "reads 8.00 MiB a run" in assert_planted_is_first(told, summary).message
    else:
        assert told["findings"] == []
