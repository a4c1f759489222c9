"""Tracing adds no validation message on RADV, NVK and Turnip. scripts/driver-check runs this."""

import re
from itertools import product

import pytest

from tests.support.drivers import shimmed
from tests.support.harness import case, record, run

DRIVERS = {
    "radv": shimmed("radeon", "amdgpu", AMDGPU_GPU_ID="navi21"),
    "nvk": shimmed("nouveau", "nouveau", NOUVEAU_CHIPSET="172"),
    "turnip": shimmed("freedreno", "freedreno", FD_GPU_ID="750"),
}
PROGRAMS = [
    "buffers resubmitted 3 5 0",
    "buffers secondaries",
    "buffers simultaneous",
    "buffers resets",
    "buffers read_only_chains",
    "commands dispatches",
    "commands groups",
    "commands transfers",
    "kernels full_push_constants",
    "names sources",
    "passes passes 1 5",
    "passes suspended 2",
]
UNSUPPORTED = {("turnip", "names sources")}  # it has no shader objects


def messages(result):
    return set(re.findall(r"Validation [\w ]+: \[ (\S+) \]", result.stdout + result.stderr))


@pytest.mark.parametrize(
    ("driver", "program"), [pair for pair in product(DRIVERS, PROGRAMS) if pair not in UNSUPPORTED]
)
def test_tracing_adds_no_validation_message(driver, program):
    stack, launcher = DRIVERS[driver]
    command = [*launcher, *case(*program.split())]
    untraced = messages(run(stack, command, excused="."))
    # Nothing executes, so the clock cannot prove itself. Trusting it has the kernels rewritten.
    trusting = {"VKTRACE_SHADER_CLOCK": "trusted"}
    for options, env in (
        ([], {}),
        ([], trusting),
        (["--timing=shader"], trusting),
        (["--timing=commands", "--counters"], {}),
    ):
        result = record(stack, command, *options, excused=".", env=env)
        assert messages(result) == untraced, result.output
        timeline = result.timeline
        assert len(timeline.commands) and driver in timeline.devices[0].driver.lower()
        if env:
            assert not [kernel for kernel in timeline.kernels if "device" in kernel.fallback]


def test_no_range_grows_where_a_shader_objects_binary_would_depend_on_it():
    stack, launcher = DRIVERS["radv"]
    command = [*launcher, *case("names", "sources")]
    timeline = record(stack, command, excused=".", env={"VKTRACE_SHADER_CLOCK": "trusted"}).timeline
    assert all("push constants" in kernel.fallback for kernel in timeline.kernels)
