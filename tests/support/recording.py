"""Starts `vktrace record` as users do, in a folder of the test's own, with a TMPDIR of its own."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.harness import SYSTEM, VKTRACE, Run, case, rows
from vktrace.capture.folder import CaptureFolder
from vktrace.formats.stored.read import read_trace

# Anyone else can be root, with other users to become, in a namespace.
AS_ROOT = ["unshare", "--map-auto", "--map-root-user"] * (os.getuid() != 0)


def line(source, name, *numbers):
    """One case of tests/native, for a shell."""
    return shlex.join(case(source, name, *numbers))


def eventually(attempt, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def timed_dispatches(timeline):
    """Fails if any went untimed."""
    dispatches = rows(timeline)
    assert dispatches.timed.all() and not timeline.dropped_commands, timeline.notices
    return len(dispatches)


@dataclass
class Bench:
    root: Path

    def __post_init__(self):
        self.folder, self.temporary = self.root / "work", self.root / "tmp"
        self.trace = self.root / "run.pftrace"
        self.folder.mkdir()
        self.temporary.mkdir(0o700)

    def captures(self):
        return list(self.temporary.glob("vktrace-capture-*"))

    def control(self):
        """The switches of the one recording that is running."""
        (capture,) = self.captures()
        return CaptureFolder(capture).control

    def close_window(self):
        """Ends a long `--duration` now. A short one could end before a slow machine was ready."""
        self.control().until_ns = time.monotonic_ns()

    def recorder(self, *options, patch=None):
        """`patch` is Python that the recorder runs before all else."""
        patched = [sys.executable, "-c", f"{patch}\nfrom vktrace.cli.main import main; main()"]
        return [*(patched if patch else VKTRACE), "record", "-o", str(self.trace), *options, "--"]

    @contextmanager
    def start(self, *command, stack=SYSTEM, env=None):
        """It leads a process group, which does not outlive the block."""
        variables = stack.environment(False) | {"TMPDIR": str(self.temporary)} | (env or {})
        with subprocess.Popen(
            # Tests that run as a background job inherit an ignored SIGINT.
            ["env", "--default-signal", *map(str, command)],
            env=variables,
            cwd=self.folder,
            start_new_session=True,
            errors="replace",
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process, status=0):
        """Ends its input. The result has the trace, if there is one."""
        process.stdin.close()
        stdout, stderr = process.stdout.read(), process.stderr.read()
        result = Run(process.wait(), stdout, stderr)
        assert result.status == status and "Traceback" not in stderr, result.output
        result.timeline = read_trace(self.trace) if self.trace.exists() else None
        return result

    def record(self, script, *options, before=(), status=0, **how):
        """Records a shell script to its end."""
        with self.start(*before, *self.recorder(*options), "sh", "-c", script, **how) as process:
            return self.finish(process, status)


def read_until(stream, words):
    """The lines up to and with the first that has the words."""
    lines = []
    while not lines or words not in lines[-1]:
        lines.append(stream.readline())
        assert lines[-1], lines
    return "".join(lines)
