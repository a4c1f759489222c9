"""However a program is started, its work is traced, or the trace says what was out of reach."""

import json
import os
import re
import shlex
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.faults import assert_told, fault_layer, notices
from tests.support.harness import CACHE, NEWEST, SYSTEM, VKTRACE, measures
from tests.support.recording import AS_ROOT, Bench, eventually, line, read_until, timed_dispatches
from vktrace.capture.messages import RECORDER_NAME_BYTES, RecorderRequest
from vktrace.formats.stored.read import read_trace
from vktrace.record.watch import PATIENCE_S
from vktrace.timeline.model import Category, Measure

OLD_LOADER = CACHE / "old-loader/lib"
OLDEST = replace(
    SYSTEM,
    name="old loader",
    variables=SYSTEM.variables
    | {"LD_LIBRARY_PATH": str(OLD_LOADER), "VK_ICD_FILENAMES": SYSTEM.variables["VK_DRIVER_FILES"]},
)
# It may read any file, as the tests' programs may lie in a private home, but write to none of ours.
# The secure bit extends that to `access`, with which the loader looks for the layer.
AS_OTHER_USER = (
    "setpriv --reuid=4321 --regid=4321 --clear-groups --securebits=+no_setuid_fixup "
    "--inh-caps=+dac_read_search --ambient-caps=+dac_read_search"
)


def test_a_loader_that_cannot_add_to_its_layer_path(bench, steady):
    (library,) = OLD_LOADER.glob("libvulkan.so.1.*")
    assert tuple(map(int, library.name.split(".")[2:])) < (1, 3, 207)
    result = bench.record(f"ldd {steady.split()[0]}; {steady}", stack=OLDEST)
    assert str(OLD_LOADER) in result.stdout
    assert timed_dispatches(result.timeline) == 12 and not result.timeline.partial


@pytest.mark.parametrize(
    ("loader", "search"),
    [
        (OLDEST, "VK_LAYER_PATH"),
        *((each, f"VK_{add}LAYER_PATH") for each in (SYSTEM, NEWEST) for add in ("", "ADD_")),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_wrapper_with_layers_of_its_own(bench, steady, loader, search):
    ((name, path),) = fault_layer()
    wrapper = f"{search}={shlex.quote(str(path))} VK_INSTANCE_LAYERS={name} FAULT_LOG=."
    result = bench.record(f"{wrapper} {steady}", stack=loader)
    assert timed_dispatches(result.timeline) == 12
    # The wrapper's layer is on, and below vktrace's, whose labels it saw.
    assert len((bench.folder / "labels").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    "setting",
    ["XDG_DATA_DIRS=/usr/share", "XDG_CONFIG_DIRS=/etc", "VK_LOADER_LAYERS_DISABLE='~all~'"],
)
def test_a_wrapper_that_replaces_other_loader_variables(bench, steady, stack, setting):
    assert timed_dispatches(bench.record(f"{setting} {steady}", stack=stack).timeline) == 12


def test_a_path_for_implicit_layers_is_extended(bench, steady):
    result = bench.record(steady, stack=NEWEST, env={"VK_IMPLICIT_LAYER_PATH": "/nowhere"})
    assert timed_dispatches(result.timeline) == 12


def test_a_launcher_that_exits_first(bench, steady):
    """The program that it leaves starts late, in a session of its own."""
    later = shlex.quote(f"sleep 1.5; {steady}")
    result = bench.record(f"{steady}; setsid sh -c {later} >/dev/null 2>&1 & exit 0")
    assert measures(result.timeline) == {Measure.SHADER_CLOCK: 24} and not result.timeline.partial
    assert result.stderr.count("waiting for what the program left running: sh (") == 1


def test_only_leftovers_that_use_vulkan_are_awaited_for_long(tmp_path, steady):
    """The server's recorder begins to wait first, and still waits when the agent's gives up."""
    assert PATIENCE_S == 10  # as the manual says
    impatient = "from vktrace.record import watch; watch.PATIENCE_S, watch._GRACE_S = 1, 600"
    for name in "ab":
        (tmp_path / name).mkdir()
    agent, server = Bench(tmp_path / "a"), Bench(tmp_path / "b")
    launcher = f"{in_background('faults', 'pausing')} until [ -e ready ]; do sleep 0.02; done"
    with server.start(*server.recorder(patch=impatient), "sh", "-c", launcher) as busy:
        read_until(busy.stdout, "ready")
        (server.folder / "ready").touch()
        read_until(busy.stderr, "waiting for")
        launcher = f"{steady}; sleep 600 >&- 2>&- &"
        with agent.start(*agent.recorder(patch=impatient), "sh", "-c", launcher) as idle:
            given_up = agent.finish(idle)
        assert busy.poll() is None
        awaited = server.finish(busy)
    assert timed_dispatches(given_up.timeline) == 12 and not given_up.timeline.partial
    assert_told(given_up, "not_awaited", "sleep (process ", count=1)
    assert timed_dispatches(awaited.timeline) == 12 and not awaited.timeline.partial


def in_background(source, name):
    """It keeps the script's input, and is out of reach of the terminal's signals."""
    return f"exec 3<&0; {line(source, name)} <&3 2>&- &"


def test_ctrl_c_stops_the_wait_and_spares_the_leftover(bench):
    with bench.start(*bench.recorder(), "sh", "-c", in_background("faults", "pausing")) as recorder:
        read_until(recorder.stdout, "ready")
        read_until(recorder.stderr, "Ctrl-C stops waiting")
        os.killpg(recorder.pid, signal.SIGINT)
        recorder.wait(60)
        result = bench.finish(recorder, -signal.SIGINT)
    assert result.facts == {"dispatches": 12}
    assert timed_dispatches(result.timeline) == 6 and result.timeline.partial
    assert_told(result, "ending", "faults (process ", "still running")


def test_a_leftover_is_not_awaited_past_the_window(bench):
    command = [*bench.recorder("--duration=1h"), "sh", "-c", in_background("faults", "pausing")]
    with bench.start(*command) as recorder:
        read_until(recorder.stdout, "ready")
        bench.close_window()
        recorder.wait(60)
        timeline = bench.finish(recorder).timeline
    assert timed_dispatches(timeline) == 6 and not timeline.partial


def test_children_that_record_had_before_are_not_awaited(bench, steady):
    result = bench.record(steady, before=["sh", "-c", 'sleep 600 >&- 2>&- & exec "$@"', "sh"])
    assert "waiting" not in result.stderr and "not_awaited" not in notices(result.timeline)


@pytest.mark.parametrize(
    ("timing", "measure"), [("commands", Measure.TIMESTAMPS), ("auto", Measure.SHADER_CLOCK)]
)
def test_a_service_that_drops_to_another_user(bench, timing, measure):
    service = line("services", "drops_user", 3000)
    result = bench.record(service, "--timing", timing, before=AS_ROOT)
    assert measures(result.timeline) == {measure: 3000} and not result.timeline.partial


def test_the_spans_of_a_program_that_drops_to_another_user(bench):
    source = """if True:
        import os, vktrace
        span, device = vktrace.span, vktrace.compute.Device()
        sequence = device.sequence().upload(device.empty(64))
        os.setgid(4321); os.setuid(4321)
        for _ in range(2000):
            with span("request"): sequence.eval()
    """
    timeline = bench.record(shlex.join([sys.executable, "-c", source]), before=AS_ROOT).timeline
    assert (timeline.host.category == Category.HOST_SPAN).sum() == 2000
    assert len(timeline.submissions) == 2000 and not timeline.partial


def test_the_recorder_lends_no_file_to_a_process_that_is_not_its_owner(bench):
    script = f'echo "$VKTRACE_RECORDER"; exec {line("faults", "pausing")}'
    with bench.start(*bench.recorder(), "sh", "-c", script) as recorder:
        key = read_until(recorder.stdout, "ready").split()[0].encode()
        (capture,) = bench.captures()
        assert capture.stat().st_mode & 0o777 == 0o700
        (owned,) = capture.glob("vulkan-*")
        for request in (
            RecorderRequest(key=key, folder=owned.name.encode(), file=b"blob"),
            RecorderRequest(key=key, folder=b".", file=b"control"),
            RecorderRequest(key=key[:RECORDER_NAME_BYTES], error=13),
        ):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(b"\0" + key[:RECORDER_NAME_BYTES])
                connection.send(request)
                assert socket.recv_fds(connection, 1, 1)[:2] == (b"", [])
        result = bench.finish(recorder)
    assert timed_dispatches(result.timeline) == 12 and not result.timeline.partial


@pytest.mark.slowest
def test_300_short_processes_with_1024_descriptors(bench):
    """Each has a stream that is large enough to be mapped, so the export has fewer still."""
    short = line("services", "recorded_once", 2000)
    script = f"seq 300 | xargs -P2 -I@ {short} >/dev/null; cp -r $VKTRACE_CAPTURE kept"
    few = ["prlimit", "--nofile=1024"]
    result = bench.record(script, "--timing=commands", before=few)
    assert timed_dispatches(result.timeline) == 300 and not result.timeline.partial
    assert len(result.timeline.processes) == 300
    sizes = [file.stat().st_size for file in bench.folder.glob("kept/vulkan-*/*")]
    assert sum(size > 64 << 10 for size in sizes) >= 300

    few = ["prlimit", "--nofile=64"]
    with bench.start(*few, *VKTRACE, "export", "kept", "-o", bench.trace) as export:
        assert timed_dispatches(bench.finish(export).timeline) == 300


def test_a_process_of_another_user_is_named(bench, steady):
    result = bench.record(f"{steady}; {AS_OTHER_USER} {steady}", before=AS_ROOT)
    assert result.facts == {"dispatches": 24}
    assert timed_dispatches(result.timeline) == 12 and result.timeline.partial
    assert_told(result, "missed", "faults (process ", "another user (uid 4321)", count=1)


def test_a_nested_record_is_named(bench, steady):
    inner = shlex.join([*VKTRACE, "record", "-o", "inner.pftrace", "--"])
    result = bench.record(f"{steady}; {inner} {line('faults', 'steady', 2)}")
    assert timed_dispatches(result.timeline) == 12 and result.timeline.partial
    assert_told(result, "missed", "nested `vktrace record` of faults", count=1)
    nested = read_trace(bench.folder / "inner.pftrace")
    assert timed_dispatches(nested) == 6 and not nested.partial


def record_until_missed(bench, script, status=0, **how):
    """For a script that goes on until its input ends."""
    with bench.start(*bench.recorder(), "sh", "-c", script, **how) as recorder:
        eventually(lambda: list(bench.temporary.glob("*/missed-*")))
        return bench.finish(recorder, status)


@pytest.mark.parametrize(
    ("wrapper", "variable"),
    [
        ("env -i VK_DRIVER_FILES=$VK_DRIVER_FILES", "VKTRACE_CAPTURE"),
        ("XDG_DATA_DIRS=/usr/share XDG_CONFIG_DIRS=/etc", "XDG_DATA_DIRS"),
        ("VK_IMPLICIT_LAYER_PATH=/nowhere", "VK_IMPLICIT_LAYER_PATH"),
    ],
)
def test_a_process_whose_environment_shuts_the_layer_out_is_named(bench, steady, wrapper, variable):
    script = f"{steady}; {wrapper} {line('services', 'lingering')}"
    result = record_until_missed(bench, script, stack=NEWEST)
    assert timed_dispatches(result.timeline) == 12 and result.timeline.partial
    assert_told(result, "missed", "services (process ", variable, count=1)


def the_cause(result):
    heading, cause = re.findall("^vktrace: (.*)", result.stderr, re.M)
    assert "no trace" in heading and not result.timeline
    return cause


def test_no_trace_as_the_driver_was_loaded_without_the_loader(bench):
    manifest = json.loads(Path(SYSTEM.variables["VK_DRIVER_FILES"]).read_text())
    source = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); sys.stdin.read()"
    script = shlex.join([sys.executable, "-c", source, manifest["ICD"]["library_path"]])
    assert "without the Vulkan loader" in the_cause(record_until_missed(bench, script, status=1))


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("true", 1, "not seen to use it. See its options"),
        ("exit 7", 7, "It failed first"),
        ("exec env -i /bin/sleep 2", 1, "dropped or changed VKTRACE_CAPTURE"),
        (
            "{instance}",
            1,
            "services created a Vulkan instance, but no device. It could choose from",
        ),
        (f"{AS_OTHER_USER} {{instance}}", 1, "another user"),
    ],
)
def test_no_trace_has_one_cause(bench, script, status, words):
    script = script.format(instance=line("services", "only_an_instance"))
    assert words in the_cause(bench.record(script, status=status, before=AS_ROOT))
    assert not bench.captures()
