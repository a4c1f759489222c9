"""Tracing that stays on: `snapshot`, `--last`, and `--duration` in a program that runs on."""

import os
import random
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.faults import notices
from tests.support.harness import case, check_order, rows, run_vktrace, texts
from tests.support.perfetto_sql import query
from tests.support.recording import eventually, line, read_until
from vktrace.capture import records
from vktrace.capture.reader import read_capture
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.record.finish import finish, finish_recorded, finish_running, read_running
from vktrace.timeline.model import State
from vktrace.timeline.window import bounds_ns

LONG_LABELS = 4000
SNAPSHOTS = int(os.environ.get("VKTRACE_SNAPSHOTS", "4"))
SECOND_NS = 10**9
# With these arguments, a program waits for room in a capture that is nearly full.
PACED = records.Control.used_bytes.offset, records.Control.pause_bytes.offset


@contextmanager
def serving(bench, *options, letters=1, before=(), name="serving"):
    is_limited = any(option.startswith("--max-size") for option in options)
    program = case("flight", name, letters, *(PACED if is_limited else ()))
    with bench.start(*before, *bench.recorder(*options), *program) as process:
        read_until(process.stdout, "reached=100\n")
        yield process


def snapshot(bench, pid):
    run_vktrace("snapshot", pid, "-o", bench.root / "now.pftrace")
    return read_trace(bench.root / "now.pftrace")


def steps_in(timeline):
    """Checks that no step between the first and the last lacks anything."""
    check_order(timeline)
    names = texts(timeline, timeline.labels.name)
    steps = [int(name.split()[1]) for name in names if name != "old"]
    assert steps == list(range(steps[0], steps[-1] + 1))
    assert abs(names.count("old") - len(steps)) <= 1
    assert set(texts(timeline, rows(timeline).name)) == {"tally"}
    ended = timeline.submissions.take(slice(None, -1))
    assert (ended.state == State.FINISHED).all() and (ended.call >= 0).all()
    assert (ended.wait[:-1] >= 0).all() and not timeline.dropped_commands
    assert timeline.devices[0].clock == "calibrated"
    return steps


def length_ns(timeline):
    first_ns, last_ns = bounds_ns(timeline)
    return last_ns - first_ns


def assert_agrees(part, whole):
    """Each slice of the part is in the whole, with the same name and, within the bound, times."""
    error_ns = part.devices[0].clock_error_ns + whole.devices[0].clock_error_ns
    submissions = np.searchsorted(whole.submissions.submit_ns, part.submissions.submit_ns)
    assert (whole.submissions.submit_ns[submissions] == part.submissions.submit_ns).all()
    # A window may begin inside a submission, but it holds the end of each.
    owners = part.commands.submission
    to_end = np.searchsorted(owners, owners, "right") - np.arange(len(owners))
    commands = np.searchsorted(whole.commands.submission, submissions[owners], "right") - to_end
    labels = np.searchsorted(whole.labels.last_command, commands[part.labels.last_command])
    by_start = np.argsort(whole.host.start_ns)
    host = by_start[np.searchsorted(whole.host.start_ns, part.host.start_ns, sorter=by_start)]
    same_rows = {"submissions": submissions, "commands": commands, "labels": labels, "host": host}
    for table, same in same_rows.items():
        ours, theirs = getattr(part, table), getattr(whole, table).take(same)
        assert texts(part, ours.name) == texts(whole, theirs.name)
        for times in ("start_ns", "end_ns"):
            differences_ns = (getattr(ours, times) - getattr(theirs, times))[ours.start_ns >= 0]
            assert abs(differences_ns).max() <= (0 if table == "host" else error_ns), table


@contextmanager
def linking_all(capture, copy):
    """Gives each of a capture's streams' files a second name, so that `copy` forgets nothing."""
    (process,), done = capture.glob("vulkan-*"), threading.Event()
    (copy / process.name).mkdir(parents=True)

    def link():
        while not done.wait(0.01):
            for file in process.iterdir():
                with suppress(FileExistsError, FileNotFoundError):
                    if not file.name.startswith("survivors"):
                        os.link(file, copy / process.name / file.name)

    control = records.Control.from_buffer_copy((capture / "control").read_bytes())
    assert not control.kept_from_ns
    (copy / "control").write_bytes(control)
    with ThreadPoolExecutor() as pool:
        linking = pool.submit(link)
        try:
            yield
        finally:
            done.set()
    linking.result()


def unbroken(copy, past_ns):
    """The capture, once its newest files are linked and all work from before `past_ns` is over."""
    capture = read_capture(copy)
    (process,) = capture.processes
    # The program waits for each submission before it makes the next.
    has_gone_on = (process[records.Submission]["submit_ns"] > past_ns).any()
    return capture if has_gone_on and not process.truncated else None


def test_a_snapshot_agrees_with_the_whole_trace(bench):
    with serving(bench) as process:
        parts = [snapshot(bench, pid) for pid in (process.pid, bench.control().program_pid)]
        result = bench.finish(process)
    whole = result.timeline
    assert steps_in(whole) == list(range(result.facts["steps"]))
    for part in parts:
        assert steps_in(part)[0] == 0 and "snapshot" in notices(part) and not part.partial
        assert_agrees(part, whole)


@pytest.mark.parametrize("last", [[], ["--last=2s"]], ids=["all", "last"])
def test_snapshots_at_random_moments_open_and_agree_with_the_whole_run(bench, last):
    """They are taken in this process, which spares each the start of another."""
    rng, traces = random.Random(0), [bench.root / f"{n}.pftrace" for n in range(SNAPSHOTS)]
    program = case("flight", "serving", 1000 if last else 1)
    with bench.start(*bench.recorder(*last), *program) as process:
        read_until(process.stdout, "reached=0\n")
        capture, control = bench.captures()[0], bench.control()
        with linking_all(capture, bench.root / "whole"):
            eventually(lambda: control.kept_from_ns or not last)
            for trace in traces:
                time.sleep(rng.uniform(0.05, 0.25))
                write_trace(finish_running(read_running(capture)), trace)
            taken_ns = time.monotonic_ns()
            whole = finish(eventually(lambda: unbroken(bench.root / "whole", taken_ns)))
    for trace in traces:
        part = read_trace(trace)
        assert steps_in(part) and not part.partial
        assert_agrees(part, whole)
        drawn = query(trace, "select count(*) as n from slice where name = 'tally'")
        assert drawn == [[{"n": np.count_nonzero(rows(part).timed)}]]


@pytest.mark.parametrize("kinds", [1, 8])
def test_equal_recordings_are_stored_once_and_no_others(bench, kinds):
    steps = 200
    script = f'{line("flight", "recording_alike", steps, kinds)}; cp -r "$VKTRACE_CAPTURE" copy'
    timeline, kind = bench.record(script, "--timing=commands").timeline, np.arange(steps) % kinds
    stored = read_capture(bench.folder / "copy").processes[0][records.Command]
    assert len(stored) <= 2 * kinds * 12
    assert texts(timeline, timeline.labels.name) == [("even", "odd")[each % 2] for each in kind]
    commands = np.reshape(texts(timeline, timeline.commands.command), (steps, 10))
    assert ((commands != "vkCmdDispatch") == (np.arange(10) == (kind & 2)[:, None])).all()
    following = timeline.barriers.next_command.reshape(steps, 11)
    assert ((following[:, 1:] == following[:, :-1]).argmax(axis=1) == kind & 4).all()


def test_a_snapshot_needs_to_know_which_recording(bench):
    with serving(bench) as one, serving(bench) as other:
        listed = run_vktrace("snapshot", status=2).stderr
        assert f"{one.pid} (flight" in listed and f"{other.pid} (flight" in listed
        assert "not recording process" in run_vktrace("snapshot", os.getpid(), status=2).stderr


def test_a_duration_is_written_as_it_ends(bench):
    with serving(bench, "--duration=1h") as process:
        bench.close_window()
        read_until(process.stderr, "wrote")
        steps = steps_in(early := read_trace(bench.trace))
        assert not early.partial and process.poll() is None
        assert steps_in(bench.finish(process).timeline) == steps


def test_last_runs_on_past_the_size_limit_and_the_wrap_of_indexes(bench):
    with serving(bench, "--last=300ms", "--max-size=6MB", letters=LONG_LABELS) as process:
        read_until(process.stdout, "reached=2500\n")
        capture = read_capture(bench.captures()[0])
        assert capture.control.used_bytes > 10e6
        assert capture.processes[0].count(records.Submission) > 2**32
        assert steps_in(snapshot(bench, process.pid))[0] > 1000
        result = bench.finish(process)
    assert steps_in(result.timeline)[-1] == result.facts["steps"] - 1
    assert length_ns(result.timeline) == pytest.approx(0.3 * SECOND_NS, rel=0.01)
    assert not result.timeline.partial and "only the last 300 ms" in result.stderr


def test_no_submission_is_lost_where_indexes_wrap(bench):
    with serving(bench, "--last=1h") as process:
        read_until(process.stdout, "reached=1100\n")
        result = bench.finish(process)
    assert steps_in(result.timeline) == list(range(result.facts["steps"]))
    assert "recent" not in notices(result.timeline)


def test_a_window_too_big_for_the_size_limit_is_shortened(bench):
    with serving(bench, "--last=2s", "--max-size=6MB", letters=LONG_LABELS) as process:
        read_until(process.stdout, "reached=2000\n")
        result = bench.finish(process)
    assert steps_in(result.timeline)[-1] == result.facts["steps"] - 1


@pytest.mark.parametrize("victim", ["program", "record"])
def test_a_kill_loses_nothing_of_the_window(bench, victim):
    with serving(bench, "--last=500ms", letters=LONG_LABELS) as process:
        control, serving_ns = bench.control(), time.monotonic_ns()
        eventually(lambda: control.kept_from_ns > serving_ns)  # so that the window is full
        killed_ns = time.monotonic_ns()
        os.kill(control.program_pid if victim == "program" else process.pid, signal.SIGKILL)
        result = bench.finish(process, -signal.SIGKILL)
    if victim == "record":
        run_vktrace("export", bench.captures()[0], "-o", bench.trace)
    timeline = read_trace(bench.trace)
    assert steps_in(timeline)[-1] >= int(
        re.findall(r"reached=(\d+)", "reached=100" + result.stdout)[-1]
    )
    assert length_ns(timeline) >= 0.499 * SECOND_NS and timeline.partial
    assert victim == "program" or bounds_ns(timeline)[0] <= killed_ns - 0.5 * SECOND_NS


def test_a_process_in_a_sandbox_is_not_taken_to_have_ended(bench):
    """Its pid there is one that no process has outside."""
    unused = next(pid for pid in range(3, 2**22) if not Path(f"/proc/{pid}").exists())
    script = f'for _ in $(seq {unused - 3}); do /bin/true; done; "$@"; exit'
    sandbox = ["unshare", "--map-root-user", "--pid", "--fork", "sh", "-c", script, "sh"]
    recorder = bench.recorder("--last=300ms", "--max-size=6MB")
    with bench.start(*recorder, *sandbox, *case("flight", "serving", 8000, *PACED)) as process:
        read_until(process.stdout, "reached=700\n")
        (kept,) = read_capture(bench.captures()[0]).processes
        assert kept.header.pid == unused and kept.is_running
        result = bench.finish(process)
    assert steps_in(result.timeline)[-1] == result.facts["steps"] - 1


def test_destroyed_pipelines_and_modules_and_replaced_names_are_forgotten(bench):
    options = "--last=300ms", "--max-size=4MB"
    with serving(bench, *options, letters=8000, name="churning") as process:
        read_until(process.stdout, "reached=400\n")
        capture = read_capture(bench.captures()[0])
        assert capture.control.used_bytes > 6e6
        (kept,) = capture.processes
        for kind in records.Kernel, records.Module, records.Name, records.Destruction:
            assert len(kept[kind]) < 0.7 * kept.count(kind)
        assert len(kept[records.Device]) == len(kept[records.Queue]) == 1
        part = finish_running(read_running(bench.captures()[0]))
        result = bench.finish(process)
    for timeline in part, result.timeline:
        assert not timeline.partial and timeline.queues[0].name == "only queue"
        assert "llvmpipe" in timeline.devices[0].name and timeline.threads[0].name
        kernels = [timeline.kernels[row] for row in rows(timeline).kernel]
        assert {kernel.local_size for kernel in kernels} == {(32, 1, 1)}
        names = [kernel.name.split() for kernel in kernels[len(kernels) % 3 :]]
        assert [name[0] for name in names] == ["veteran", "new", "old"] * (len(names) // 3)
        steps = [int(name[1]) for name in names[1::3]]
        assert steps == list(range(steps[0], steps[-1] + 1))
    assert steps[-1] == result.facts["steps"] - 1 == int(names[-1][1])


SPANS_FOR_EVER = """
import sys, vktrace
vktrace.enable()
print("reached=100", flush=True)
sys.stdin.readline()
for number in range(150_000):
    vktrace.mark(f"{number:0200}")
"""


@pytest.mark.parametrize("writer", ["layer", "python"])
def test_the_capture_stays_small_after_record_is_killed(bench, writer):
    program = case("flight", "serving", 8000)
    program = program if writer == "layer" else [sys.executable, "-c", SPANS_FOR_EVER]
    with bench.start(*bench.recorder("--last=300ms"), *program) as process:
        read_until(process.stdout, "reached=100\n")
        control = bench.control()
        assert not control.orphaned
        process.kill()
        process.wait()
        killed_bytes = control.used_bytes
        if writer == "layer":
            read_until(process.stdout, "reached=4500\n")
        bench.finish(process, -signal.SIGKILL)
    assert 16e6 < control.used_bytes - killed_bytes < 23e6
    if writer == "layer":
        timeline = finish_recorded(read_capture(bench.captures()[0]))
        assert "record` was killed" in notices(timeline)["stopped"].message
        assert timeline.dropped_commands and rows(timeline).timed.all()


def test_a_full_disk_leaves_the_stretch_before_it(bench):
    mount = 'mount -t tmpfs -o size=16m none "$TMPDIR" && exec "$@"'
    before = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    with serving(bench, "--last=300ms", letters=LONG_LABELS, before=before) as process:
        read_until(process.stdout, "reached=600\n")
        with Path(f"/proc/{process.pid}/root{bench.temporary}/filler").open("wb", 0) as filler:
            while "reached=2500\n" not in process.stdout.readline():
                with suppress(OSError):
                    filler.write(bytes(16 << 20))
        result = bench.finish(process)
    timeline = result.timeline
    assert "No space left" in notices(timeline)["stopped"].message
    submit_ns = timeline.submissions.submit_ns
    assert submit_ns[-1] - bounds_ns(timeline)[0] == pytest.approx(0.3 * SECOND_NS, rel=0.01)
    assert rows(timeline).timed[:-6].all()
