"""A Tracer's capture: its size, its end, and the processes that share it."""

from tests.support.harness import VKTRACE
from tests.support.scripts import host, kernel_runs


def test_nothing_grows_outside_a_tracer(scripts):
    scripts.run("""
        from pathlib import Path
        vktrace.enable()
        sequence = Rig().sequence(0)
        with Tracer(), span("inside"):
            sequence.eval()
        time.sleep(0.05)
        def contents():
            files = Path(os.environ["VKTRACE_CAPTURE"]).glob("*/*")
            return {path: path.read_bytes() for path in files}
        before = contents()
        for index in range(300):
            with span(f"outside {index}", index=index):
                vktrace.mark("m", text=str(index))
                vktrace.counter("c", index)
                sequence.eval()
        assert contents() == before
    """)


def test_a_size_limit_stops_one_tracer_only(scripts):
    scripts.run("""
        import pytest
        vktrace.enable()
        rig = Rig()
        sequence = rig.sequence(0)
        with pytest.warns(vktrace.VktraceWarning) as said, Tracer(max_size="500kB") as t:
            sequence.eval()
            for _ in range(200_000):
                with span("many"):
                    pass
            with span("recorded late"):
                late = rig.sequence(1)
            sequence.eval().eval()
        assert any("max_size" in str(warning.message) for warning in said)
        assert len(t.submissions()) == 1 and t.timeline.dropped_commands == 2
        assert t.timeline.partial and 2000 < len(host(t.timeline)) < 100_000
        with Tracer(max_size="500kB") as t:
            late.eval()
        assert kernel_runs(t.timeline) == ["recorded late"] and not t.timeline.partial
    """)


def test_every_command_past_the_size_limit_is_counted(scripts):
    scripts.run("""
        import pytest
        vktrace.enable()
        sequence = Rig().sequence(*[0] * 10)
        with pytest.warns(vktrace.VktraceWarning), Tracer(max_size="500kB") as outer:
            for _ in range(4000):
                sequence.eval()
            with Tracer() as inner:
                sequence.eval()
        timeline = outer.timeline
        assert timeline.partial and timeline.commands.timed.all() and timeline.dropped_commands
        assert len(timeline.commands) + timeline.dropped_commands == 40_010
        assert len(inner.timeline.commands) == 10 and not inner.timeline.partial
    """)


def test_a_capture_that_could_not_grow_is_reported_by_later_tracers(scripts):
    scripts.run("""
        import pytest, resource
        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        with pytest.warns(vktrace.VktraceWarning), Tracer() as tracer:
            before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
            with span("no room"):
                sequence.eval()
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert tracer.timeline.partial
        with pytest.warns(vktrace.VktraceWarning) as said, Tracer() as tracer:
            sequence.eval().eval()
        assert any("before this Tracer" in str(warning.message) for warning in said)
        assert tracer.timeline.partial and tracer.timeline.dropped_commands == 2
    """)


def test_old_windows_leave_the_disk_and_a_kill_keeps_the_open_one(scripts):
    source = """
        from pathlib import Path
        vktrace.enable()
        sequence = Rig().sequence(0, 1)
        for round in range(6):
            with Tracer() as tracer:
                for index in range(25_000):
                    with span(f"round {round}", index=index):
                        pass
                with span(f"run {round}"):
                    sequence.eval()
            assert len(host(tracer.timeline)) == 25_001 and len(tracer.timeline.span_paths) == 1
        files = [path.stat() for path in Path(os.environ["VKTRACE_CAPTURE"]).rglob("*")]
        assert sum(f.st_blocks * 512 for f in files) < 2e6 < 7e6 < sum(f.st_size for f in files)
        with Tracer(), span("last"):
            sequence.eval()
            os.kill(os.getpid(), 9)
    """
    scripts.run(source, status=-9)
    scripts.run("vktrace.enable(); os.kill(os.getpid(), 9)", status=-9)
    scripts.run("vktrace.enable()")  # removes the second, which holds nothing
    (capture,) = scripts.captures()
    scripts.command(*VKTRACE, "export", capture, "-o", "saved.pftrace")
    saved = scripts.load("saved.pftrace")
    assert [name for name, _ in host(saved)] == ["last"] and len(kernel_runs(saved)) == 2


def test_a_kill_while_the_trace_is_written_keeps_the_capture_and_leaves_no_file(scripts):
    source = """
        import vktrace.formats.sink
        vktrace.formats.sink.Sink.drain = lambda *_: os.kill(os.getpid(), 9)
        os.mkdir("out")
        with Tracer("out/run.pftrace"):
            Rig().sequence(0).eval()
    """
    scripts.run(source, status=-9)
    scripts.run("vktrace.enable()")
    (capture,) = scripts.captures()
    assert not list(scripts.folder.glob("out/*"))
    scripts.command(*VKTRACE, "export", capture, "-o", "saved.pftrace")
    assert len(kernel_runs(scripts.load("saved.pftrace"))) == 1


def test_the_capture_is_kept_if_the_trace_cannot_be_written(scripts):
    scripts.run("""
        import pytest
        os.mkdir("gone")
        with pytest.raises(vktrace.VktraceError, match="vktrace export"), Tracer("gone/a") as t:
            Rig().sequence(0).eval()
            os.rmdir("gone")
        assert len(kernel_runs(t.timeline)) == 1
    """)
    (capture,) = scripts.captures()
    scripts.command(*VKTRACE, "export", capture, "-o", "saved.pftrace")
    assert len(kernel_runs(scripts.load("saved.pftrace"))) == 1


def test_child_processes_share_the_capture(scripts):
    child = """
        with Tracer() as tracer, span("child"):
            sequence = Rig().sequence(0).eval()
            print(flush=True)
            if input() == "die":
                os.kill(os.getpid(), 9)
        assert [each.span for each in tracer.submissions()] == ["child"]
    """
    scripts.write(child, "child.py")
    scripts.run("""
        def start():
            child = subprocess.Popen([sys.executable, "child.py"], stdin=-1, stdout=-1)
            child.stdout.readline()
            return child
        with Tracer() as tracer:
            sequence = Rig().sequence(0)
            children = start(), start()
            with span("parent"):
                sequence.eval()
            children[0].communicate(b"live\\n"), children[1].communicate(b"die\\n")
        assert [child.returncode for child in children] == [0, -9]
        deaths = [each.message for each in tracer.timeline.notices if each.kind == "ending"]
        assert tracer.timeline.partial and len(deaths) == 1 and str(children[1].pid) in deaths[0]
        assert [each.span for each in tracer.submissions()] == ["child", "child", "parent"]
        assert vktrace.api.tracer.current_session().control.open_tracers == 0
        with Tracer() as tracer:
            sequence.eval()
        assert len(tracer.timeline.processes) == 1
    """)
    assert not scripts.captures()
