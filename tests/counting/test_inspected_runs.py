"""Inspected programs: every way in which counts come back, and every place in which they appear."""

import json

import numpy as np
import pytest

from tests.counting.kernels import CASES, Case
from tests.counting.running import inspect
from tests.support.clients import client, dispatch_count
from tests.support.faults import assert_told, capture, faulty
from tests.support.harness import (
    LOCAL_SIZE,
    NEWEST,
    ROOT,
    SYSTEM,
    case,
    record,
    rows,
    run_vktrace,
    traced,
)
from tests.support.perfetto_sql import query
from tests.support.scripts import Scripts
from vktrace.api.summary import summarise
from vktrace.capture import records
from vktrace.capture.enums import ValueKind
from vktrace.capture.reader import read_capture
from vktrace.columns import ABSENT, pick
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline.tracks import derived_series

INSPECT = "--inspect"


def counts(timeline, name):
    return pick(getattr(timeline.tallies, name), rows(timeline).tally)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["resubmitted", "secondaries", "simultaneous", "resets"])
def test_each_run_of_a_command_buffer_has_its_own_counts(routed, name):
    timeline = traced(routed, case("buffers", name), INSPECT)
    assert (counts(timeline, "invocations") == rows(timeline).groups_x * LOCAL_SIZE).all()


@pytest.mark.gpu
def test_indirect_and_base_dispatches(stack):
    timeline = traced(stack, case("commands", "dispatches"), INSPECT)
    groups = [24, 5, 14, 4, 24, 10, 14, 4, 24, 15, 14, 4]
    assert (counts(timeline, "invocations") / LOCAL_SIZE).tolist() == groups


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["kp", "wgpu", "ncnn"])
def test_clients_get_their_results_and_every_dispatch_is_counted(stack, name):
    timeline = record(stack, client(name), INSPECT, validate=False).timeline
    assert len(rows(timeline)) == dispatch_count(stack, name)
    assert (counts(timeline, "instructions") > 0).all(), timeline.notices
    assert (counts(timeline, "bytes_distinct") > 0).all()


@pytest.mark.gpu
def test_a_vulkan_1_0_program_is_counted(stack):
    timeline = traced(stack, case("buffers", "resubmitted", 3, 5, 0), INSPECT)
    assert (counts(timeline, "invocations") == rows(timeline).groups_x * LOCAL_SIZE).all()


def test_no_shader_clock_is_needed():
    result = record(NEWEST, case("faults", "steady", 4), INSPECT, **faulty(hide="shader_clock"))
    assert counts(result.timeline, "invocations").tolist() == [LOCAL_SIZE] * 12
    assert result.timeline.inspected and result.timeline.timing == "commands"
    assert_told(result, "inflated", "times are inflated")


def test_no_rate_comes_from_inflated_times():
    summary = summarise(traced(SYSTEM, case("buffers", "resubmitted"), INSPECT, "--counters"))
    assert summary.steps.per_s is None and "a second" not in str(summary)
    (kernel,) = summary.kernels
    assert kernel.invocations and kernel.invocations_per_s is kernel.flops_per_s is None


def test_no_gain_or_bandwidth_comes_from_inflated_times():
    timeline = read_trace(ROOT / "tests/data/version-1.pftrace")

    def rate_tracks():
        return [each.track for each in derived_series(timeline) if each.track.kind == "bandwidth"]

    assert summarise(timeline).findings and rate_tracks()
    timeline.inspected = True
    assert summarise(timeline).findings == rate_tracks() == []


def test_a_repeated_dispatch_adds_one_value_to_the_capture(tmp_path):
    def sizes(runs):
        command = case("kernels", "reduce", 64, 1, 1, 20, 1, runs)
        (process,) = read_capture(capture(SYSTEM, command, tmp_path, inspect=True)[1]).processes
        slots = process[records.Execution]["value_counts"][:, ValueKind.SLOT].sum()
        return int(slots), process[records.Blob].nbytes

    (few_values, few_bytes), (many_values, many_bytes) = sizes(1), sizes(11)
    assert (few_values, many_values) == (20, 220) and few_bytes == many_bytes


def test_what_cannot_be_counted_is_absent(tmp_path):
    inverse = "SIZE(1, 1) void main() { if (n[I] > 0) y[I] = inverse(mat2(a[I]) + 1)[0].x; }"
    cases = {"skips": Case(inverse), "runs": Case(inverse + " // again", (2, 1))}
    inspected = inspect(SYSTEM, tmp_path, cases)
    assert inspected.counts("skips")["flops"] == 0
    assert inspected.counts("runs")["flops"] == ABSENT and inspected.counts("runs")["bytes_read"]
    by_name = {kernel.name: kernel for kernel in inspected.timeline.summary().kernels}
    assert by_name["runs"].flops is None and by_name["runs"].bytes_written == 4


def test_a_kernel_that_is_not_rewritten_is_named_and_has_no_counts():
    result = record(SYSTEM, case("probes", "every_word_read"), INSPECT)
    uncounted = counts(result.timeline, "instructions") == ABSENT
    assert uncounted.tolist() == [False, True, False] * 2
    assert_told(result, "not_inspected", "push constants", count=2)


def past_a_cap(dispatches, distinct):
    """Which dispatches were counted. Each has a slot of a little over 8 kB."""
    command = case("kernels", "branching", dispatches, distinct)
    result = record(NEWEST, command, INSPECT, validate=False)
    assert result.facts["dispatches"] == dispatches and not result.timeline.partial
    invocations = counts(result.timeline, "invocations")
    counted = invocations != ABSENT
    assert len(counted) == dispatches and (invocations[counted] == LOCAL_SIZE).all()
    assert_told(result, "not_inspected", "no room", count=np.count_nonzero(~counted))
    assert summarise(result.timeline).kernels[0].instructions is None
    return counted


def test_dispatches_past_a_buffers_64_mb_of_slots_run_and_have_no_counts():
    counted = past_a_cap(8300, distinct=1)
    assert 7700 < counted.argmin() == counted.sum() <= 8192


def test_past_32_mb_of_different_counts_only_those_seen_before_are_kept():
    counted = past_a_cap(4300, distinct=4200)
    first_lost = counted.argmin()
    assert 3800 < first_lost <= 4096
    assert not counted[first_lost:4200].any() and counted[4200:].all()


def test_every_output_has_the_counts_and_none_has_the_source(tmp_path):
    saxpy = CASES["saxpy"]
    secret = Case(saxpy.source + " // a private remark", saxpy.groups)
    timeline = inspect(SYSTEM, tmp_path, {"saxpy": secret}).timeline
    assert b"a private remark" in (tmp_path / "saxpy").read_bytes()
    assert not any("remark" in text or "fma(" in text for text in timeline.strings)
    assert timeline.dataframe("tally_lines")["file"].str.endswith("saxpy.comp").all()
    names = ["flops", "bytes_read", "bytes_written", "bytes_distinct"]
    expected = {name: saxpy.counts[name] for name in names}

    frame = timeline.dataframe()
    assert frame[frame.category == "gpu.dispatch"][names].to_dict("records") == [expected]
    for suffix, group in ("pftrace", "debug"), ("json", "args"):
        write_trace(timeline, path := tmp_path / f"trace.{suffix}")
        arguments = ", ".join(f"extract_arg(arg_set_id, '{group}.{n}') as {n}" for n in names)
        sql = f"select {arguments} from slice where category = 'gpu.dispatch'"
        assert query(path, sql) == [[expected]]
    summary = json.loads(run_vktrace("summary", "--json", path).stdout)
    (kernel,) = (each for each in summary["kernels"] if each["name"] == "saxpy")
    assert expected.items() <= kernel.items() and kernel["active_lanes"] == 1
    assert summary["inspected"] and "Counted work" in str(timeline.summary())

    others = timeline.select(name="vkCmdClearColorImage")
    assert not len(others.tallies) and not np.any(["saxpy.comp" in s for s in others.strings])


def test_tracers_inspect_and_say_when_it_is_too_late(tmp_path):
    scripts = Scripts(tmp_path)
    scripts.run("""
        vktrace.enable(inspect=True)
        rig = Rig()
        for _ in range(2):
            with Tracer() as tracer:
                rig.sequence(0, 1, 0).eval()
            kernels = tracer.timeline.summary().kernels
            assert sorted(kernel.bytes_written for kernel in kernels) == [256, 512]
    """)
    late = scripts.run(
        """
        vktrace.enable()
        rig = Rig()
        with Tracer(inspect=True):
            rig.sequence(0).eval()
        """,
        status=1,
    )
    assert "Call vktrace.enable(inspect=True) first" in late.stderr
