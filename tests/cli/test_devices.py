import json
import os
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from vktrace.cli.devices import devices as devices_command
from vktrace.compute.devices import NEEDS, abilities, devices
from vktrace.compute.native import vk

EVERYTHING = {need for needs in NEEDS.values() for need in needs}


def run_command(*arguments):
    app = typer.Typer()
    app.command()(devices_command)
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def lavapipe():
    return next(device for device in devices() if device["driver_name"] == "llvmpipe")


def test_values_agree_with_vulkaninfo(lavapipe, tmp_path):
    report = tmp_path / "report.json"
    command = ["vulkaninfo", f"--json={lavapipe['index']}", "-o", report]
    subprocess.run(command, check=True, capture_output=True)
    theirs = json.loads(report.read_text())["capabilities"]["device"]
    properties = theirs["properties"]["VkPhysicalDeviceProperties"]
    assert lavapipe["device_name"] == properties["deviceName"]
    for key, limit in [
        ("max_work_group_count", "maxComputeWorkGroupCount"),
        ("max_work_group_size", "maxComputeWorkGroupSize"),
        ("max_work_group_invocations", "maxComputeWorkGroupInvocations"),
        ("timestamp_period_ns", "timestampPeriod"),
        ("timestamps_supported", "timestampComputeAndGraphics"),
    ]:
        assert lavapipe[key] == properties["limits"][limit]
    assert lavapipe["abilities"]["memory_budget"] == (
        "VK_EXT_memory_budget" in theirs["extensions"]
    )


def test_what_vktrace_can_do_on_lavapipe(lavapipe):
    assert (lavapipe["device_type"], lavapipe["clock"]) == ("cpu", "calibrated")
    assert lavapipe["timestamp_valid_bits"] == 64
    assert lavapipe["device_memory_bytes"] >= 2**30
    assert all(lavapipe["abilities"][name] for name in ("invocations", "shader_timing"))
    assert (
        lavapipe["missing"]["compute_units"] == "needs shaderSMBuiltins of VK_NV_shader_sm_builtins"
    )


@pytest.mark.parametrize(
    ("absent", "lost", "clock"),
    [
        ("nothing", [], "calibrated"),
        ("a queue family with valid timestamp bits", ["timestamps", "calibrated_clock"], None),
        ("the device time domain", ["calibrated_clock"], "bounds"),
        ("pipelineStatisticsQuery", ["invocations"], "calibrated"),
        ("shaderInt64", ["shader_timing"], "calibrated"),
    ],
)
def test_each_missing_ability_has_its_reason(absent, lost, clock):
    found = abilities(EVERYTHING - {absent})
    assert found["missing"] == dict.fromkeys(lost, f"needs {absent}")
    assert [name for name, able in found["abilities"].items() if not able] == lost
    assert found["clock"] == clock


def test_the_command_prints_text_and_json(lavapipe):
    listed = json.loads(run_command("--json"))
    assert listed[lavapipe["index"]]["default_timing"] == "shader_clock"
    assert [{key: device[key] for key in lavapipe} for device in listed] == devices()
    text = run_command()
    assert f"{lavapipe['index']}: {lavapipe['device_name']} (cpu)" in text
    assert "no: needs shaderSMBuiltins of VK_NV_shader_sm_builtins" in text


def test_a_period_that_is_not_a_number_is_unknown(monkeypatch):
    real = vk.vkGetPhysicalDeviceProperties

    def with_nan(physical):
        properties = real(physical)
        properties.limits.timestampPeriod = float("nan")
        return properties

    monkeypatch.setattr(vk, "vkGetPhysicalDeviceProperties", with_nan)
    assert '"timestamp_period_ns": null' in run_command("--json")
    assert "period     unknown" in run_command()


@pytest.mark.parametrize("absent", ["loader", "driver"])
def test_without_vulkan_the_error_says_what_to_install(absent, tmp_path):
    if absent == "loader":
        (tmp_path / "libvulkan.so.1").write_text("not a library")
        changes = {"LD_LIBRARY_PATH": str(tmp_path)}
    else:
        changes = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "no.json"))
    program = "from vktrace.compute.devices import devices; devices()"
    for arguments, start in [
        (["-c", program], "vktrace.errors.VktraceError: "),
        (["-m", "vktrace.demo"], "vktrace: "),
    ]:
        done = subprocess.run(
            [sys.executable, *arguments], env=os.environ | changes, capture_output=True, text=True
        )
        message = done.stderr.splitlines()[-1]
        assert done.returncode == 1
        assert message.startswith(start)
        assert absent in message
        assert "apt install libvulkan1 mesa-vulkan-drivers" in message
