"""What Perfetto's own trace processor finds in both formats."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from tests.support import timelines
from tests.support.harness import ROOT
from tests.support.perfetto_sql import query
from tests.support.timelines import ORIGIN_NS
from vktrace.columns import ABSENT, StringTable
from vktrace.formats.layout import scene
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline import model
from vktrace.timeline.model import Category, TimelineData

FORMATS = ["pftrace", "json"]
SLICES = """
select s.id, s.ts, s.dur, s.category, hex(s.name) as name, s.parent_id, s.arg_set_id,
    coalesce(thread.name, track.name) as track, thread.tid, above.name as owner
from slice s join track on track.id = s.track_id left join track above on above.id = track.parent_id
left join thread_track on thread_track.id = track.id left join thread using (utid) order by ts
"""
ARGS = """
select arg_set_id, key, value_type, coalesce(int_value, real_value, hex(string_value)) as value
from args where key glob 'debug.*' or key glob 'args.*'
"""
FLOWS = "select slice_out, slice_in from flow"
COUNTERS = "select name, ts, value from counter join track on track.id = track_id order by ts"
THREADS = (
    "select pid, process.name as process, tid, thread.name from thread join process using (upid)"
)


class Seen:
    """A timeline as Perfetto reads its trace, with times on the timeline's clock."""

    def __init__(self, timeline, path):
        write_trace(timeline, path)
        self.is_json = path.suffix == ".json"
        self.origin_ns = 0
        if self.is_json:
            self.origin_ns = int(json.loads(path.read_bytes())["otherData"]["origin_ns"])
        found = query(path, SLICES, ARGS, FLOWS, COUNTERS, THREADS)
        self.slices, args, flows, self.counters, self.threads = found
        sets = {}
        for arg in args:
            convert = {"string": unhex, "bool": bool}.get(arg["value_type"], lambda same: same)
            sets.setdefault(arg["arg_set_id"], {})[arg["key"].split(".", 1)[1]] = convert(
                arg["value"]
            )
        for row in self.slices:
            row.update(name=unhex(row["name"]), args=sets.get(row["arg_set_id"], {}))
        for row in self.slices + self.counters:
            row["ts"] += self.origin_ns
        self.by_id = {row["id"]: row for row in self.slices}
        self.flows = [(self.by_id[f["slice_out"]], self.by_id[f["slice_in"]]) for f in flows]

    def of(self, category):
        return [row for row in self.slices if row["category"] == category]

    def named(self, name):
        return next(row for row in self.slices if row["name"] == name)

    def work(self):
        rows = (row for row in self.slices if not row["category"].startswith("vktrace."))
        return Counter((row["category"], row["name"], row["ts"], row["dur"]) for row in rows)

    def arrows(self):
        return Counter((a["name"], a["ts"], b["name"], b["ts"]) for a, b in self.flows)


def unhex(text):
    return bytes.fromhex(text).decode()


def expected_work(timeline):
    strings, submissions = [*timeline.strings, "submission"], timeline.submissions
    work = Counter()
    for table, category in (
        (timeline.commands.take(timeline.commands.timed), None),
        (timeline.host, None),
        (timeline.labels, Category.GPU_LABEL),
        (submissions.take(submissions.start_ns != ABSENT), Category.GPU_SUBMIT),
    ):
        for row in range(len(table)):
            text = (category or Category(table.category[row])).text
            start_ns, end_ns = int(table.start_ns[row]), int(table.end_ns[row])
            work[text, strings[table.name[row]], start_ns, end_ns - start_ns] += 1
    return work


def expected_arrows(timeline):
    strings, host, submissions = (
        [*timeline.strings, "submission"],
        timeline.host,
        timeline.submissions,
    )
    arrows = Counter()
    for row in np.flatnonzero(submissions.start_ns != ABSENT):
        work = strings[submissions.name[row]], submissions.start_ns[row]
        call, wait = submissions.call[row], submissions.wait[row]
        if call != ABSENT and host.start_ns[call] <= work[1]:
            arrows[(strings[host.name[call]], host.start_ns[call], *work)] += 1
        if wait != ABSENT and host.end_ns[wait] >= work[1]:
            arrows[(*work, "wait ended", host.end_ns[wait])] += 1
    return arrows


@pytest.fixture(params=FORMATS)
def see(request, tmp_path):
    return lambda timeline: Seen(timeline, tmp_path / f"run.{request.param}")


@pytest.fixture(scope="module", params=FORMATS)
def shown(request, tmp_path_factory):
    return Seen(timelines.showcase(), tmp_path_factory.mktemp("shown") / f"run.{request.param}")


def test_every_timed_slice_and_arrow_is_shown(shown):
    assert shown.work() == expected_work(timelines.showcase())
    assert shown.arrows() == expected_arrows(timelines.showcase())
    assert len(shown.flows) == 8


def test_tracks_are_named_after_their_thread_and_queue(shown):
    threads = {tuple(thread.values()) for thread in shown.threads}
    assert {(4242, "python", 4243, "worker 1"), (4300, "solver", 4300, "main")} <= threads
    assert shown.named("vkQueueWaitIdle")["tid"] == 4243
    for name, row, queue in (
        ("frame", "submissions", 0),
        ("filter", "labels", 0),
        ("render pass", "commands", 1),
    ):
        found = shown.named(name)
        place = found["track"] if shown.is_json else f"{found['track']} [{found['owner']}]"
        assert place == f"{row} [compute queue {queue}]"


def test_only_what_belongs_together_nests(shown):
    nested = {
        (shown.by_id[s["parent_id"]]["name"], s["name"])
        for s in shown.slices
        if s["parent_id"] is not None and not s["category"].startswith("vktrace.")
    }
    assert nested == {
        ("step", "vkQueueSubmit"),
        ("step", "vkWaitForFences"),
        ("pipeline", "filter"),
        ("render pass", "vkCmdDraw"),
    }
    assert [row["tid"] for row in shown.of("host.span")] == [4242, 4242]


def test_arguments(shown):
    at_ns = ORIGIN_NS - shown.origin_ns
    assert shown.named("frame")["args"] == {
        "submit_ns": at_ns + 110_000,
        "start_ns": at_ns + 140_000,
        "end_ns": at_ns + 370_000,
        "queue_latency_ns": 30_000,
        "span": "epoch / step",
    }
    dispatch = {"command": "vkCmdDispatch", "measured_by": "timestamps"}
    dispatch |= {"workgroups_x": 64, "workgroups_y": 2, "workgroups_z": 1}
    assert shown.named("blur")["args"] == dispatch | {
        "local_size": "16x16x1",
        "shader_hash": "1a2b3c4d",
        "invocations": 32768,
        "created_in": "build",
        "compiler.Register Count": 40,
        "compiler.Occupancy": 0.75,
    }
    assert shown.named("reduce")["args"] == dispatch | {
        "local_size": "256x1x1",
        "shader_hash": "5e6f7a8b",
        "recorded_in": "record",
        "fallback": "no room for a push constant",
        "clamped": True,
    }
    sampled = [row["args"]["measured_by"] for row in shown.slices if row["args"].get("sampled")]
    assert sampled == ["shader_clock"] * 3
    timed = {"measured_by": "timestamps"}
    moved = {"command": "vkCmdCopyBuffer", "bytes": 300_000, "bytes_per_second": 10**10}
    assert shown.named("vkCmdCopyBuffer")["args"] == timed | moved
    assert shown.named("vkCmdDraw")["args"] == timed | {"command": "vkCmdDraw", "may_overlap": True}
    assert shown.named("2 commands")["args"] == timed | {"commands": "blur, reduce"}
    assert shown.named("vkCreateComputePipelines")["args"] == {"count": 2, "kernel": "blur"}
    assert shown.named("vkAllocateMemory")["args"] == {"bytes": 1 << 20}
    assert shown.named("vkQueueSubmit")["args"] == {}
    assert [row["args"] for row in shown.of("host.span")] == [
        {"batch": batch, "mode": "train"} for batch in (0, 1)
    ]


def test_losses_and_clock_errors_are_shown(shown):
    assert [row["name"] for row in shown.of("vktrace.notice")] == [
        "This trace is partial. Commands run after tracing stopped: 7. "
        "Commands not timed: 1 (device lost).",
        "The device was lost with 1 submission in flight.",
    ]
    losses = {
        "partial": True,
        "dropped_commands": 7,
        "untimed_device_lost": 1,
        "untimed_enclosed": 2,
    }
    assert losses.items() <= shown.named("run")["args"].items()
    device = shown.named("GPU 1: Other GPU")
    assert device["track"].startswith("clock ±25 µs")
    assert (device["args"]["clock"], device["args"]["clock_error_ns"]) == ("bounds", 25_000)
    (lost,) = shown.of("vktrace.unfinished")
    assert (lost["name"], lost["ts"]) == ("device lost: solver (reduce)", ORIGIN_NS + 640_000)


def test_counters(shown):
    def points(name):
        rows = (row for row in shown.counters if row["name"].startswith(name))
        return [((row["ts"] - ORIGIN_NS) // 1000, row["value"]) for row in rows]

    assert points("loss") == [(390, 0.5), (690, -0.25)]
    assert points("heap 0 allocated") == [(80, 1 << 20)]
    assert points("transfer bandwidth") == [(140, 1e10), (170, 0), (440, 1e10), (470, 0)]
    assert max(value for _, value in points("workgroups in flight")) == 9 * 128 / 4
    assert max(value for _, value in points("compute units in use")) == 4
    assert {value for _, value in points("GPU busy")} == {0, 100}
    assert {value for _, value in points("submissions in flight")} == {0, 1, 2}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_tangled_slices_are_exact(see, seed, monkeypatch):
    monkeypatch.setattr(scene, "CHUNK_ROWS", 97)
    timeline = timelines.tangle(seed, rows=1500, reach=(40, 600, 10**12)[seed])
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    sizes = dict(zip(timeline.commands.name, timeline.commands.bytes, strict=True))
    sizes = {timeline.strings[name]: size for name, size in sizes.items()}
    assert all(
        row["args"].get("bytes", ABSENT) == sizes.get(row["name"], ABSENT) for row in seen.slices
    )


def test_arrows_fan_out_and_in_even_at_equal_times(see, monkeypatch):
    monkeypatch.setattr(scene, "CHUNK_ROWS", 50)
    random, strings, calls, rows = np.random.default_rng(0), StringTable(), 120, 500
    timeline = timelines.machine(threads=2, queues=2, strings=strings.strings)
    start_ns = ORIGIN_NS + 2 * np.arange(calls)
    timeline.host = model.HostSlices.of(
        calls,
        start_ns=start_ns,
        end_ns=start_ns + random.integers(0, 6, calls),
        thread=random.integers(0, 2, calls),
        category=Category.HOST_API,
        name=strings.add_all(f"call{row}" for row in range(calls)),
    )
    call = random.integers(ABSENT, calls - 4, rows)
    start_ns = start_ns[call] + random.integers(-1, 3, rows)
    timeline.submissions = model.Submissions.of(
        rows,
        start_ns=start_ns,
        end_ns=start_ns + random.integers(0, 8, rows),
        queue=np.sort(random.integers(0, 2, rows)),
        name=strings.add_all(f"work{row}" for row in range(rows)),
        call=call,
        wait=call + random.integers(0, 4, rows),
    )
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    assert seen.arrows() == expected_arrows(timeline)
    assert len(seen.flows) > rows


@pytest.mark.slow
def test_a_long_run_with_deep_labels_and_overlap(see):
    timeline = timelines.workload(5, 4000, kernels=300, label_depth=700, overlap=6)
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    assert seen.arrows() == expected_arrows(timeline)
    kernels = {kernel.name: kernel.hash for kernel in timeline.kernels}
    assert all(
        row["args"]["shader_hash"] == kernels[row["name"]] for row in seen.of("gpu.dispatch")
    )


def test_hostile_text_and_values_stay_what_they_are(see, tmp_path):
    texts = [
        '"}],\\',
        'a\n\x1b[31m\\"\\n\0',
        "<script>\u2028😀",
        '"storedTimeline":["x"]',
        "x" * 600_000,
    ]
    user = {"s": texts[0], 'k"\\': -5, "big": 2**70, "f": -1.5, "no": False, "none": None, "l": [1]}
    timeline = timelines.machine(strings=[*texts, "bad \udcff", json.dumps(user), "not JSON"])
    timeline.processes = [model.Process(np.int64(4242), texts[3])]
    timeline.counter_tracks = [model.CounterTrack("user", texts[0], "", 0)]
    timeline.counters = model.Counters.of(3, time_ns=[1, 2, 3], track=0, value=[np.nan, 7, np.inf])
    timeline.host = model.HostSlices.of(
        6,
        start_ns=range(6),
        end_ns=range(1, 7),
        thread=0,
        category=Category.HOST_SPAN,
        name=range(6),
        args=[6, 7, *[ABSENT] * 4],
        count=[3, *[ABSENT] * 5],
    )
    seen = see(timeline)
    spans = seen.of("host.span")
    assert [row["name"] for row in spans] == [*(t.rstrip("\0") for t in texts), "bad ?"]
    assert spans[0]["args"] == user | {"big": str(2**70), "none": "null", "l": "[1]", "count": 3}
    assert spans[1]["args"] == {"args": "not JSON"}
    assert [row["value"] for row in seen.counters] == [7]
    (path,) = tmp_path.iterdir()
    assert read_trace(path).strings[:5] == texts


def test_an_empty_timeline(see):
    assert [row["name"] for row in see(TimelineData()).slices] == ["run"]


def test_host_only_and_a_process_that_called_exec(see):
    timeline = timelines.tangle(5)
    timeline = TimelineData(
        strings=timeline.strings,
        host=timeline.host,
        processes=[model.Process(1, "sh"), model.Process(1, "app")],
        threads=[model.Thread(0, 1, "sh"), model.Thread(1, 1, "app")],
        devices=[model.Device(1, "No clock", "", "1.0.0", "none", 0)],
    )
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    assert {thread["process"] for thread in seen.threads if thread["pid"] == 1} == {"app"}
    assert "clock_error_ns" not in seen.named("GPU 0: No clock")["args"]


def test_the_documented_queries_find_rows(tmp_path):
    page = (ROOT / "docs/trace-format.md").read_text()
    statements = "".join(re.findall(r"```sql\n(.*?)```", page, re.S)).split(";")[:-1]
    assert statements
    for name in FORMATS:
        write_trace(timelines.showcase(), tmp_path / f"run.{name}")
        assert all(query(tmp_path / f"run.{name}", *statements))


def test_a_process_and_threads_without_names(see):
    timeline = timelines.showcase()
    timeline.processes = [replace(process, name="") for process in timeline.processes]
    timeline.threads = [replace(thread, name="") for thread in timeline.threads]
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    if seen.is_json:
        assert "Thread 4242 #2" in {thread["name"] for thread in seen.threads}


def test_equal_queues_of_two_devices_stay_apart(see):
    timeline = timelines.showcase()
    timeline.devices[1] = replace(timeline.devices[1], process=0)
    timeline.queues = [replace(queue, name="queue") for queue in timeline.queues]
    seen = see(timeline)
    assert seen.work() == expected_work(timeline)
    if seen.is_json:
        assert (
            len({row["name"] for row in seen.counters if "in flight [queue]" in row["name"]}) == 3
        )


def test_events_on_the_boot_clock_line_up_when_merged(tmp_path):
    slept_ns, path = 7_000_000_123, tmp_path / "merged.pftrace"
    write_trace(replace(timelines.showcase(), boot_offset_ns=slept_ns), path)
    other = pf.Trace()
    other.packet.add(
        timestamp=ORIGIN_NS + slept_ns + 500,
        timestamp_clock_id=pf.BUILTIN_CLOCK_BOOTTIME,
        trusted_packet_sequence_id=99,
        track_event={"type": "TYPE_INSTANT", "name": "system"},
    )
    path.write_bytes(path.read_bytes() + other.SerializeToString())
    (rows,) = query(path, "select ts from slice where name = 'system'")
    assert [int(row["ts"]) for row in rows] == [ORIGIN_NS + 500]
