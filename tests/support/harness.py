"""Runs programs under `vktrace record` on a chosen Vulkan stack, and checks what always holds."""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tests.native.build import ROOT, program
from vktrace.columns import ABSENT
from vktrace.formats.stored.read import read_trace
from vktrace.layer.environment import LAYER_NAME
from vktrace.timeline.model import Category, Measure, TimelineData

VKTRACE = [sys.executable, "-m", "vktrace"]
LOCAL_SIZE = 32  # of the native programs' kernels
VALIDATION = "VK_LAYER_KHRONOS_validation"
_VALIDATION_MESSAGE = re.compile(r"Validation (?:Error|Warning|Performance Warning):(.*\n?.*)")
_LOADER_LINE = re.compile(r"^(\[Vulkan Loader\] )?[A-Z |]*(LAYER|DRIVER)[A-Z |]*:.*\n+", re.M)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vktrace-tests"
_NEW_PREFIX = CACHE / "vulkan-1.4"


@dataclass(frozen=True, eq=False)
class Stack:
    """A loader, a driver and perhaps a validation layer."""

    name: str
    api: tuple[int, int]
    variables: dict[str, str] = field(default_factory=dict)
    validation: Path | None = None  # the folder of the layer's manifest
    route: str = ""  # VKTRACE_READBACK; empty for the layer's own choice
    basic: bool = False  # as SwiftShader is: no shader clock, calibration, statistics or budget

    @property
    def by_default(self):
        """How a dispatch that runs alone is timed."""
        return Measure.TIMESTAMPS if self.basic else Measure.SHADER_CLOCK

    @property
    def in_a_batch(self):
        """How a dispatch is timed that has no stamps of its own."""
        return Measure.ENCLOSED if self.basic else Measure.SHADER_CLOCK

    @property
    def gpu(self):
        return self.name == "gpu"

    def on(self, route):
        return replace(self, route=route)

    def environment(self, validate=True, below=()):
        """`below` holds (name, manifest folder) of layers to put under vktrace and validation."""
        inherited = {k: v for k, v in os.environ.items() if self.gpu or not k.startswith("VK_")}
        variables = inherited | self.variables
        variables["PYTHONPATH"] = _joined(ROOT, variables.get("PYTHONPATH"))
        variables["OPENBLAS_NUM_THREADS"] = "1"
        if self.route:
            variables["VKTRACE_READBACK"] = self.route
        layers = [(VALIDATION, self.validation)] * bool(validate and self.validation) + [*below]
        if layers:
            names, folders = zip(*layers, strict=True)
            variables |= {"VK_INSTANCE_LAYERS": _joined(*names), "VK_LAYER_PATH": _joined(*folders)}
        return variables


def _joined(*entries):
    return os.pathsep.join(str(entry) for entry in entries if entry)


def _lavapipe(prefix):
    driver = prefix / f"share/vulkan/icd.d/lvp_icd.{os.uname().machine}.json"
    if not driver.exists():
        driver = driver.with_name("lvp_icd.json")
    return {"VK_DRIVER_FILES": str(driver), "NODEVICE_SELECT": "1", "LP_NUM_THREADS": "2"}


OLD_SYNC_VALIDATION = {
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
}
SYNC_VALIDATION = {"VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true"}


def _sync_validation(folder):
    """The switch that the validation layer in `folder` takes. Debian 12 has 1.3, and 13 has 1.4."""
    manifests = folder.glob("VkLayer_khronos_validation.json")
    is_old = any('"api_version": "1.3' in manifest.read_text() for manifest in manifests)
    return OLD_SYNC_VALIDATION if is_old else SYNC_VALIDATION


_SYSTEM_LAYERS = Path("/usr/share/vulkan/explicit_layer.d")
SYSTEM = Stack(
    "system", (1, 3), _lavapipe(Path("/usr")) | _sync_validation(_SYSTEM_LAYERS), _SYSTEM_LAYERS
)
NEWEST = Stack(
    "1.4",
    (1, 4),
    _lavapipe(_NEW_PREFIX) | SYNC_VALIDATION | {"LD_LIBRARY_PATH": str(_NEW_PREFIX / "lib")},
    _NEW_PREFIX / "share/vulkan/explicit_layer.d",
)


def gpu_stack(validation):
    """The driver and loader that this environment selects, with a 1.4 validation layer."""
    return Stack("gpu", (1, 4), SYNC_VALIDATION, validation)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    timeline: TimelineData | None = None

    @property
    def facts(self):
        """What the program passed to `report`. The values of one name add up."""
        facts = Counter()
        for name, value in re.findall(r"^(\w+)=(-?\d+)$", self.stdout, re.M):
            facts[name] += int(value)
        return dict(facts)

    def reported(self, name):
        """Each value that the program passed to `report` under one name."""
        return np.array(re.findall(rf"^{name}=(-?\d+)$", self.stdout, re.M), np.int64)

    @property
    def output(self):
        return f"status {self.status}\n{self.stdout[:3000]}\n{self.stderr[-6000:]}"


def case(source, name, *numbers, sanitizer=""):
    """The command line of one CASE of tests/native/SOURCE.c."""
    return [str(program(source, sanitizer)), name, *map(str, numbers)]


def run(
    stack, command, *, validate=True, excused=None, below=(), env=None, status=0, timeout_s=120
):
    """Run `command`. Fails on another status, unless that is None, and on any validation message
    but those that match the pattern `excused`."""
    validate = validate and stack.validation
    variables = stack.environment(validate, below) | (env or {})
    if validate:
        variables["VK_LOADER_DEBUG"] = "layer"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
    with subprocess.Popen(command, env=variables, start_new_session=True, **pipes) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout_s)
        except BaseException:
            os.killpg(process.pid, 9)
            raise
    result = Run(process.returncode, stdout, _LOADER_LINE.sub("", stderr))
    assert status in (None, result.status), result.output
    if validate:
        messages = _VALIDATION_MESSAGE.findall(stdout + result.stderr)
        unexcused = [text for text in messages if not (excused and re.search(excused, text))]
        assert not unexcused, "\n".join([*unexcused[:5], result.output])
        chains = re.findall(r"vkCreateDevice layer callstack.*?<Device>", stderr, re.S)
        assert chains, f"no device was created\n{result.output}"
        traced = [LAYER_NAME] * (command[: len(VKTRACE)] == VKTRACE)
        expected = [*traced, VALIDATION, *(name for name, _ in below)]
        loaded = re.findall(r"\s(VK_LAYER_\w+)$", chains[0], re.M)
        assert [name for name in loaded if name in expected] == expected, chains[0]
    return result


def run_vktrace(*arguments, status=0):
    """A command of vktrace's that needs no validation."""
    result = run(SYSTEM, [*VKTRACE, *map(str, arguments)], validate=False, status=status)
    assert "Traceback" not in result.stderr, result.output
    return result


def record(stack, command, *options, output=None, **how):
    """Run `vktrace record OPTIONS -- COMMAND` as `run` does, and read the trace."""
    with tempfile.TemporaryDirectory() as scratch:
        trace = output or Path(scratch) / "run.pftrace"
        line = [*VKTRACE, "record", "-o", trace, *options, "--", *command]
        result = run(stack, list(map(str, line)), **how)
        assert trace.exists(), result.output
        result.timeline = read_trace(trace)
    return result


def exported(source, output):
    """Run `vktrace export`, and read the trace."""
    result = run_vktrace("export", source, "-o", output)
    result.timeline = read_trace(output)
    return result


def traced(stack, command, *options, **how):
    """The timeline of a program that reports its `dispatches` and `transfers`, once checked."""
    result = record(stack, command, *options, **how)
    facts = result.facts
    check_accounts(result.timeline, facts.get("dispatches", 0), facts.get("transfers", 0))
    return result.timeline


def texts(timeline, numbers):
    return [timeline.strings[number] if number != ABSENT else None for number in numbers]


def rows(timeline, category=Category.GPU_DISPATCH):
    return timeline.commands.take(timeline.commands.category == category)


def measures(timeline, category=Category.GPU_DISPATCH):
    """How many commands of a category have each Measure."""
    found, counts = np.unique(rows(timeline, category).measure, return_counts=True)
    return {Measure(measure): int(count) for measure, count in zip(found, counts, strict=True)}


def check_accounts(timeline, dispatches=0, transfers=0, draws=0):
    """Timed + untimed = executed, and all timed work lies between its submit and its wait."""
    kinds = (Category.GPU_DISPATCH, Category.GPU_TRANSFER, Category.GPU_DRAW)
    found = [len(rows(timeline, kind)) for kind in kinds]
    executed = [dispatches, transfers, draws]
    if timeline.dropped_commands:
        assert sum(found) + timeline.dropped_commands == sum(executed)
    else:
        assert found == executed, f"the trace has {found}, but {executed} ran"
    check_order(timeline)


def assert_one_after_another(commands):
    assert (commands.start_ns[1:] >= commands.end_ns[:-1]).all()
    assert (commands.end_ns > commands.start_ns).all()


def check_order(timeline):
    commands, submissions = timeline.commands, timeline.submissions
    untimed = commands.take(~commands.timed)
    assert (untimed.start_ns == ABSENT).all() and (untimed.end_ns == ABSENT).all()
    enclosed = untimed.take(untimed.measure == Measure.ENCLOSED)
    assert (enclosed.parent != ABSENT).all() and commands.timed[enclosed.parent].all()
    timed = commands.take(commands.timed)
    waited = timed.take(submissions.wait[timed.submission] != ABSENT)
    for fault, slack_ns in {
        "end before they start": timed.end_ns - timed.start_ns,
        "start before their submit": timed.start_ns - submissions.submit_ns[timed.submission],
        "end after their wait": timeline.host.end_ns[submissions.wait[waited.submission]]
        - waited.end_ns,
    }.items():
        assert (slack_ns >= 0).all(), f"{(slack_ns < 0).sum()} {fault}, by {-slack_ns.min()} ns"
    for device in timeline.devices:
        assert device.max_clamp_ns <= max(device.clock_error_ns, 0), device
