"""`last=`: a Tracer that stays open and keeps only the recent past."""

from vktrace.formats.stored.read import read_trace

LOOP = """
        def disk_bytes():
            files = Path(os.environ["VKTRACE_CAPTURE"]).rglob("*")
            total = 0
            for file in files:
                with contextlib.suppress(FileNotFoundError):
                    total += file.stat().st_size
            return total

        def wait_for_room():
            "So that the program cannot outrun the thread that forgets, if a busy disk holds it up."
            control = vktrace.api.tracer.current_session().control
            while control.pause_bytes - control.used_bytes < 1 << 20:
                time.sleep(0.001)

        def args_in(timeline, name):
            rows = np.flatnonzero(timeline.host.name == timeline.strings.index(name))
            return [args_of(timeline, row) for row in rows]

        def serve(count):
            for index in range(count):
                with span("request", id=index, body=f"{index} " + "x" * 900):
                    for part in range(20):
                        vktrace.mark(f"mark {index}.{part} " + "y" * 200)
                    sequence.eval()
                time.sleep(0.001)
                wait_for_room()
"""


def test_old_spans_and_texts_go_and_long_ones_stay(scripts):
    scripts.run(f"""
        import contextlib
        from pathlib import Path
        {LOOP}
        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        with Tracer(last=0.3, max_size="8MB") as tracer:
            with span("serve", port="eighty"):
                serve(300)
                assert tracer.submissions()[-1].span == "request"
                serve(2000)
                assert disk_bytes() < 8e6
        timeline = tracer.timeline
        assert "recent" in notice_kinds(timeline) and not timeline.partial
        assert args_in(timeline, "serve") == [{{"port": "eighty"}}]
        requests = args_in(timeline, "request")
        ids = [args["id"] for args in requests]
        assert ids == list(range(ids[0], 2000)) and ids[0] > 1500
        assert all(args["body"].startswith(f"{{args['id']}} x") for args in requests)
        assert all(name for name, _ in host(timeline)) and timeline.commands.timed.all()

        for _ in range(2):
            with Tracer() as later:
                serve(300)
            assert len(later.submissions()) == len(args_in(later.timeline, "request")) == 300
            assert "recent" not in notice_kinds(later.timeline)
            assert later.timeline.commands.timed.sum() == 300
    """)


def test_threads_that_have_ended_are_forgotten(scripts):
    scripts.run(f"""
        import contextlib, threading
        from pathlib import Path
        from vktrace.timeline.model import Category
        {LOOP}
        def handle(index):
            with span("request", id=index):
                time.sleep(0.0005)

        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        with Tracer(last=0.2, max_size="4MB") as tracer, span("serve"):
            for index in range(6000):
                thread = threading.Thread(target=handle, args=[index], name=f"{{index:<900}}")
                thread.start()
                thread.join()
                wait_for_room()
            assert disk_bytes() < 4e6
            sequence.eval()
        timeline = tracer.timeline
        spans = timeline.host.take(timeline.host.category == Category.HOST_SPAN)
        names = [timeline.threads[row].name.strip() for row in spans.thread]
        ids = [str(args["id"]) for args in args_in(timeline, "request")]
        assert not timeline.partial and ids[-1] == "5999"
        assert sorted(names) == sorted(["MainThread", *ids])
    """)


def test_the_last_stretch_can_be_saved_as_the_program_exits(scripts):
    trace = scripts.folder / "at-exit.pftrace"
    scripts.run(f"""
        import atexit
        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        tracer = Tracer({str(trace)!r}, last=60).__enter__()
        atexit.register(tracer.__exit__, None, None, None)
        sequence.eval()
    """)
    assert read_trace(trace).commands.timed.sum() == 1


def test_an_outer_tracer_keeps_all_that_an_inner_one_forgets(scripts):
    scripts.run(f"""
        {LOOP}
        vktrace.enable()
        sequence = Rig().sequence(0).eval()
        with Tracer() as outer, Tracer(last="100ms") as inner:
            serve(400)
        assert len(inner.submissions()) <= 101 and len(outer.submissions()) == 400
    """)


def test_made_up_names_of_spans_and_functions_are_forgotten(scripts):
    scripts.run(f"""
        import contextlib, gc
        from pathlib import Path
        from vktrace.annotate import functions, writer
        from vktrace.timeline.model import Category
        {LOOP}
        def handle(indexes):
            for index in indexes:
                name, made = f"handler_{{index}}_" + "x" * 900, {{}}
                exec(compile(f"def {{name}}(): pass", "made.py", "exec"), made)
                with span(f"request {{index:<900}}"), span("decode"):
                    made[name]()
                    sequence.eval() if index % 10 == 9 else time.sleep(0.0005)
                wait_for_room()

        def names_held():
            gc.collect()
            return sum(isinstance(each, writer.Name) for each in gc.get_objects())

        writer.MOST_NAMES_WHILE_FORGETTING = functions._CACHED_CODES = 50
        vktrace.enable()
        rig = Rig()
        with Tracer(last=0.3, max_size="4MB", python=True) as tracer, span("serve"):
            sequence = rig.sequence(0)
            handle(range(100))
            with span("reload"):
                sequence = rig.sequence(1)
            handle(range(100, 2000))
            assert names_held() < 300
            assert disk_bytes() < 4e6
            handle(range(2000, 2010))
        timeline = tracer.timeline
        assert not timeline.partial
        last = timeline.span_paths[timeline.submissions.span[-1]]
        request = timeline.span_paths[last.parent]
        assert (request.name.strip(), last.name) == ("request 2009", "decode")
        assert timeline.span_paths[request.parent].name == "serve"
        assert {{name for name, *_ in label_runs(timeline)}} == {{"serve", "reload"}}
        calls = host(timeline, Category.HOST_PYTHON)
        name, row = [call for call in calls if call[0].startswith("handler_")][-1]
        assert name.startswith("handler_2009_") and args_of(timeline, row)["file"] == "made.py"
    """)


def test_past_the_limit_on_names_a_span_is_known_by_its_slice(scripts):
    scripts.run("""
        from vktrace.timeline.titles import span_titles
        def in_turn(name):
            for index in range(50):
                with span(f"{name} {index}"):
                    sequence.eval()
                    yield

        def titles(tracer):
            return [span_titles(tracer.timeline)[row] for row in tracer.timeline.submissions.span]

        vktrace.annotate.writer.MOST_NAMES = 2
        vktrace.enable()
        rig = Rig()
        sequence = rig.sequence(0)
        with span("outer 1"), span("outer 2"), span("outer 3"):
            with Tracer() as inside, span("inner 4"):
                sequence.eval()
        assert titles(inside) == ["(other spans) / inner 4"]

        with span("outer 1"), Tracer() as tracer:
            list(zip(in_turn("a"), in_turn("b")))
        assert [run.span for run in tracer.submissions()][-2:] == ["a 49", "b 49"]
        assert all(title.startswith("outer 1 / ") for title in titles(tracer))
        assert max(title.count("/") for title in titles(tracer)) <= 2
    """)


def test_a_program_that_was_idle_for_the_whole_stretch_is_told_its_length(scripts):
    script = "sequence = Rig().sequence(0).eval(); time.sleep(1); os._exit(0)"
    timeline = scripts.record(script, "--last=100ms")
    (recent,) = (notice for notice in timeline.notices if notice.kind == "recent")
    assert "the last 100 ms" in recent.message
