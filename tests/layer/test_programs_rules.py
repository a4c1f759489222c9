"""Uncommon things that programs do, each of which the layer must allow for."""

import re

import pytest

from tests.support.harness import case, check_accounts, measures, record, rows, traced
from vktrace.timeline.model import Measure

TIMED = Measure.SHADER_CLOCK


def test_a_program_outlives_an_instance_whose_device_it_leaked(stack):
    """Only on lavapipe: NVIDIA's driver crashes here untraced."""
    timeline = traced(stack, case("rules", "leaked_device"), validate=False)
    assert measures(timeline) == {TIMED: 2}


def test_a_secondarys_wait_belongs_to_no_command(stack):
    """Validation wants the event set before the submit, which would leave no wait to see."""
    result = record(stack, case("rules", "wait_in_a_secondary"), validate=False)
    check_accounts(result.timeline, 2)
    dispatches = rows(result.timeline)
    assert dispatches.end_ns[0] < result.facts["set_ns"] < dispatches.start_ns[1]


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
