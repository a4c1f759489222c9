"""Puts the fault layer, whose settings tests/native/fault_layer.c lists, below a program."""

import json
import os
import time
from functools import cache

from tests.native.build import FOLDER, library, make
from tests.support.harness import run
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.options import Options
from vktrace.layer.environment import layer_environment
from vktrace.spirv.service import RewriteService

NAME = "VK_LAYER_VKTRACE_faults"
# A program may enable these under the layer, and the loader keeps them from the driver.
PRETENDED_EXTENSIONS = (
    "VK_AMDX_shader_enqueue",
    "VK_ARM_data_graph",
    "VK_NV_command_buffer_inheritance",
    "VK_NV_per_stage_descriptor_set",
)


@cache
def fault_layer():
    """For `below`."""
    built = library("fault_layer")
    layer = {
        "name": NAME,
        "type": "GLOBAL",
        "library_path": f"../{built.name}",
        "api_version": "1.4.366",
        "implementation_version": "1",
        "description": "odd devices for tests",
        "device_extensions": [{"name": name, "spec_version": "1"} for name in PRETENDED_EXTENSIONS],
    }
    text = json.dumps({"file_format_version": "1.1.2", "layer": layer})
    manifest = make(FOLDER / "fault-layer" / "faults.json", [built], lambda p: p.write_text(text))
    return [(NAME, manifest.parent)]


def faulty(**settings):
    """Keywords for `run` and `record`: `faulty(bits=36)` sets FAULT_BITS."""
    variables = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    return {"below": fault_layer(), "env": variables}


def drawing_at_once(stack):
    """Keywords for `record`, under which lavapipe passes for a driver whose draws can be timed."""
    return {} if stack.gpu or stack.basic else faulty(driver=1)


def capture(stack, command, parent, env=None, below=(), **options):
    """Run under the layer with no `vktrace record` to start. Gives the run and its capture."""
    folder = CaptureFolder.create(parent, "capture-", Options(**options))
    folder.set_window(time.monotonic_ns())
    env = layer_environment(folder.path, stack.environment(False, below)) | (env or {})
    with RewriteService() as rewriter:
        folder.control.rewriter_socket = os.fsencode(rewriter.socket_path)
        result = run(stack, command, validate=False, below=below, env=env)
    folder.control.exited = True
    return result, folder.path


def notices(timeline):
    return {notice.kind: notice for notice in timeline.notices}


def assert_told(result, kind, *words, count=None):
    """The trace has this notice, and so do `record`'s closing lines."""
    assert kind in notices(result.timeline), result.output
    notice = notices(result.timeline)[kind]
    assert f"vktrace: {notice.message}\n" in result.stderr
    assert all(word in notice.message for word in words), notice
    assert count in (None, notice.count), notice
