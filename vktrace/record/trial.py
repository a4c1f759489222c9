"""Finds out how each device would be timed, by opening it under the layer in another process."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from vktrace.capture import records
from vktrace.capture.enums import Rewrite
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.options import Options
from vktrace.capture.reader import read_capture
from vktrace.layer.environment import layer_environment
from vktrace.timeline.builder.kernels import FALLBACKS

_PATIENCE_S = 30
_PROGRAM = "import sys, vktrace.compute; vktrace.compute.Device(int(sys.argv[1])).close()"


def with_default_timing(device: dict[str, Any]) -> dict[str, Any]:
    """An entry of `devices()`, with how `auto` times its dispatches, and why."""
    way, reason = "timestamps", ""
    if not device["abilities"]["timestamps"]:
        way, reason = "none", f"timing {device['missing']['timestamps']}"
    elif not device["abilities"]["shader_timing"]:
        reason = f"the shader clock {device['missing']['shader_timing']}"
    elif (verdict := _try_shader_clock(device["index"])) == Rewrite.DONE:
        way, reason = "shader_clock", "in a trial, its readings lay between the timestamps"
    else:
        reason = FALLBACKS.get(verdict, FALLBACKS[Rewrite.CLOCK_UNTRIED])
        device["abilities"]["shader_timing"], device["missing"]["shader_timing"] = False, reason
    return device | {"default_timing": way, "default_timing_reason": reason}


def _try_shader_clock(device_index: int) -> Rewrite:
    """The layer's verdict on a device, as it would reach it for any program."""
    folder = CaptureFolder.create_private(Options())
    try:
        variables = dict(os.environ) | layer_environment(folder.path, os.environ)
        command = [sys.executable, "-c", _PROGRAM, str(device_index)]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, env=variables, capture_output=True, timeout=_PATIENCE_S)
        verdicts = [
            Rewrite(verdict)
            for process in read_capture(folder.path).processes
            for verdict in process[records.Device]["rewrite"].tolist()
        ]
        return verdicts[0] if verdicts else Rewrite.CLOCK_UNTRIED
    finally:
        folder.remove()
