"""`enable` and `Tracer`: what a block takes in, its options and its errors."""

import sys

import pytest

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
