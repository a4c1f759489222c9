"""Traces are recorded on Linux, and read anywhere."""

import re
import sys

import pytest

from tests.support import timelines
from tests.support.harness import ROOT
from tests.support.scripts import Scripts
from vktrace.formats.write import write_trace

# Takes away what other systems lack. Importing a module that is None fails.
ELSEWHERE = """
import mmap, os, signal, socket, sys, sysconfig, time, urllib.request
sysconfig.get_config_vars()  # it and urllib must not look for a real Mac
sys.platform = "darwin"
for name in "fcntl", "resource", "vulkan":
    sys.modules[name] = None
for module, names in {
    mmap: "MADV_REMOVE MAP_SHARED PROT_READ",
    os: "O_TMPFILE fchmod fork geteuid getuid posix_fallocate posix_spawnp sched_getaffinity",
    signal: "SIGCHLD SIGHUP SIGIO SIGQUIT SIGUSR1 pthread_sigmask sigtimedwait",
    socket: "AF_UNIX",
    time: "CLOCK_BOOTTIME",
}.items():
    for name in names.split():
        delattr(module, name)
"""
COMMAND = "from vktrace.cli.main import main; main()"


@pytest.fixture
def elsewhere(tmp_path):
    write_trace(timelines.showcase(), tmp_path / "run.pftrace")

    def run(source, arguments="", **how):
        command = [sys.executable, "-c", ELSEWHERE + source, *arguments.split()]
        return Scripts(tmp_path).command(*command, **how)

    return run


def test_reading_commands_need_nothing_of_linux(elsewhere):
    elsewhere(COMMAND, "export run.pftrace -o copy.json.gz")
    assert "blur" in elsewhere(COMMAND, "summary copy.json.gz").stdout
    assert "blur" in elsewhere(COMMAND, "diff run.pftrace copy.json.gz", status=2).stdout
    assert "No such file" in elsewhere(COMMAND, "open absent.pftrace", status=2).stderr
    assert (
        "blur" in elsewhere("import vktrace; print(vktrace.load('run.pftrace').summary())").stdout
    )


@pytest.mark.parametrize(
    "arguments",
    ["record -- true", "demo", "snapshot", "devices", "explain -- true", "export . -o a"],
)
def test_other_commands_say_that_they_need_linux(elsewhere, arguments):
    (line,) = elsewhere(COMMAND, arguments, status=2).stderr.splitlines()
    assert "needs Linux" in line


def test_spans_do_nothing_and_a_tracer_says_that_it_needs_linux(elsewhere):
    source = """
from vktrace import Tracer, VktraceError, counter, mark, span
with span("step", index=1):
    mark("here"), counter("loss", 0.5)
try:
    with Tracer("own.pftrace"):
        pass
except VktraceError as error:
    print(error)
"""
    assert "needs Linux" in elsewhere(source).stdout


def test_one_module_makes_the_calls_that_need_linux():
    linux = re.compile(
        r"""import (fcntl|resource)\b|["']/proc/|CDLL\(None|MADV_|CLOCK_BOOTTIME\)"""
    )
    sources = ROOT.glob("vktrace/**/*.py")
    assert [path.name for path in sources if linux.search(path.read_text())] == ["system.py"]
