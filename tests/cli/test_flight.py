"""Tracing that stays on: `snapshot`, `--last`, and `--duration` in a program that runs on."""

import os
import random
import re
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.faults import notices
from tests.support.harness import SYSTEM, VKTRACE, case, check_order, rows, run, texts
from tests.support.perfetto_sql import query
from tests.support.recording import eventually, line, read_until
from vktrace.capture import records
from vktrace.capture.folder import CaptureFolder
from vktrace.capture.reader import read_capture
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.record.finish import finish_running, read_running
from vktrace.timeline.model import State
from vktrace.timeline.window import bounds_ns

LONG_LABELS = 4000
SNAPSHOTS = int(os.environ.get("VKTRACE_SNAPSHOTS", "10"))
SECOND_NS = 10**9


@contextmanager
def serving(bench, *options, letters=1, before=()):
    program = case("flight", "serving", letters)
    with bench.start(*before, *bench.recorder(*options), *program) as process:
        read_until(process.stdout, "reached=100\n")
        yield process


def vktrace(*arguments, status=0):
    return run(SYSTEM, [*VKTRACE, *map(str, arguments)], validate=False, status=status)


def snapshot(bench, pid):
    vktrace("snapshot", pid, "-o", bench.root / "now.pftrace")
    return read_trace(bench.root / "now.pftrace")


def control_of(bench):
    return CaptureFolder(bench.captures()[0]).control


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
    timed = np.flatnonzero(part.commands.timed)
    error_ns = part.devices[0].clock_error_ns + whole.devices[0].clock_error_ns
    for times in ("start_ns", "end_ns"):
        ours, theirs = (getattr(each.commands, times)[timed] for each in (part, whole))
        assert abs(ours - theirs).max() <= error_ns


def test_a_snapshot_agrees_with_the_whole_trace(bench):
    with serving(bench) as process:
        parts = [snapshot(bench, pid) for pid in (process.pid, control_of(bench).program_pid)]
        result = bench.finish(process)
    whole = result.timeline
    assert steps_in(whole) == list(range(result.facts["steps"]))
    for part in parts:
        assert steps_in(part)[0] == 0 and "snapshot" in notices(part) and not part.partial
        assert_agrees(part, whole)


@pytest.mark.parametrize("options", [[], ["--last=300ms"]])
def test_snapshots_at_random_moments_are_whole(bench, options):
    """They are taken in this process, which spares each the start of another."""
    rng, parts = random.Random(0), []
    with serving(bench, *options, letters=LONG_LABELS if options else 1) as process:
        for _ in range(SNAPSHOTS):
            time.sleep(rng.uniform(0, 0.1))
            parts.append(finish_running(read_running(bench.captures()[0])))
        whole = bench.finish(process).timeline
    for part in parts:
        assert steps_in(part) and not part.partial
        if not options:
            assert_agrees(part, whole)
    write_trace(parts[-1], bench.trace)
    query(bench.trace)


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
        listed = vktrace("snapshot", status=2).stderr
        assert f"{one.pid} (flight" in listed and f"{other.pid} (flight" in listed
        assert "not recording process" in vktrace("snapshot", os.getpid(), status=2).stderr


def test_a_duration_is_written_as_it_ends(bench):
    with serving(bench, "--duration=3s") as process:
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
        control = control_of(bench)
        eventually(lambda: control.kept_from_ns)
        killed_ns = time.monotonic_ns()
        os.kill(control.program_pid if victim == "program" else process.pid, signal.SIGKILL)
        result = bench.finish(process, -signal.SIGKILL)
    if victim == "record":
        vktrace("export", bench.captures()[0], "-o", bench.trace)
    timeline = read_trace(bench.trace)
    assert steps_in(timeline)[-1] >= int(
        re.findall(r"reached=(\d+)", "reached=100" + result.stdout)[-1]
    )
    assert length_ns(timeline) >= 0.499 * SECOND_NS and timeline.partial
    assert victim == "program" or bounds_ns(timeline)[0] <= killed_ns - 0.5 * SECOND_NS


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
