"""Lanes, the column encoder and derived counters, each against a plain model."""

import itertools

import numpy as np
import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from tests.support import timelines
from vktrace.formats.layout import lanes
from vktrace.formats.perfetto import wire
from vktrace.timeline import tracks
from vktrace.timeline.gpu_time import gpu_time
from vktrace.timeline.intervals import covered_ns


def intervals(seed):
    random = np.random.default_rng(seed)
    count, reach = random.integers(1, 50), random.integers(2, 100)
    start_ns = random.integers(0, reach, count)
    return start_ns, start_ns + random.integers(0, random.integers(1, reach + 1), count)


def in_order(start_ns, end_ns):
    return lanes.sort_for_drawing(np.arange(len(start_ns)), np.array(start_ns), np.array(end_ns))


def pairs_in_one_lane(start_ns, end_ns, lane):
    rows = itertools.combinations(zip(start_ns, end_ns, lane, strict=True), 2)
    return [(a, b) for a, b in rows if a[2] == b[2]]


def open_at_each_ns(start_ns, end_ns, weight=1):
    times = np.arange(end_ns.max() + 1)[:, None]
    return (((start_ns <= times) & (times < end_ns)) * weight).sum(1)


def test_drawing_order():
    for start_ns, end_ns in map(intervals, range(100)):
        rows = np.arange(len(start_ns))
        expected = sorted(rows, key=lambda row: (start_ns[row], -end_ns[row]))
        starts, ends = lanes.sort_for_drawing(rows, start_ns, end_ns)
        assert rows.tolist() == expected
        assert (starts == start_ns[rows]).all() and (ends == end_ns[rows]).all()


def test_flat_lanes_are_clear_and_as_few_as_can_be(monkeypatch):
    monkeypatch.setattr(lanes, "_CHUNK_ROWS", 7)
    for seed in range(300):
        start_ns, end_ns = in_order(*intervals(seed))
        lane = lanes.flat(start_ns, end_ns)
        end_ns = np.maximum(end_ns, start_ns + 1)
        assert all(a[1] <= b[0] for a, b in pairs_in_one_lane(start_ns, end_ns, lane))
        assert lane.max() + 1 == open_at_each_ns(start_ns, end_ns).max()


def test_nested_lanes_hold_no_crossing():
    for seed in range(300):
        start_ns, end_ns = in_order(*intervals(seed))
        lane = lanes.nested(start_ns, end_ns, end_ns % 3 == 0 if seed % 2 else None)
        assert not any(
            a[0] < b[0] < a[1] < b[1] for a, b in pairs_in_one_lane(start_ns, end_ns, lane)
        )
        assert not lanes.nested(start_ns[lane == 0], end_ns[lane == 0]).any()


def test_a_recording_across_calls_moves_alone():
    start_ns, end_ns = in_order([0, 1, 2, 10, 11], [5, 4, 12, 15, 14])
    assert lanes.nested(start_ns, end_ns, start_ns == 2).tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("bits", [1, 7, 8, 14, 15, 35, 56, 57, 63])
def test_protobuf_parses_what_the_column_encoder_wrote(bits):
    random = np.random.default_rng(bits)
    wide = random.integers(0, 2**bits, 50, np.int64) >> random.integers(0, bits, 50)
    close, real = wide.max() - wide % 300 % (wide.max() + 1), random.normal(size=50)
    note = wire.message(pf.DebugAnnotation, name_iid=300, int_value=close)
    columns = {"track_uuid": wide, "flow_ids": wide, "double_counter_value": real}
    event = wire.message(pf.TrackEvent, **columns, debug_annotations=note)
    for row, raw in enumerate(map(bytes, event.matrix(50))):
        assert pf.TrackEvent.FromString(raw) == pf.TrackEvent(
            track_uuid=wide[row],
            flow_ids=[wide[row]],
            double_counter_value=real[row],
            debug_annotations=[{"name_iid": 300, "int_value": close[row]}],
        )


def test_union_and_exact_levels():
    for start_ns, end_ns in map(intervals, range(200)):
        assert covered_ns(start_ns, end_ns) == np.count_nonzero(open_at_each_ns(start_ns, end_ns))
        weight = 0.1 + start_ns % 7
        times, values = tracks.level(start_ns, end_ns, 100, weight)
        expected = open_at_each_ns(start_ns, end_ns, weight)
        steps = np.searchsorted(times, np.arange(len(expected)), "right")
        np.testing.assert_allclose(np.append(0, values)[steps], expected, rtol=1e-6)


def test_a_long_series_is_bounded_and_keeps_its_area_and_its_pauses():
    commands = timelines.workload(5, 60_000, overlap=3).commands
    start_ns, end_ns = (
        t + 10**10 * commands.submission.astype(int) for t in (commands.start_ns, commands.end_ns)
    )
    times, values = tracks.level(start_ns, end_ns, 256)
    assert 100 < len(times) <= 256
    lengths = np.diff(times)
    assert values[:-1] @ lengths == pytest.approx((end_ns - start_ns).sum(), rel=1e-6)
    assert values[:-1][lengths >= 10**10].tolist() == [0] * 4 and values[-1] == 0


def test_busy_time_counts_overlap_and_render_passes_once():
    timeline = timelines.showcase()
    assert gpu_time(timeline).busy_ns == 505_000


def test_a_lost_submission_stays_in_flight():
    timeline = timelines.showcase()
    (series,) = (s for s in tracks.derived_series(timeline) if s.track.queue == 2)
    assert (series.time_ns - timelines.ORIGIN_NS).tolist() == [640_000, 695_000]
    assert (series.track.kind, series.track.process) == ("in_flight", 1)
