"""Runs Python that traces itself. Each script has its own process, as `enable()` lasts for one."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import vktrace
from tests.support.harness import SYSTEM, VKTRACE, texts
from vktrace.timeline.model import Category

# With `Rig`, a script can record and run dispatches of nameless kernels that differ.
PRELUDE = '''\
import os, subprocess, sys, threading, time, warnings
import numpy as np
import vktrace
from vktrace import Tracer
from vktrace import span
from tests.support.scripts import args_of
from tests.support.scripts import host
from tests.support.scripts import kernel_runs
from tests.support.scripts import label_runs
from tests.support.scripts import notice_kinds
warnings.simplefilter("error", vktrace.VktraceWarning)

def compile_glsl():
    return subprocess.check_output(["glslc", "-fshader-stage=compute", "-", "-o", "-"], input=b"""
        #version 450
        layout(constant_id = 0) const uint STEP = 1;
        layout(binding = 0) buffer X { uint x[]; };
        void main() { x[gl_GlobalInvocationID.x] += STEP; }""".strip())

class Rig:
    def __init__(self):
        self.device = vktrace.compute.Device()
        self.x = self.device.empty(64, np.uint32)
        self.spirv = compile_glsl()
        self.kernels = [self.device.kernel(self.spirv, constants={0: k}) for k in range(4)]

    def add(self, sequence, *kernels):
        for k in kernels:
            sequence.dispatch(self.kernels[k], [self.x], 64)
        return sequence

    def sequence(self, *kernels):
        return self.add(self.device.sequence(), *kernels)
'''


@dataclass
class Scripts:
    folder: Path

    @property
    def temporary(self):
        (self.folder / "tmp").mkdir(exist_ok=True)
        return self.folder / "tmp"

    def captures(self):
        return list(self.temporary.glob("vktrace-capture-*"))

    def write(self, source, name="script.py", prelude=PRELUDE):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(prelude + textwrap.dedent(source))
        return path

    def environment(self, stack=SYSTEM):
        return stack.environment(validate=False) | {"TMPDIR": str(self.temporary)}

    def command(self, *command, status=0, stack=SYSTEM, **variables):
        environment = self.environment(stack) | variables
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env={name: value for name, value in environment.items() if value is not None},
            capture_output=True,
            errors="replace",
            timeout=120,
        )
        assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
        return result

    def run(self, source, **how):
        """The script makes its own assertions."""
        return self.command(sys.executable, self.write(source), **how)

    def record(self, script, *options, python=sys.executable, **how):
        """The timeline of a script, given as a path or as source, under `vktrace record`."""
        path = script if isinstance(script, Path) else self.write(script)
        line = [*VKTRACE, "record", "-o", "recorded.pftrace", *options, "--", python, path]
        self.last = self.command(*line, **how)
        return self.load("recorded.pftrace")

    def load(self, name):
        return vktrace.load(self.folder / name)


def host(timeline, category=Category.HOST_SPAN):
    """Slices as (name, row), in the order in which they started."""
    rows = (timeline.host.category == category).nonzero()[0]
    rows = rows[timeline.host.start_ns[rows].argsort(kind="stable")]
    return list(zip(texts(timeline, timeline.host.name[rows]), rows.tolist(), strict=True))


def args_of(timeline, row):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(texts(timeline, [timeline.host.args[row]])[0] or "{}", parse_constant=refuse)


def kernel_runs(timeline):
    commands = timeline.commands
    return texts(timeline, commands.name[commands.category == Category.GPU_DISPATCH])


def label_runs(timeline):
    """Labels as (name, first command, last command), sorted by place and then outermost first."""
    labels = timeline.labels
    rows = zip(
        texts(timeline, labels.name),
        labels.first_command.tolist(),
        labels.last_command.tolist(),
        strict=True,
    )
    return sorted(rows, key=lambda row: (row[1], -row[2]))


def notice_kinds(timeline):
    return {notice.kind for notice in timeline.notices} - {"serialised", "clock"}
