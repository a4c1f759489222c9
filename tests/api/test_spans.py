"""Spans, marks and counters, and what they say about GPU work."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vktrace
from tests.support.perfetto_sql import query
from tests.support.scripts import args_of, host, kernel_runs, notice_kinds
from vktrace.annotate.arguments import encode
from vktrace.annotate.writer import Name
from vktrace.timeline.model import Category


def test_labels_follow_any_nesting_of_spans(scripts):
    scripts.run("""
        import random
        vktrace.enable()
        rig = Rig()

        def fill(random, depth):
            for _ in range(random.choice([1, 1, 2, 3])):
                if depth < 7 and random.random() < 0.55:
                    label = [random.choice("ab"), len(commands), None]
                    expected.append(label)
                    with span(label[0]):
                        fill(random, depth + 1)
                    label[2] = len(commands) - 1
                elif random.random() < 0.8:
                    commands.append(rig.add(sequence, 0))

        for seed in range(40):
            sequence, commands, expected = rig.sequence(0), [0], []
            fill(random.Random(seed), 0)
            with Tracer() as tracer:
                sequence.eval().eval()
            once = [(name, first, last) for name, first, last in expected if first <= last]
            again = [(n, first + len(commands), last + len(commands)) for n, first, last in once]
            assert label_runs(tracer.timeline) == once + again, seed
    """)


def test_entries_stay_apart_when_counts_wrap_and_when_very_deep(scripts):
    scripts.run("""
        import contextlib
        with Tracer() as tracer:
            rig = Rig()
            sequence = rig.sequence()
            for index in range(33):
                with span("every 16th"):
                    rig.add(sequence, *[0] * (index % 16 == 0))
            with contextlib.ExitStack() as stack:
                for _ in range(10):
                    stack.enter_context(span("deep"))
                for _ in range(2):
                    with span("leaf"):
                        rig.add(sequence, 1)
            sequence.eval()
        apart = [("every 16th", row, row) for row in range(3)]
        leaves = [("leaf", 3, 3), ("leaf", 4, 4)]
        assert label_runs(tracer.timeline) == apart + [("deep", 3, 4)] * 10 + leaves
        assert kernel_runs(tracer.timeline) == ["every 16th"] * 3 + ["leaf"] * 2
    """)


def test_a_span_names_a_nameless_kernel_unless_it_is_one_step_of_a_loop(scripts):
    timeline = scripts.record("""
        rig = Rig()
        rig.kernels.append(rig.device.kernel(rig.spirv, name="own", constants={0: 9}))
        sequence = rig.sequence()
        with span("outer"), span("inner"):
            rig.add(sequence, 0).download(rig.x)
        with span("two"):
            rig.add(sequence, 1, 1)
        with span("ignored"):
            rig.add(sequence, 4)
        sequence.eval()
        submitted, looped = rig.sequence(2), rig.sequence(3)
        with span("submit"):
            submitted.eval()
        for step in range(2):
            with span(f"step {step}"):
                looped.eval()
    """)
    names = ["hash" if name.startswith("kernel ") else name for name in kernel_runs(timeline)]
    assert names == ["inner", "two", "two", "own", "submit", "hash", "hash"]


def test_a_span_names_several_nameless_kernels_in_turn(scripts):
    timeline = scripts.record("""
        rig = Rig()
        for number, name in (8, "own"), (9, "Unnamed pipeline"), (1, "Dawn_ComputePipeline"):
            rig.kernels.append(rig.device.kernel(rig.spirv, name=name, constants={0: number}))
        with span("warm-up"):
            rig.sequence(2, 1).eval()
        for _ in range(2):
            with span("net"):
                rig.sequence(2, 4, 1, 2, 5, 6).eval()
        recorded_before = rig.sequence(3, 0)
        with span("replay"):
            recorded_before.eval()
    """)
    net = ["net #1", "own", "net #2", "net #1", "net #3", "net #2"]
    assert kernel_runs(timeline) == ["net #1", "net #2", *net, *net, "replay #1", "replay #2"]


def test_variants_of_a_kernel_have_one_title_in_every_output(scripts):
    timeline = scripts.record("""
        rig = Rig()
        for number, name in enumerate(["blur", "blur", "sum", "sum"]):
            rig.kernels[number] = rig.device.kernel(rig.spirv, name=name, constants={0: number})
        rig.sequence(0, 1, 1, 2).eval()
    """)
    first, second = (kernel.hash for kernel in timeline.kernels if kernel.name == "blur")
    counts = {f"blur [{first}]": 1, f"blur [{second}]": 2, "sum": 1}
    assert {row.title: row.count for row in timeline.summary().kernels} == counts
    for column in "name", "kernel":
        assert timeline.dataframe()[column].value_counts().to_dict() == counts
    timeline.save(scripts.folder / "run.json")
    for trace in "recorded.pftrace", "run.json":
        sql = "select name, count(*) n from slice where category = 'gpu.dispatch' group by name"
        (found,) = query(scripts.folder / trace, sql)
        assert {row["name"]: row["n"] for row in found} == counts
    for title, count in counts.items():
        (row,) = timeline.select(name=title).summary().kernels
        assert (row.title, row.count) == (title, count)
    assert len(timeline.select(name="blur").commands) == 3


def test_arguments_of_any_type_reach_perfetto(scripts):
    timeline = scripts.record(r"""
        class Hostile:
            def __str__(self):
                raise RuntimeError
        loop = []
        loop.append(loop)
        Rig()
        with span('"\\\n\ud800', name="\0\udfff:", f=np.float32(1.5), i=np.uint8(7), b=np.True_,
                  nan=float("nan"), inf=np.float64("-inf"), big=2**70, huge=10**5000, none=None,
                  array=np.arange(3), loop=loop, hostile=Hostile(), long="x" * 10**6, **{'"': 1}):
            pass
        for index in -1, 2**63 - 1, 2**63:
            with span(["unhashable"], index=index):
                pass
        with span(""):
            vktrace.mark("now", index=5)
        for value in 1, np.float16(2.5), float("nan"):
            vktrace.counter("loss", value)
        import pytest
        with pytest.raises(vktrace.VktraceError, match="one number"):
            vktrace.counter("loss", "low")
    """)
    (name, row), *indexed, (empty, _) = host(timeline)
    args = args_of(timeline, row)
    assert (name, empty, len(args.pop("long"))) == ('"\\\n?', "", 1000)
    assert args.pop("loop").startswith("[[")
    assert json.dumps(args) == json.dumps(
        {"name": "\0?:", "f": 1.5, "i": 7, "b": True, "nan": "nan", "inf": "-inf"}
        | {"big": str(2**70), "huge": "<int>", "none": None, "array": "[0 1 2]"}
        | {"hostile": "<Hostile>", '"': 1}
    )
    assert [args_of(timeline, row)["index"] for _, row in indexed] == [-1, 2**63 - 1, str(2**63)]
    timeline.save(scripts.folder / "run.json")
    for trace in ("recorded.pftrace", "run.json"):
        marks, counters = query(
            scripts.folder / trace,
            "select s.dur, a.int_value from slice s join args a using (arg_set_id) "
            "where s.name = 'now' and a.key like '%index'",
            "select value from counter c join track t on c.track_id = t.id "
            "where t.name like '%loss%' and value > 0 order by ts",
        )
        assert marks == [{"dur": 0, "int_value": 5}]
        assert [each["value"] for each in counters] == [1, 2.5]


_VALUES = st.sampled_from([0, 1, 2, 1.0, 0.0, -0.0, True, None, "x", "y:", -(2**63), 10**6])


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.dictionaries(st.sampled_from(["", "a", "b", '"']), _VALUES, min_size=1)))
def test_a_reused_text_never_shows_earlier_arguments(calls):
    name = Name("step")
    for args in calls:
        text, number = encode(args, name)
        decoded = json.loads(f"{text}{number}}}" if text.endswith(":") else text)
        assert json.dumps(decoded, sort_keys=True) == json.dumps(args, sort_keys=True)


def test_a_loop_needs_one_text_and_a_changed_list_a_new_one():
    name, seen = Name("step"), []
    texts = {encode({"step": step, "kind": "x", "epoch": 7}, name)[0] for step in range(1000)}
    assert len(texts) == 2  # the first step cannot tell which number will change
    for expected in "[]", "[0]":
        assert json.loads(encode({"seen": seen}, name)[0]) == {"seen": expected}
        seen.append(0)


def test_threads_keep_their_own_spans_and_names(scripts):
    timeline = scripts.record("""
        sys.setswitchinterval(1e-5)
        rig, shared = Rig(), span("shared")
        def work(name):
            sequence = rig.sequence(0, 1)
            with span(name):
                for index in range(3000):
                    with shared, span("inner", text=f"{name} {index}"):
                        pass
                sequence.eval()
        threads = [threading.Thread(target=work, args=[name], name=name) for name in "abcd"]
        with span("main"):
            [thread.start() for thread in threads], [thread.join() for thread in threads]
    """)
    assert sorted(each.span for each in timeline.list_submissions()) == [*"abcd"]
    assert all(path.parent == -1 for path in timeline.span_paths) and not notice_kinds(timeline)
    inner = [
        (timeline.threads[timeline.host.thread[row]].name, args_of(timeline, row)["text"])
        for name, row in host(timeline)
        if name == "inner"
    ]
    assert sorted(inner) == sorted((n, f"{n} {index}") for n in "abcd" for index in range(3000))


def test_each_asyncio_task_has_its_own_spans(scripts):
    timeline = scripts.record("""
        import asyncio
        sequence = Rig().sequence(0, 1)

        async def bare():
            await asyncio.sleep(0)
            sequence.eval()

        @span("task")
        async def task(name):
            with span(name):
                await asyncio.sleep(0)
                sequence.eval()
                await asyncio.create_task(bare())

        @span("stream")
        async def stream():
            for _ in range(2):
                await asyncio.sleep(0)
                yield sequence.eval()

        async def main():
            await asyncio.gather(task("a"), bare(), task("b"))
            async for _ in stream():
                sequence.eval()

        with span("loop"):
            asyncio.run(main())
        sequence.eval()
    """)

    def path(row):
        found = timeline.span_paths[row] if row >= 0 else None
        return f"{path(found.parent)}/{found.name}" if found else ""

    a, b = "/loop/task/a", "/loop/task/b"
    expected = [a, "/loop", b, a, b, *["/loop/stream", "/loop"] * 2, ""]
    assert list(map(path, timeline.submissions.span)) == expected
    assert not notice_kinds(timeline)


def test_generators_end_their_spans_in_any_order_and_on_any_thread(scripts):
    timeline = scripts.record("""
        import pytest
        sequence = Rig().sequence(0, 1)

        @span("resumed")
        def decorated():
            "Its own words."
            try:
                assert (yield sequence.eval()) == "sent"
                yield
            except KeyError:
                return "caught"

        running = decorated()
        next(running), sequence.eval(), running.send("sent")
        with pytest.raises(StopIteration, match="caught"):
            running.throw(KeyError)
        assert decorated.__doc__ == "Its own words."
        with pytest.raises(vktrace.VktraceError, match="needs a name"):
            span(decorated)(1)

        def holding(name):
            for _ in range(50):
                with span(name):
                    yield
        first, second = holding("first"), holding("second")
        for _ in range(50):
            next(first), next(second)
        sequence.eval()
        first.close(), sequence.eval(), second.close(), sequence.eval()

        foreign = holding("foreign")
        thread = threading.Thread(target=next, args=[foreign])
        thread.start(), thread.join(), foreign.close()
    """)
    spans = [each.span for each in timeline.list_submissions()]
    assert spans == ["resumed", None, "second", "second", None]
    assert len(timeline.span_paths) == 4 and not notice_kinds(timeline)


def test_spans_outlive_a_kill_and_open_ones_are_marked(scripts):
    source = """
        sequence = Rig().sequence(0, 1)
        with span("open", step=3):
            with span("closed"):
                pass
            sequence.eval()
            os.kill(os.getpid(), 9)
    """
    timeline = scripts.record(source, status=-9)
    rows = dict(host(timeline))
    assert args_of(timeline, rows["open"]) == {"step": 3, "unfinished": True}
    assert args_of(timeline, rows["closed"]) == {}
    assert timeline.host.end_ns[rows["open"]] >= timeline.commands.end_ns.max()


def test_a_span_that_outlasts_its_tracer_ends_with_it(scripts):
    scripts.run("""
        vktrace.enable()
        sequence = Rig().sequence(0, 1)
        with span("around"), Tracer() as tracer:
            sequence.eval()
            span("left open").__enter__()
            time.sleep(0.05)
            before_ns = time.monotonic_ns()
        ((name, row),) = host(tracer.timeline)
        assert name == "left open" and args_of(tracer.timeline, row) == {"unfinished": True}
        assert before_ns < tracer.timeline.host.end_ns[row] < time.monotonic_ns()
        assert tracer.submissions()[0].span == "around"
    """)


def test_a_forked_child_writes_its_own_spans(scripts):
    scripts.run("""
        with Tracer() as tracer, span("parent"):
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                waited_ns = time.monotonic_ns()
                span("left open").__enter__()
            else:
                sequence = Rig().sequence(0, 1).eval()
                with span("child"):
                    sequence.eval()
                sys.exit()
        timeline = tracer.timeline
        assert [each.span for each in tracer.submissions()] == ["parent", "child"]
        rows = dict(host(timeline))
        thread = timeline.threads[timeline.host.thread[rows["child"]]]
        assert thread.tid == timeline.processes[thread.process].pid == pid
        assert timeline.host.end_ns[rows["parent"]] > waited_ns
    """)
    assert not scripts.captures()


def test_after_exec_numbers_mean_other_spans(scripts):
    timeline = scripts.record("""
        with span("second" if sys.argv[1:] else "first"):
            Rig().sequence(0).eval()
        if not sys.argv[1:]:
            os.execv(sys.executable, [sys.executable, __file__, "again"])
    """)
    assert kernel_runs(timeline) == ["first", "second"]


def test_record_keeps_to_its_window_and_its_size(scripts):
    source = """
        from vktrace.capture.folder import CaptureFolder
        from pathlib import Path
        rig = Rig()
        with span("recorded early"):
            sequence = rig.sequence(0)
        CaptureFolder(Path(os.environ["VKTRACE_CAPTURE"])).set_window(time.monotonic_ns())
        sequence.eval()
        for _ in range(50_000):
            with span("many"):
                pass
    """
    timeline = scripts.record(source, "--delay", "1h", "--max-size", "1MB")
    assert kernel_runs(timeline) == ["recorded early"] and timeline.partial
    (stopped,) = (notice for notice in timeline.notices if "found no room" in notice.message)
    spans = host(timeline, Category.HOST_SPAN)
    assert {name for name, _ in spans} == {"many"} and len(spans) + stopped.count == 50_000


def test_a_decorator_without_a_name_says_so_however_the_function_is_called():
    bare = vktrace.span(lambda *args, **kwargs: None)
    for args, kwargs in ((), {}), ((1, 2), {}), ((), {"function": 1}):
        with pytest.raises(vktrace.VktraceError, match="needs a name"):
            bare(*args, **kwargs)
