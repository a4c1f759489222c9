"""Steps of real programs on a real driver. No check depends on how loaded the machine is."""

import sys

import pytest

from tests.support.clients import CUBE, client
from tests.support.harness import SYSTEM, case, record
from vktrace.api.summary import summarise
from vktrace.timeline.steps.find import find_steps

STALL = """
import time
import numpy as np
import vktrace
from vktrace.compute import Device

with Device() as device:
    copy = device.sequence().upload(device.empty(1024, np.uint32))
    for number in range(12):
        with vktrace.span("step"):
            with vktrace.span("load"):
                time.sleep(1.5 * (number == 7))
            copy.eval()
"""


@pytest.mark.parametrize(
    ("command", "found_by", "count"),
    [
        (client("kp"), "pattern", 5),
        (client("ncnn"), "pattern", 3),
        (client("wgpu"), "pattern", 4),
        (CUBE, "present", 30),
    ],
    ids=["kp", "ncnn", "wgpu", "vkcube"],
)
def test_a_library_has_one_step_for_each_round(command, found_by, count):
    timeline = record(SYSTEM, command, validate=False).timeline
    found, steps = find_steps(timeline), summarise(timeline).steps
    assert (found.found_by, found.table.kind.tolist()) == (found_by, [0] * count)
    assert sum(steps.parts.values()) == steps.mean_ns


@pytest.mark.gpu
def test_a_stall_is_found_in_its_step_and_span(stack):
    slowest = summarise(record(stack, [sys.executable, "-c", STALL]).timeline).steps.slowest[0]
    assert (slowest.index, slowest.part, slowest.name) == (7, "own_code", "load")
    assert slowest.cause.endswith("in load, before vkQueueSubmit")


@pytest.mark.gpu
@pytest.mark.parametrize("way", range(3), ids=["query", "query polls", "event polls"])
def test_a_wait_through_a_query_or_an_event_is_not_the_programs_own_code(stack, way):
    summary = summarise(record(stack, case("waits", "without_fence", way), validate=False).timeline)
    parts = summary.steps.parts
    assert parts["own_code"] < parts["kernels"]
    assert summary.overview.wait_ns > summary.overview.gpu_busy_ns / 2
