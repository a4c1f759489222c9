"""The three parts of GPU time, against a count of every nanosecond."""

from dataclasses import astuple, replace
from itertools import pairwise

import numpy as np
import pytest

from tests.support import timelines
from vktrace.api.timeline import as_timeline
from vktrace.timeline import model, notices, tracks
from vktrace.timeline.model import Measure

END_NS = 4000
KINDS = ("busy", "between", "idle")


def ragged(seed, queues=2, submissions=12, each=5):
    """Commands that overlap and leave gaps, in submissions that do too. Times start at 0."""
    random = np.random.default_rng(seed)
    start_ns = random.integers(1, END_NS - 400, (submissions, 1))
    start_ns = start_ns + random.integers(0, 300, (submissions, each))
    end_ns = start_ns + random.integers(0, 60, start_ns.shape)
    timeline = timelines.machine(
        queues=queues,
        strings=["a", "b"],
        host=model.HostSlices.of(
            1, start_ns=0, end_ns=END_NS, thread=0, name=1, category=model.Category.HOST_SPAN
        ),
        commands=model.Commands.of(
            start_ns.size,
            start_ns=start_ns.ravel(),
            end_ns=end_ns.ravel(),
            submission=np.repeat(np.arange(submissions), each),
            name=np.arange(start_ns.size) % 2,
        ),
        submissions=model.Submissions.of(
            submissions,
            submit_ns=start_ns.min(axis=1) - 1,
            start_ns=start_ns.min(axis=1),
            end_ns=end_ns.max(axis=1),
            queue=np.arange(submissions) * queues // submissions,
        ),
    )
    return as_timeline(timeline)


def part_of_each_ns(timeline):
    parts = np.full(END_NS, KINDS.index("idle"))
    for kind, table in ("between", timeline.submissions), ("busy", timeline.commands):
        for start_ns, end_ns in zip(table.start_ns, table.end_ns, strict=True):
            parts[start_ns:end_ns] = KINDS.index(kind)
    return parts


def areas_ns(timeline):
    series = {s.track.kind: s for s in tracks.derived_series(timeline) if s.track.kind in KINDS}
    return {k: (s.value[:-1] * np.diff(s.time_ns)).sum() / 100 for k, s in series.items()}


@pytest.mark.parametrize("seed", range(5))
def test_every_nanosecond_is_in_one_part_also_in_windows(seed):
    timeline = ragged(seed)
    parts = part_of_each_ns(timeline)
    assert list(astuple(timeline.gpu_time())) == np.bincount(parts).tolist()
    # Many of these windows lie wholly between two commands.
    for start_ns, end_ns in pairwise(range(0, END_NS + 1, 40)):
        found = timeline.select(from_ns=start_ns, to_ns=end_ns).gpu_time()
        assert list(astuple(found)) == np.bincount(parts[start_ns:end_ns], minlength=3).tolist()


@pytest.mark.parametrize("points", [16, tracks.QUEUE_POINTS])
def test_the_tracks_keep_each_parts_area(points, monkeypatch):
    monkeypatch.setattr(tracks, "QUEUE_POINTS", points)
    timeline = ragged(0, queues=1)
    expected = dict(zip(KINDS, np.bincount(part_of_each_ns(timeline)), strict=True))
    assert areas_ns(timeline) == pytest.approx(expected, abs=0.01)
    assert max(len(s.time_ns) for s in tracks.derived_series(timeline)) <= points


def test_a_windows_tracks_show_no_gap_where_commands_were_cut_away():
    timeline = ragged(1, queues=1)
    middle_ns = int(timeline.commands.start_ns[2])
    window = timeline.select(from_ns=middle_ns, to_ns=middle_ns + 500)
    areas, figures = areas_ns(window), window.gpu_time()
    assert areas["between"] == pytest.approx(figures.between_ns, abs=0.01)
    assert areas["idle"] == pytest.approx(figures.idle_ns, abs=0.01)


def test_gaps_that_may_hide_work_are_neither_idle_nor_between():
    whole = ragged(0, queues=1)
    measure = np.where(np.arange(len(whole.commands)) == 3, Measure.INVALID, Measure.TIMESTAMPS)
    damaged = replace(whole)
    notices.DAMAGED.add_to(damaged)
    for timeline in (
        whole.select(name="a"),
        replace(whole, commands=replace(whole.commands, measure=measure.astype(np.uint8))),
        replace(whole, dropped_commands=1),
        damaged,
    ):
        busy_ns, *gaps = astuple(timeline.gpu_time())
        assert busy_ns and gaps == [None, None]
        assert list(areas_ns(timeline)) == ["busy"]
