"""`vktrace record` as a command: streams, statuses, signals, file names and mistakes."""

import fcntl
import gzip
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest

from tests.native.build import ROOT
from tests.support.faults import fault_layer, faulty
from tests.support.harness import SYSTEM, VKTRACE, case, measures, record, texts
from tests.support.perfetto_sql import query
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import Measure

# With no capabilities, root is held to file modes like any other user.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.getuid() == 0)
# Runs a Vulkan program, then prints each signal that arrives, and ends at SIGUSR2.
LISTENER = """
import signal, subprocess, sys
signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print("ready", flush=True)
while (number := signal.sigwait(signals)) != signal.SIGUSR2:
    print(number.name, flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("captures")))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def steady():
    return case("faults", "steady", 4)


def vktrace(*arguments, status=0, env=None, before=(), **how):
    variables = SYSTEM.environment(False) | {"COLUMNS": "200"} | (env or {})
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | how
    done = subprocess.run([*before, *VKTRACE, *arguments], env=variables, timeout=120, **how)
    done.said = (done.stderr or b"").decode()
    assert done.returncode == status and "Traceback" not in done.said, done.said
    return done


def shell(script, command):
    """`"$@"` in the script runs the command."""
    return ["sh", "-c", script, "sh", *command]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def timed(trace):
    return measures(read_trace(trace))[Measure.SHADER_CLOCK]


def test_the_program_keeps_its_streams_and_status(folder, steady):
    data = bytes(range(256)) * 1000
    program = shell('"$@" >/dev/null; cat; echo complaint >&2; exit 42', steady)
    done = vktrace("record", "--", *program, input=data, status=42)
    assert done.stdout == data
    assert "complaint\n" in done.said
    assert timed(folder / "vktrace.pftrace") == 12


def test_the_closing_lines_have_the_kernels_and_how_to_open_the_trace(folder, steady):
    done = vktrace("record", "-o", "my run.pftrace", *steady)
    assert done.stdout == b"dispatches=12\n"
    counts = re.findall(r"^ +(\d+) .* (kernel \w+)$", done.said, re.M)
    kernels = read_trace(folder / "my run.pftrace").kernels
    assert sorted(counts) == [("4", kernels[1].name), ("8", kernels[0].name)]
    assert "vktrace open 'my run.pftrace'" in done.said.splitlines()[-1]
    assert names(folder) == ["my run.pftrace"]


def test_arguments_after_the_program_are_its_own(steady):
    odd = ["-o", "--help", "--", "", "a b", "é", os.fsdecode(b"\xff")]
    script = f'{shlex.join(steady)} >/dev/null; printf "%s|" "$@"'
    done = vktrace("record", *shell(script, odd))
    assert done.stdout == b"".join(os.fsencode(argument) + b"|" for argument in odd)


def test_the_program_inherits_nothing_but_the_layer():
    """Python changes its own locale variable and ignores two signals."""
    standard_signals = r"sed -nE 's/^(Sig[BI]..).*(.{7})$/\1 \2/p' /proc/self/status"
    layers = "VK|GGML_VK|XDG_(DATA|CONFIG)_DIRS"
    script = f"env | grep -vE '^({layers})' | sort; ls /proc/self/fd; exec {standard_signals}"
    bare = ["env", "-i", "LANG=C", f"PYTHONPATH={ROOT}"]
    alone = subprocess.run([*bare, "sh", "-c", script], stdout=subprocess.PIPE)
    assert vktrace("record", "sh", "-c", script, before=bare, status=1).stdout == alone.stdout


def test_the_users_own_layers_stay(stack, folder):
    """The harness checks that vktrace, validation and the fault layer load in that order."""
    record(stack, case("faults", "steady"), **faulty(log=folder))
    assert len((folder / "labels").read_text().splitlines()) == 3


def test_a_layer_on_the_added_path_stays_too(folder, steady):
    ((name, path),) = fault_layer()
    variables = {"VK_INSTANCE_LAYERS": name, "VK_ADD_LAYER_PATH": str(path), "FAULT_LOG": "."}
    vktrace("record", *steady, env=variables)
    assert len((folder / "labels").read_text().splitlines()) == 3


def test_default_names_replace_nothing(folder, steady):
    (folder / "vktrace.pftrace").write_text("mine")
    (folder / "vktrace-2.pftrace").symlink_to("nowhere")
    line = [*VKTRACE, "record", *steady]
    both = [subprocess.Popen(line, env=SYSTEM.environment(False)) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert (folder / "vktrace.pftrace").read_text() == "mine" and len(names(folder)) == 4
    assert [timed(folder / f"vktrace-{number}.pftrace") for number in (3, 4)] == [12, 12]


def test_an_output_is_replaced_only_by_a_complete_trace(folder, steady):
    trace = folder / "run.json"
    trace.write_text("older")
    vktrace("record", "-o", trace, "true", status=1)
    assert trace.read_text() == "older" and names(folder) == ["run.json"]

    too_small = ["prlimit", "--fsize=2000:unlimited"]
    program = ["prlimit", "--fsize=unlimited", *steady]
    done = vktrace("record", "-o", trace, *program, before=too_small, status=2)
    assert trace.read_text() == "older" and "File too large" in done.said
    advice = shlex.split(re.search(r"vktrace (export .*) OUT", done.said)[1])
    vktrace(*advice, trace)
    assert timed(trace) == 12


@pytest.mark.parametrize(
    "name",
    ["a folder/é 日本'語.json.gz", "-dash.JSON", "x" * 250 + ".json", "日" * 80, "b\udcff/t"],
)
def test_odd_output_names(folder, steady, name):
    trace = folder / name
    trace.parent.mkdir(exist_ok=True)
    vktrace("record", f"--output={name}", *shell('cd / && "$@"', steady))
    assert timed(trace) == 12 and names(trace.parent) == [trace.name]
    if ".json" in name.lower():
        text = trace.read_bytes()
        assert json.loads(gzip.decompress(text) if name.endswith("gz") else text)["traceEvents"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("missing/run.json", "does not exist"),
        ("locked/run.json", "read-only"),
        ("closed/run.json", "Permission denied"),
        ("kept.json", "read-only"),
        ("kept.json/run.json", "does not exist"),
        ("locked", "is a folder"),
        ("x" * 300, "too long"),
        ("loop", "symbolic links"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unwritable_output_fails_before_the_program_starts(folder, output, cause):
    (folder / "locked").mkdir(0o555)
    (folder / "closed").mkdir(0)
    (folder / "kept.json").touch(0o444)
    (folder / "loop").symlink_to("loop")
    done = vktrace("record", "-o", output, "echo", "ran", before=UNPRIVILEGED, status=2)
    (folder / "closed").rmdir()
    assert not done.stdout and cause in done.said
    assert names(folder) == ["kept.json", "locked", "loop"]


def test_an_unwritable_current_folder(folder):
    (folder / "locked").mkdir(0o555)
    done = vktrace("record", "echo", "ran", before=UNPRIVILEGED, cwd="locked", status=2)
    assert not done.stdout and "Permission denied" in done.said and "-o" in done.said


@pytest.mark.parametrize(("script", "status"), [("exit 0", 1), ("exit 7", 7), ("kill $$", -15)])
def test_a_program_that_never_reaches_vulkan(folder, script, status):
    done = vktrace("record", "sh", "-c", script, status=status)
    assert "no Vulkan device" in done.said and "not seen to use it" in done.said
    assert names(folder) == []


def test_a_machine_with_no_driver(folder, steady):
    done = vktrace("record", *steady, env={"VK_DRIVER_FILES": "/nowhere.json"}, status=70)
    assert "found no driver" in done.said and names(folder) == []


@pytest.mark.parametrize(
    ("program", "status", "cause"),
    [("absent", 127, "No such file"), ("", 126, "empty"), ("./text", 126, "Permission denied")],
)
def test_a_program_that_cannot_start(folder, program, status, cause):
    (folder / "text").touch()
    assert cause in vktrace("record", "--", program, status=status).said
    assert names(folder) == ["text"]


def test_a_script_with_no_interpreter_line_runs_as_in_a_shell(folder, steady):
    (folder / "script").write_text('"$@"\n')
    (folder / "script").chmod(0o755)
    assert vktrace("record", "./script", *steady).stdout == b"dispatches=12\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--timing fast", "commands"),
        ("--delay soon", "200ms"),
        ("--delay -1", "200ms"),
        ("--duration 1e99", "200ms"),
        ("--max-size huge", "500MB"),
        ("--max-size 10", "at least"),
        ("--max-size 999999999999TB", "at least"),
        ("--shaders absent", "absent"),
        ("--save-shaders /dev/null/spv", "another folder"),
        ("--colour", "--colour"),
    ],
)
def test_bad_options_fail_before_the_program_starts(folder, options, words):
    done = vktrace("record", *options.split(), "--", "echo", "ran", status=2)
    assert not done.stdout and words in done.said and names(folder) == []


def test_no_program():
    assert "PROGRAM" in vktrace("record", status=2).said


def test_a_folder_of_other_shaders_does_not_cost_the_trace(folder, steady):
    (folder / "shaders").mkdir()
    vktrace("record", "--shaders", "shaders", *steady)
    assert timed(folder / "vktrace.pftrace") == 12


@pytest.mark.parametrize("suffix", ["pftrace", "json"])
def test_hostile_names_stay_text(folder, suffix):
    raw = b'\x1b]0;title\x07\x1b[2J\r\n\xff\xc2\x9b\xe2\x80\xae"\\ [bold]%s{0}</script>\xed\xa0\x80'
    trace, text = folder / f"run.{suffix}", raw.decode(errors="replace")
    done = vktrace("record", "-o", trace, *case("faults", "named"), env={"TEXT": os.fsdecode(raw)})
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", done.said)
    assert r"\x1b]0;title\x07" in done.said and "[bold]%s{0}" in done.said
    timeline = read_trace(trace)
    assert texts(timeline, timeline.labels.name) == [text] * 5
    assert timeline.queues[0].name == text
    (found,) = query(trace, "select name from slice where category = 'gpu.label'")
    assert [row["name"] for row in found] == [text] * 5


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>&-", "2>/dev/full"])
def test_nowhere_to_speak(folder, steady, redirection):
    before = shell(f'exec "$@" {redirection}', [])
    assert b"vktrace" not in vktrace("record", *steady, before=before).stdout
    assert names(folder) == ["vktrace.pftrace"] and timed(folder / "vktrace.pftrace") == 12


@contextmanager
def on_a_terminal(program):
    """Starts `record` as a terminal's foreground job. Gives it, and the keyboard."""
    keyboard, terminal = pty.openpty()
    recorder = subprocess.Popen(
        # Tests that run as a background job inherit an ignored SIGINT.
        ["env", "--default-signal", *VKTRACE, "record", "--", *program],
        env=SYSTEM.environment(False),
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    with recorder, os.fdopen(keyboard, "wb", 0) as keys:
        try:
            assert recorder.stdout.readline().startswith("ready")
            yield recorder, keys
        finally:
            recorder.kill()


@pytest.mark.parametrize("wrapper", [[], ["timeout", "100"]], ids=["plain", "own group"])
def test_ctrl_c_ends_the_program_and_the_trace_is_written(folder, wrapper):
    waiting = shell('sleep 100 | exec "$@"', case("faults", "pausing"))
    with on_a_terminal([*wrapper, *waiting]) as (recorder, keys):
        keys.write(b"\x03")
        assert recorder.wait(30) == -signal.SIGINT
    assert names(folder) == ["vktrace.pftrace"] and timed(folder / "vktrace.pftrace") >= 6


def test_each_signal_reaches_the_program_once(folder, steady):
    with on_a_terminal([sys.executable, "-c", LISTENER, *steady]) as (recorder, keys):
        for key, name in (b"\x03", "SIGINT"), (b"\x1c", "SIGQUIT"), (b"\x03", "SIGINT"):
            keys.write(key)
            assert recorder.stdout.readline() == f"{name}\n"
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            recorder.send_signal(number)
            assert recorder.stdout.readline() == f"{number.name}\n"
        recorder.send_signal(signal.SIGUSR2)
        assert recorder.stdout.read() == "" and recorder.wait(30) == 0
    assert timed(folder / "vktrace.pftrace") == 12


def test_sigterm_ends_the_program_and_the_trace_is_written(folder):
    with on_a_terminal(case("faults", "pausing")) as (recorder, _):
        recorder.terminate()
        assert recorder.wait(30) == -signal.SIGTERM
    assert names(folder) == ["vktrace.pftrace"] and timed(folder / "vktrace.pftrace") == 6


def test_a_closed_terminal_reaches_the_program_and_the_trace_is_written(folder, steady):
    with on_a_terminal(shell('"$@" >&2; echo ready; exec sleep 100', steady)) as (recorder, keys):
        keys.close()
        assert recorder.wait(30) == -signal.SIGHUP
    assert names(folder) == ["vktrace.pftrace"] and timed(folder / "vktrace.pftrace") == 12
