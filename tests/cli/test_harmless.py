"""Under `vktrace record` a program has the files, signals and status that it has without."""

import os
import re
import shlex
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.browser import chromium_command
from tests.support.faults import assert_told, notices
from tests.support.harness import VKTRACE, case
from tests.support.recording import Bench, line, read_until, timed_dispatches
from vktrace.capture.folder import captures_parent
from vktrace.formats.stored.read import read_trace


def test_the_capture_is_not_among_the_programs_files(bench, steady):
    (bench.folder / "out").mkdir()
    bench.trace = bench.folder / "out/run.pftrace"
    result = bench.record(f"{steady} >/dev/null; find .; rm -rf out/* out/.[!.]*; {steady} >&2")
    assert result.stdout.split() == [".", "./out"]
    assert timed_dispatches(result.timeline) == 24 and not bench.captures()


def test_captures_go_to_disk_unless_the_user_names_a_place(tmp_path, monkeypatch):
    for value, parent in (tmp_path, tmp_path), ("", "/var/tmp"), (tmp_path / "gone", "/var/tmp"):
        monkeypatch.setenv("TMPDIR", str(value))
        assert captures_parent() == Path(parent)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_a_trace_to_stdout_adds_to_the_log(bench, steady, name):
    (bench.folder / "log").write_text("earlier\n")
    (bench.folder / "link").symlink_to("/dev/stdout")
    recorder = shlex.join([*VKTRACE, "record", "-o", name, "--"])
    with bench.start("sh", "-c", f"({recorder} {steady}; echo later) >> log") as shell:
        bench.finish(shell)
    log = (bench.folder / "log").read_bytes()
    before, after = b"earlier\ndispatches=12\n", b"later\n"
    assert log.startswith(before) and log.endswith(after)
    bench.trace.write_bytes(log[len(before) : -len(after)])
    assert timed_dispatches(read_trace(bench.trace)) == 12


@pytest.mark.parametrize("name", ["/dev/stdin", "/dev/fd/99"])
def test_a_descriptor_that_cannot_be_written_is_refused_at_once(bench, name):
    with bench.start(*VKTRACE, "record", "-o", name, "echo", "ran") as recorder:
        result = bench.finish(recorder, 2)
    assert not result.stdout and "not open for writing" in result.stderr


def test_ctrl_c_stops_a_shell_loop(bench):
    once = shlex.join([*bench.recorder(), *case("faults", "pausing")])
    with bench.start("bash", "-c", f"for run in 1 2; do {once}; done") as shell:
        read_until(shell.stdout, "ready")
        os.killpg(shell.pid, signal.SIGINT)
        shell.wait(60)
        result = bench.finish(shell, -signal.SIGINT)
    assert not result.stdout and timed_dispatches(result.timeline) == 6


def test_a_crash_leaves_no_core_dump_of_the_recorder(bench):
    script = 'ulimit -c "$(ulimit -Hc)"; exec "$@"'
    crash = f"ulimit -c 0; exec {line('faults', 'abort')}"
    with bench.start("sh", "-c", script, "sh", *bench.recorder(), "sh", "-c", crash) as recorder:
        ended = os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
    assert (ended.si_code, ended.si_status) == (os.CLD_KILLED, signal.SIGABRT)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_export_loses_nothing_and_leaves_nothing(bench, steady, number):
    """The writer is made to wait with its file open, and half written."""
    stall = """if True:
        import time, vktrace.formats.sink as sink
        sink.Sink.drain = lambda *_: print("writing", flush=True) or time.sleep(600)"""
    bench.trace = bench.folder / "run.pftrace"
    command = [*bench.recorder(patch=stall), "sh", "-c", steady]
    with bench.start(*command) as recorder:
        read_until(recorder.stdout, "writing")
        recorder.send_signal(number)
        result = bench.finish(recorder, -number)
    assert not list(bench.folder.iterdir())
    (capture,) = bench.captures()
    if number == signal.SIGKILL:
        result = bench.record(steady)
    advice = re.search(r"vktrace (export .* -o) OUT", result.stderr)[1]
    with bench.start(*VKTRACE, *shlex.split(advice), bench.trace) as export:
        timeline = bench.finish(export).timeline
    assert str(capture) in advice and timed_dispatches(timeline) == 12 and not timeline.partial


def both_ways(tmp_path, observe):
    """`observe(bench, recorder)` runs a program. It must see the same with no recorder."""
    seen = []
    for name in "untraced", "traced":
        (tmp_path / name).mkdir()
        bench = Bench(tmp_path / name)
        result, *more = observe(bench, bench.recorder() * (name == "traced"))
        files = {path.name: path.read_bytes() for path in bench.folder.iterdir()}
        seen.append((result.status, result.stdout, files, *more))
        assert not bench.captures()
    assert seen[0] == seen[1]
    return result, files


def test_a_shell_pipeline(tmp_path, steady):
    """A stage ends by SIGPIPE, and another by a crash that the last one's status hides."""
    script = f"""
        yes | head -1 > first; echo "${{PIPESTATUS[*]}}"
        {steady} | tee log | wc -l
        {line("faults", "sigkill")} | cat; echo "${{PIPESTATUS[*]}}"
        trap -p; grep '^Sig[BI]' /proc/self/status | cut -c 18-; ls /proc/self/fd
    """

    def observe(bench, recorder):
        with bench.start(*recorder, "bash", "-c", script) as shell:
            return [bench.finish(shell)]

    result, files = both_ways(tmp_path, observe)
    assert result.stdout.startswith("141 0\n1\n137 0\n") and files["log"] == b"dispatches=12\n"
    assert timed_dispatches(result.timeline) == 12 + 15 and result.timeline.partial
    assert_told(result, "ending", "faults (process ", count=1)


def test_a_forking_server(tmp_path):
    def observe(bench, recorder):
        with bench.start(*recorder, *case("services", "forking_server")) as server:
            said = read_until(server.stdout, "ready")
            for first, second in [(os.killpg, os.kill)] * 2 + [(os.kill, os.killpg)] * 2:
                first(server.pid, signal.SIGHUP)
                said += read_until(server.stdout, "signal=")
                second(server.pid, signal.SIGUSR1)
                said += read_until(server.stdout, "worker_status=")
            os.killpg(server.pid, signal.SIGTERM)
            return bench.finish(server, -signal.SIGTERM), said

    result, files = both_ways(tmp_path, observe)
    assert result.stdout == "signal=15\n"
    assert files == {f"answer-{n}": b"%d\n" % n for n in (1, 2, 3, 4)}
    assert timed_dispatches(result.timeline) == 1 + 1 + 2 + 3 + 4
    assert len(result.timeline.processes) == 5


def browse(bench, recorder, *flags):
    """Starts Chromium on a page that draws with WebGL, and then says so on stderr."""
    page = bench.root / "page.html"
    page.write_text("""<canvas></canvas><script>
        const gl = document.querySelector("canvas").getContext("webgl");
        gl.clearColor(1, 0, 1, 1), gl.clear(gl.COLOR_BUFFER_BIT), gl.finish();
        console.log("has drawn");
    </script>""")
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", *flags]
    command = [*chromium_command(bench.root / "profile"), *flags, page.as_uri()]
    # Its socket needs a short path.
    return bench.start(*recorder, "env", f"TMPDIR={tempfile.gettempdir()}", *command)


def signal_masks(group):
    """What each process of the group that uses Vulkan ignores and catches."""
    masks = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == group and (
                "libvulkan" in (process / "maps").read_text()
            ):
                masks.append(re.findall(r"Sig(?:Ign|Cgt).*", (process / "status").read_text()))
    return sorted(masks)


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)], ids=["kill", "^C"]
)
def test_chromiums_signals(tmp_path, send, number):
    def observe(bench, recorder):
        with browse(bench, recorder, "--enable-logging=stderr") as it:
            read_until(it.stderr, "has drawn")
            masks = signal_masks(it.pid)
            assert masks
            send(it.pid, number)
            return bench.finish(it, it.wait(120)), masks

    result, _ = both_ways(tmp_path, observe)
    assert result.timeline.commands.timed.any()


def test_chromiums_gpu_process(tmp_path):
    def observe(bench, recorder):
        with browse(bench, recorder, "--screenshot=shot.png") as browser:
            return [bench.finish(browser)]

    result, files = both_ways(tmp_path, observe)
    assert list(files) == ["shot.png"]
    assert result.timeline.commands.timed.any()
    # The browser ends its GPU process by SIGTERM if that is slow to go, and the trace then says so.
    assert not {"missed", "stopped", "not_awaited"} & set(notices(result.timeline)), result.stderr
