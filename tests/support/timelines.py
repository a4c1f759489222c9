"""Synthetic timelines: a small one with a bit of everything, random ones, and large shapes."""

import numpy as np

from vktrace.columns import ABSENT, StringTable
from vktrace.timeline import model
from vktrace.timeline.model import Activity, Category, Measure, State, TimelineData, Trait

ORIGIN_NS = 12_345_678_901_234_567  # past what a float64 holds exactly


def at(microseconds):
    return ORIGIN_NS + 1000 * microseconds


def machine(threads=1, queues=1, **fields):
    """One process with one device."""
    return TimelineData(
        processes=[model.Process(4242, "python")],
        threads=[model.Thread(0, 4242 + i, f"worker {i}" if i else "main") for i in range(threads)],
        devices=[model.Device(0, "Example GPU", "example 1.0", "1.3.0", "calibrated", 450)],
        queues=[model.Queue(0, 0, i, f"compute queue {i}") for i in range(queues)],
        **fields,
    )


def table(kind, rows):
    """A table from a dict for each row."""
    specs = kind.specs()
    assert set().union(*rows) <= specs.keys()
    columns = {name: [row.get(name, spec.fill) for row in rows] for name, spec in specs.items()}
    return kind.of(len(rows), **columns)


def showcase():
    """Two processes, with every kind of slice, argument, counter and notice."""
    strings = StringTable()
    text = strings.add
    host, submissions, commands, labels, workgroups = [], [], [], [], []

    def span(start_us, end_us):
        return {"start_ns": ORIGIN_NS + start_us * 1000, "end_ns": ORIGIN_NS + end_us * 1000}

    def on_host(name, start_us, end_us, category=Category.HOST_API, thread=0, **more):
        host.append(
            dict(span(start_us, end_us), name=text(name), category=category, thread=thread, **more)
        )
        return len(host) - 1

    def submit(queue, call, wait, times=None, **more):
        submit_ns = host[call]["start_ns"]
        submissions.append(
            dict(
                span(*times) if times else {},
                queue=queue,
                call=call,
                wait=wait,
                submit_ns=submit_ns,
                **more,
            )
        )

    def run(name, category, times=None, command=None, **more):
        row = dict(span(*times) if times else {}, name=text(name), category=category, **more)
        commands.append(dict(row, submission=len(submissions) - 1, command=text(command or name)))
        return len(commands) - 1

    def dispatch(kernel, times=None, **more):
        groups = {"groups_x": 64, "groups_y": 2, "groups_z": 1}
        name = kernels[kernel].name
        return run(
            name, Category.GPU_DISPATCH, times, "vkCmdDispatch", kernel=kernel, **groups, **more
        )

    def label(name, first, last):
        times = {"start_ns": commands[first]["start_ns"], "end_ns": commands[last]["end_ns"]}
        labels.append(dict(times, queue=0, name=text(name), first_command=first, last_command=last))

    kernels = [
        model.Kernel(
            "blur",
            "pipeline",
            "1a2b3c4d",
            local_size=(16, 16, 1),
            statistics={"Register Count": 40.0, "Occupancy": 0.75},
            created_in="build",
        ),
        model.Kernel(
            "reduce",
            "file",
            "5e6f7a8b",
            local_size=(256, 1, 1),
            recorded_in="record",
            fallback="no room for a push constant",
        ),
    ]
    on_host("vkCreateComputePipelines", 0, 60, activity=Activity.COMPILE, count=2, kernel=0)
    on_host("vkAllocateMemory", 62, 80, activity=Activity.ALLOCATE, bytes=1 << 20)
    on_host("record command buffer", 82, 104, activity=Activity.RECORD, count=4)
    for step, at in enumerate((100, 400)):
        on_host(
            "step",
            at,
            at + 290,
            Category.HOST_SPAN,
            args=text(f'{{"batch":{step},"mode":"train"}}'),
        )
        call = on_host("vkQueueSubmit", at + 10, at + 25, activity=Activity.SUBMIT)
        wait = on_host("vkWaitForFences", at + 30, at + 280, activity=Activity.WAIT, count=1)
        submit(0, call, wait, (at + 40, at + 270), name=text("frame"), span=1)
        first = run("vkCmdCopyBuffer", Category.GPU_TRANSFER, (at + 40, at + 70), bytes=300_000)
        dispatch(0, (at + 72, at + 150), invocations=32768)
        dispatch(0, (at + 150, at + 220), invocations=32768)
        last = dispatch(1, (at + 225, at + 270), traits=Trait.CLAMPED)
        label("pipeline", first, last)
        label("filter", first + 1, first + 2)
    on_host("checkpoint", 695, 695, Category.HOST_MARK)

    call = on_host("vkQueueSubmit2", 120, 140, thread=1, activity=Activity.SUBMIT)
    wait = on_host("vkQueueWaitIdle", 150, 620, thread=1, activity=Activity.WAIT)
    submit(1, call, wait, (160, 380))
    render = run("render pass", Category.GPU_PASS, (160, 300), "vkCmdBeginRenderPass")
    for times in (165, 220), (200, 260), (260, 295):
        run("vkCmdDraw", Category.GPU_DRAW, times, parent=render, traits=Trait.MAY_OVERLAP)
    batch = run("2 commands", Category.GPU_BATCH, (305, 380), "blur, reduce")
    for kernel in 0, 1:
        dispatch(kernel, parent=batch, measure=Measure.ENCLOSED)
    submit(1, call, wait, (400, 600))
    for start_us, end_us in (400, 540), (420, 500), (480, 600):
        row = dispatch(0, (start_us, end_us), measure=Measure.SHADER_CLOCK, traits=Trait.SAMPLED)
        workgroups += [
            dict(span(start_us + 5 * i, end_us - 5 * (3 - i)), command=row, unit=i)
            for i in range(4)
        ]

    call = on_host("vkQueueSubmit", 640, 660, thread=2, activity=Activity.SUBMIT)
    submit(2, call, ABSENT, state=State.DEVICE_LOST, name=text("solver"))
    dispatch(1, measure=Measure.DEVICE_LOST)

    timeline = machine(
        threads=2,
        queues=2,
        partial=True,
        dropped_commands=7,
        notices=[
            model.Notice("device_lost", "The device was lost with 1 submission in flight.", 1)
        ],
        strings=strings.strings,
        kernels=kernels,
        span_paths=[model.SpanPath("epoch"), model.SpanPath("step", 0)],
        counter_tracks=[
            model.CounterTrack("allocated", "heap 0 allocated", "bytes", 0, 0),
            model.CounterTrack("user", "loss", "", 0),
        ],
        commands=table(model.Commands, commands),
        submissions=table(model.Submissions, submissions),
        labels=table(model.Labels, labels),
        host=table(model.HostSlices, host),
        workgroups=table(model.Workgroups, workgroups),
        counters=model.Counters.of(
            time_ns=ORIGIN_NS + np.array([80_000, 390_000, 690_000]),
            track=[0, 1, 1],
            value=[1 << 20, 0.5, -0.25],
        ),
    )
    timeline.processes.append(model.Process(4300, "solver"))
    timeline.threads.append(model.Thread(1, 4300, "main"))
    timeline.devices.append(model.Device(1, "Other GPU", "other 2.0", "1.1.0", "bounds", 25_000))
    timeline.queues.append(model.Queue(1, 0, 0, "graphics queue 0"))
    return timeline


def tangle(seed, rows=60, reach=40):
    """Times from a narrow range, so that slices overlap, touch, nest and are empty.

    Every slice has a name of its own.
    """
    random = np.random.default_rng(seed)
    names = StringTable()

    def spans(prefix):
        start_ns = ORIGIN_NS + random.integers(0, reach, rows)
        length = random.integers(0, reach // 2, rows) * (random.random(rows) < 0.8)
        name = names.add_all(f"{prefix}{row}" for row in range(rows))
        return {"start_ns": start_ns, "end_ns": start_ns + length, "name": name}

    def pick(count):
        return random.integers(0, count, rows)

    parent = np.where(random.random(rows) < 0.4, np.arange(rows) - 1 - pick(3), ABSENT).clip(ABSENT)
    timeline = machine(threads=2, queues=2, strings=names.strings)
    timeline.host = model.HostSlices.of(
        rows,
        **spans("h"),
        thread=pick(2),
        category=np.array([Category.HOST_API, Category.HOST_SPAN, Category.HOST_PYTHON])[pick(3)],
        activity=pick(len(Activity)),
    )
    timeline.labels = model.Labels.of(rows, **spans("l"), queue=pick(2))
    timeline.submissions = model.Submissions.of(
        rows, **spans("s"), submit_ns=ORIGIN_NS, queue=np.sort(pick(2))
    )
    timeline.commands = model.Commands.of(
        rows,
        **spans("c"),
        submission=np.sort(pick(rows)),
        category=pick(5),
        parent=parent,
        measure=pick(4),
        bytes=pick(3) - 1,
    )
    return timeline


def workload(submissions, commands_each, kernels=4, label_depth=0, overlap=1, seed=0):
    """A loop that records, submits and waits. About `overlap` dispatches run at once."""
    random = np.random.default_rng(seed)
    count = submissions * commands_each
    calls = ["record command buffer", "vkQueueSubmit", "vkWaitForFences"]
    strings = StringTable([*calls, "vkCmdDispatch"])
    kernel_names = strings.add_all(f"kernel_{k}" for k in range(kernels))
    kernel = np.arange(count) % kernels if kernels < 100 else random.integers(0, kernels, count)
    cost_ns = random.integers(2_000, 40_000, kernels)[kernel] + random.integers(0, 400, count)
    step_ns = cost_ns + random.integers(100, 900, count)
    step_ns[commands_each - 1 :: commands_each] += 30_000 + 40_000 * overlap
    start_ns = ORIGIN_NS + step_ns.cumsum() - step_ns
    end_ns = start_ns + cost_ns * overlap
    first_ns, last_ns = start_ns[::commands_each], end_ns.reshape(submissions, -1).max(1)
    around = [first_ns - before for before in (20_000, 17_000, 15_000, 9_000, 8_000)]
    times = np.stack([*around, last_ns + 5_000], 1) + random.integers(0, 900, (submissions, 6))
    rows = np.arange(submissions)
    timeline = machine(
        strings=strings.strings,
        kernels=[
            model.Kernel(
                f"kernel_{k}", "pipeline", f"{k * 2654435761 % 2**32:08x}", local_size=(64, 1, 1)
            )
            for k in range(kernels)
        ],
        commands=model.Commands.of(
            count,
            start_ns=start_ns,
            end_ns=end_ns,
            submission=np.repeat(rows, commands_each),
            name=kernel_names[kernel],
            command=3,
            kernel=kernel,
            groups_x=random.integers(1, 4096, kernels)[kernel],
            groups_y=1,
            groups_z=1,
        ),
        submissions=model.Submissions.of(
            submissions,
            submit_ns=times[:, 2].copy(),
            start_ns=first_ns.copy(),
            end_ns=last_ns,
            queue=0,
            call=3 * rows + 1,
            wait=3 * rows + 2,
        ),
        host=model.HostSlices.of(
            3 * submissions,
            start_ns=times[:, ::2].ravel(),
            end_ns=times[:, 1::2].ravel(),
            thread=0,
            category=Category.HOST_API,
            activity=np.tile([Activity.RECORD, Activity.SUBMIT, Activity.WAIT], submissions),
            name=np.tile([0, 1, 2], submissions),
            count=np.tile([commands_each, ABSENT, 1], submissions),
        ),
    )
    if label_depth:  # each command opens a label, and they close in reverse
        first = np.arange(count - count % (2 * label_depth)).reshape(-1, 2 * label_depth)
        first, last = first[:, :label_depth].ravel(), first[:, : label_depth - 1 : -1].ravel()
        names = strings.add_all(f"level {depth}" for depth in range(label_depth))
        timeline.labels = model.Labels.of(
            len(first),
            start_ns=start_ns[first],
            end_ns=end_ns[last],
            queue=0,
            name=names[first % label_depth],
            first_command=first,
            last_command=last,
        )
    return timeline


def slice_count(timeline):
    timed = timeline.commands.timed.sum() + (timeline.submissions.start_ns != ABSENT).sum()
    return int(timed) + len(timeline.labels) + len(timeline.host)


def holds(found, kept):
    """Equal, but for the members that a later release has added."""
    if isinstance(kept, dict):
        return all(key in found and holds(found[key], value) for key, value in kept.items())
    if isinstance(kept, list):
        return len(found) == len(kept) and all(map(holds, found, kept))
    return found == kept


def assert_same(actual, expected):
    for name, value in vars(expected).items():
        if hasattr(value, "columns"):
            for column, values in value.columns().items():
                found = getattr(getattr(actual, name), column)
                np.testing.assert_array_equal(found, values, f"{name}.{column}", strict=True)
        else:
            assert getattr(actual, name) == value, name
