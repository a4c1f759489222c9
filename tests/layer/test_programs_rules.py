"""Uncommon things that programs do, each of which the layer must allow for."""

import re

import pytest

from tests.support.faults import PRETENDED_EXTENSIONS, drawing_at_once, faulty
from tests.support.harness import NEWEST, case, check_accounts, measures, record, rows, traced
from vktrace.timeline.model import Category, Measure

COMMANDS = "--timing=commands"


def test_a_program_outlives_an_instance_whose_device_it_leaked(stack):
    """Only on lavapipe: NVIDIA's driver crashes here untraced."""
    timeline = traced(stack, case("rules", "leaked_device"), validate=False)
    assert measures(timeline) == {stack.by_default: 2}


def test_a_secondarys_wait_belongs_to_no_command(stack):
    """Validation wants the event set before the submit, which would leave no wait to see."""
    result = record(stack, case("rules", "wait_in_a_secondary"), validate=False)
    check_accounts(result.timeline, 2)
    dispatches = rows(result.timeline)
    error_ns = result.timeline.devices[0].clock_error_ns if stack.basic else 0
    assert dispatches.end_ns[0] < result.facts["set_ns"] < dispatches.start_ns[1] + error_ns


@pytest.mark.newest
def test_shader_timing_leaves_programs_with_descriptor_heaps_alone(stack):
    timeline = traced(stack, case("rules", "heap_shader"), "--timing=shader")
    assert measures(timeline) == {Measure.TIMESTAMPS: 2}
    assert "extension" in timeline.kernels[rows(timeline).kernel[0]].fallback


@pytest.mark.newest
def test_an_exported_fence_no_longer_vouches_for_its_batch(stack):
    result = record(stack, case("rules", "exported_fence"), validate=False)
    timeline = result.timeline
    check_accounts(timeline, 2)
    (wait,) = timeline.submissions.wait
    assert timeline.host.start_ns[wait] >= result.facts["idle_ns"]


@pytest.mark.parametrize("extension", PRETENDED_EXTENSIONS)
def test_no_kernel_is_rewritten_where_it_could_run_without_its_slot(extension):
    how = faulty()
    how["env"]["EXTENSION"] = extension
    timeline = traced(NEWEST, case("rules", "with_extension"), validate=False, **how)
    assert measures(timeline) == {Measure.TIMESTAMPS: 1}
    assert "extension" in timeline.kernels[rows(timeline).kernel[0]].fallback


def test_a_transition_in_an_event_belongs_to_no_command(tmp_path):
    traced(NEWEST, case("rules", "transition_in_an_event"), COMMANDS, **faulty(log=tmp_path))
    calls = [call for call in (tmp_path / "calls").read_text().split() if call.isalpha()]
    assert "stamp" in calls[calls.index("dispatch") : calls.index("event")]


def test_pipelines_for_or_from_binaries_keep_their_own_flags():
    program, how = case("rules", "pipeline_binaries"), faulty(statistics=1)
    timeline = traced(NEWEST, program, COMMANDS, "--counters", validate=False, **how)
    asked = {kernel.name: bool(kernel.statistics) for kernel in timeline.kernels}
    assert asked["plain"] and not asked["for binaries"] and not asked["from a binary"]


def test_a_secondary_that_runs_for_each_tile_gets_no_stamps():
    program, how = case("passes", "per_tile_secondary"), drawing_at_once(NEWEST)
    timeline = record(NEWEST, program, COMMANDS, validate=False, **how).timeline
    drawn = rows(timeline, Category.GPU_DRAW).measure.tolist()
    assert drawn == [Measure.TIMESTAMPS] * 2 + [Measure.ENCLOSED] * 2


@pytest.mark.parametrize("for_optical_flow", [False, True])
def test_nothing_is_added_for_a_family_that_takes_only_optical_flow(tmp_path, for_optical_flow):
    how = faulty(queues=1, log=tmp_path, **{"flow_family": 1} if for_optical_flow else {})
    record(NEWEST.on("host"), case("rules", "second_family"), COMMANDS, validate=False, **how)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert (calls == ["begin", "fill"]) == for_optical_flow
    assert (tmp_path / "labels").exists() != for_optical_flow


def test_a_count_that_ends_after_the_last_stamp_is_awaited():
    program, how = case("rules", "late_wait"), faulty(late_counts=1)
    timeline = traced(NEWEST.on("host"), program, COMMANDS, "--counters", validate=False, **how)
    assert rows(timeline).invocations.tolist() == [32]


def test_a_child_may_free_buffers_though_it_was_forked_while_the_layer_made_queries():
    program, how = case("rules", "fork_beside_recording"), faulty(dawdle="CreateQueryPool")
    assert record(NEWEST, program, COMMANDS, validate=False, **how).facts["child_status"] == 0


def test_every_action_in_the_registry_is_timed_kept_out_of_spans_or_known_to_be_slight(tmp_path):
    """Any other would pass uncounted, inside the span of the command before it."""
    from vulkan_object import get_vulkan_object

    from codegen.dispatch import write_dispatch

    write_dispatch(tmp_path, "")
    hooks = (tmp_path / "dispatch.h").read_text()
    unseen = [
        name
        for name, command in get_vulkan_object().commands.items()
        if "action" in command.tasks and not command.alias and f" hook_{name[2:]}(" not in hooks
    ]
    slight = "Timestamp|Marker|Checkpoint|GpaS|Instrumentation|CustomResolve"
    assert [name for name in unseen if not re.search(slight, name)] == []
