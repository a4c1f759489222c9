"""`enable`, `Tracer` and their capture, from the outside."""

import sys

import pytest

from tests.support.harness import ROOT, VKTRACE
from tests.support.scripts import host, kernel_runs
from vktrace.formats.stored.read import read_trace


def test_importing_changes_and_loads_nothing(scripts):
    source = """
        import os, sys
        environment, modules = dict(os.environ), set(sys.modules)
        import vktrace
        assert set(sys.modules) - modules == {"vktrace"}
        with vktrace.span("idle", n=1):
            vktrace.mark("m")
            vktrace.counter("c", 1)
        assert "numpy" not in sys.modules
        assert all(getattr(vktrace, name) for name in vktrace.__all__)
        assert not hasattr(vktrace, "Tracker")
        assert vktrace.devices()[0]["device_name"]
        assert os.environ == environment
    """
    scripts.command(sys.executable, scripts.write(source, prelude=""))
    assert not list(scripts.temporary.iterdir())


def test_kompute_sequence_recorded_once_gives_each_tracer_its_own_runs(scripts, stack):
    source = """
        import kp
        vktrace.enable()
        manager, spirv = kp.Manager(), compile_glsl()
        x, y = (manager.tensor_t(np.zeros(64, np.uint32)) for _ in "xy")
        manager.sequence().eval(kp.OpTensorSyncDevice([x, y]))
        sequence = manager.sequence()
        for name, tensor in ("first", x), ("second", y):
            algorithm = manager.algorithm([tensor], spirv, (64, 1, 1))
            with span(name):
                sequence.record(kp.OpAlgoDispatch(algorithm))
        sequence.record(kp.OpTensorSyncLocal([x]))
        for count in 2, 3:
            sequence.eval()
            before_ns = time.monotonic_ns()
            with Tracer(f"{count}.pftrace") as tracer:
                for _ in range(count):
                    sequence.eval()
            after_ns = time.monotonic_ns()
            sequence.eval()
            timeline = tracer.timeline
            assert [name for name, *_ in label_runs(timeline)] == ["first", "second"] * count
            assert timeline.commands.timed.all() and not timeline.partial
            assert before_ns < timeline.commands.start_ns.min()
            assert timeline.commands.end_ns.max() < after_ns
        assert (x.data() == 9).all()
    """
    scripts.run(source, stack=stack)
    for count in (2, 3):
        assert kernel_runs(scripts.load(f"{count}.pftrace")) == ["first", "second"] * count
    assert not scripts.captures()


def test_no_device_is_an_error_that_never_masks_another(scripts):
    scripts.run("""
        import pytest
        early = Rig().sequence(0)
        with pytest.raises(vktrace.VktraceError, match=r"enable\\(\\)"), Tracer("no.json") as t:
            early.eval()
        with pytest.raises(vktrace.VktraceError, match=r"enable\\(\\)"):
            t.timeline
        with pytest.raises(KeyError), Tracer("no.json"):
            raise KeyError
        assert not os.path.exists("no.json")
        late = Rig()
        with pytest.warns(vktrace.VktraceWarning, match=r"enable\\(\\)"), Tracer():
            early.eval()
    """)
    assert not scripts.captures()


def test_work_in_flight_at_the_end_is_timed_and_blocked_work_is_given_up(scripts, stack):
    source = f"""
        import pytest
        from vktrace.api import waiting
        waiting._SILENT_PATIENCE_S = float("inf")  # so it must know that the work is held
        vktrace.enable()
        sequence = Rig().sequence(*[0, 1] * 200)
        with Tracer() as tracer:
            sequence.eval_async()
        assert len(tracer.timeline.commands) == 400 and tracer.timeline.commands.timed.all()

        sample = open({str(ROOT / "samples/with_vulkan.py")!r}).read()
        exec(sample.partition("with vktrace.Tracer")[0])
        with pytest.warns(vktrace.VktraceWarning) as warned, Tracer():
            vk.vkQueueSubmit(queue, 1, submit_info, vk.VK_NULL_HANDLE)
        held, unfinished = sorted((str(each.message) for each in warned), reverse=True)
        assert "held by a semaphore" in held and "not been seen to finish" in unfinished
        vk.vkSignalSemaphore(device, vk.VkSemaphoreSignalInfo(semaphore=gate, value=1))
        vk.vkQueueWaitIdle(queue)
    """
    scripts.run(source, stack=stack)


def test_work_behind_blocked_work_from_before_the_block_is_given_up_as_soon(scripts):
    scripts.run(f"""
        import pytest
        from vktrace.api import waiting
        waiting._SILENT_PATIENCE_S = float("inf")  # so it must know that the work is held
        sample = open({str(ROOT / "samples/with_vulkan.py")!r}).read()
        usage = "flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT"
        exec(sample.partition("with vktrace.Tracer")[0].replace("BeginInfo(", "BeginInfo(" + usage))
        vk.vkQueueSubmit(queue, 1, submit_info, vk.VK_NULL_HANDLE)
        with pytest.warns(vktrace.VktraceWarning) as warned, Tracer():
            vk.vkQueueSubmit(queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), None)
        assert any("held by a semaphore" in str(each.message) for each in warned)
        vk.vkSignalSemaphore(device, vk.VkSemaphoreSignalInfo(semaphore=gate, value=1))
        vk.vkQueueWaitIdle(queue)
    """)


# Work that takes as long as the test likes: it waits for an event, which the layer cannot see.
SLOW_WORK = """
    import pytest
    from vktrace.api import waiting
    vktrace.enable()
    sample = open(SAMPLE).read().replace("vk.vkCmdFill", "wait_for_event(); vk.vkCmdFill")
    def wait_for_event():
        global event
        event = vk.vkCreateEvent(device, vk.VkEventCreateInfo(), None)
        stages = vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        vk.vkCmdWaitEvents(commands, 1, [event], *stages, 0, None, 0, None, 0, None)
    exec(sample.partition("with vktrace.Tracer")[0])
    def submit():
        vk.vkQueueSubmit(queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), None)
""".replace("SAMPLE", repr(str(ROOT / "samples/with_vulkan.py")))


def test_work_that_runs_on_for_seconds_is_awaited(scripts):
    scripts.run(f"""{SLOW_WORK}
    with Tracer() as tracer:
        submit()
        threading.Timer(3, vk.vkSetEvent, (device, event)).start()
    assert tracer.timeline.commands.timed.tolist() == [True]
    """)


def test_work_that_never_gets_on_does_not_hang_the_program(scripts):
    scripts.run(f"""{SLOW_WORK}
    waiting._SILENT_PATIENCE_S = 0.5
    with pytest.warns(vktrace.VktraceWarning), Tracer() as tracer:
        submit()
    vk.vkSetEvent(device, event)
    vk.vkQueueWaitIdle(queue)
    assert [run.state for run in tracer.submissions()] == ["unfinished"]
    """)


def test_an_exception_still_gives_a_trace_marked_partial(scripts):
    source = """
        with Tracer("run.json"), span("doomed"):
            os.chdir("/")
            Rig().sequence(0).eval()
            raise KeyError("the block's own")
    """
    assert scripts.run(source, status=1).stderr.endswith('KeyError: "the block\'s own"\n')
    timeline = scripts.load("run.json")
    assert kernel_runs(timeline) == ["doomed"] and timeline.partial


def test_bad_options_are_refused_before_anything_starts(scripts):
    scripts.run("""
        import pytest
        for options in (
            {"timing": "fast"}, {"max_size": 5}, {"max_size": "big"}, {"shaders": "nowhere"},
            {"delay": -1}, {"duration": float("nan")}, {"delay": "1s"}, {"path": "nowhere/a.json"},
        ):
            with pytest.raises(vktrace.VktraceError), Tracer(**options):
                raise AssertionError(options)
        with pytest.raises(vktrace.VktraceError, match="has not begun"):
            Tracer().submissions()
        assert "VKTRACE_CAPTURE" not in os.environ
    """)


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


def test_tracers_nest_and_overlap_across_threads(scripts):
    scripts.run("""
        import pytest
        with Tracer() as outer:
            rig = Rig()
            sequence = rig.sequence(0).eval()
            with Tracer() as inner:
                sequence.eval().eval()
            sequence.eval()
            with pytest.raises(vktrace.VktraceError, match="already open"), outer:
                pass
        assert (len(outer.submissions()), len(inner.submissions())) == (4, 2)

        def trace(name):
            own = rig.sequence(1, 2)
            for _ in range(10):
                with Tracer() as tracer, span(name):
                    own.eval()
                found.append([s.state for s in tracer.submissions() if s.span == name])
        warnings.simplefilter("ignore")  # each may see the other's work in flight
        found, threads = [], [threading.Thread(target=trace, args=[name]) for name in "abc"]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert found == [["finished"]] * 30
        assert vktrace.api.tracer.current_session().control.open_tracers == 0
    """)


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=work).start()",
        "import concurrent.futures as futures; futures.ThreadPoolExecutor().submit(work)",
    ],
    ids=["thread", "pool"],
)
def test_a_thread_can_trace_and_save_after_the_main_one_has_ended(scripts, start):
    source = f"""
        import threading, time, vktrace

        def work():
            while not threading._SHUTTING_DOWN:
                time.sleep(0.01)
            with vktrace.Tracer("late.pftrace"), vktrace.compute.Device() as device:
                device.sequence().upload(device.empty(64, "uint32")).eval()

        {start}
    """
    scripts.command(sys.executable, scripts.write(source, prelude=""))
    assert read_trace(scripts.folder / "late.pftrace").commands.timed.sum() == 1


def test_under_record_both_traces_are_whole(scripts):
    recorded = scripts.record("""
        import pytest
        sequence = Rig().sequence(0, 1).eval()
        with Tracer("inner.pftrace"), span("inner"):
            sequence.eval()
        with pytest.warns(vktrace.VktraceWarning, match="vktrace record"), Tracer(timing="batches"):
            sequence.eval()
        sequence.eval()
    """)
    assert len(recorded.submissions) == 4 and not recorded.partial
    inner = scripts.load("inner.pftrace")
    assert [each.span for each in inner.list_submissions()] == ["inner"]
    assert [name for name, _ in host(recorded)] == [name for name, _ in host(inner)] == ["inner"]


def test_options_are_inherited_from_enable(scripts):
    scripts.run("""
        from vktrace.timeline.model import Measure
        os.mkdir("spv")
        open("spv/step.spv", "wb").write(compile_glsl())
        vktrace.enable(timing="shader", counters=True, shaders="spv")
        sequence = Rig().sequence(0).eval()
        warnings.filterwarnings("ignore", ".*compiler statistics")
        for _ in range(2):
            with Tracer() as tracer:
                sequence.eval()
            timeline = tracer.timeline
            assert timeline.timing == "shader" and kernel_runs(timeline) == ["step"]
            assert list(timeline.commands.measure) == [Measure.SHADER_CLOCK]
            assert list(timeline.commands.invocations) == [64]
    """)
    assert not list(scripts.temporary.iterdir())


def test_options_that_come_too_late_are_errors_and_do_not_linger(scripts):
    scripts.run("""
        import pytest
        vktrace.enable()
        rig = Rig()
        def side_by_side():
            return rig.sequence(0).dispatch(rig.kernels[1], [rig.device.empty(64)], 64)
        old = side_by_side().eval()
        for name, value in ("timing", "shader"), ("counters", True), ("timing", "batches"):
            with pytest.raises(vktrace.VktraceError) as raised, Tracer("a.json", **{name: value}):
                old.eval()
            assert f"enable({name}={value!r})" in str(raised.value)
            written = vktrace.load("a.json")
            assert "options" in notice_kinds(written) and written.timing == "auto"
        with Tracer():
            old.eval()
        with Tracer(timing="batches"):
            batched = side_by_side().eval()
        with Tracer(timing="batches"):
            batched.eval()
        with pytest.warns(vktrace.VktraceWarning, match="already recorded"), Tracer() as tracer:
            batched.eval()
        assert tracer.timeline.timing == "batches"
        for options in {"timing": "shader"}, {"counters": True}:
            warnings.filterwarnings("ignore", ".*compiler statistics")
            with Tracer(**options):
                able = Rig()
                early = able.sequence(0).eval()
            with Tracer(**options):
                early.eval()
            between = (able if "counters" in options else rig).sequence(0).eval()
            with pytest.raises(vktrace.VktraceError, match="that.* already"), Tracer(**options):
                between.eval()
        for timing in "shader", "batches", None:
            with Tracer(timing=timing) as tracer:
                Rig().sequence(0).eval()
            assert tracer.timeline.timing == (timing or "auto")
            assert bool(len(tracer.timeline.workgroups)) == (timing == "shader")
    """)


@pytest.mark.parametrize("around", ["contextlib.nullcontext()", "Tracer()"])
def test_delay_and_duration_keep_only_their_window(scripts, around):
    """Each round is judged by the times around it, so it does not matter how late it comes."""
    scripts.run(f"""
        import contextlib
        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        rounds_s = []
        with {around}:
            earliest_s = time.monotonic()
            with Tracer(delay=0.5, duration=1) as tracer:
                latest_s = time.monotonic()
                while not rounds_s or rounds_s[-1][0] <= latest_s + 1.5:
                    start_s = time.monotonic()
                    with span(str(len(rounds_s))):
                        sequence.eval()
                    rounds_s.append((start_s, time.monotonic()))
                    time.sleep(0.02)
        start_s, end_s = np.transpose(rounds_s)
        inside = (start_s > latest_s + 0.5) & (end_s < earliest_s + 1.5)
        outside = (end_s < earliest_s + 0.5) | (start_s > latest_s + 1.5)
        submitted_in = [each.span for each in tracer.submissions()]
        for names in submitted_in, [name for name, _ in host(tracer.timeline)]:
            times_kept = np.bincount(list(map(int, names)), minlength=len(rounds_s))
            assert names and (times_kept[inside] == 1).all() and not times_kept[outside].any()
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
