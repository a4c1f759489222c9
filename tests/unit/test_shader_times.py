"""Slots from a wide shader clock, which no software driver has, in a capture of a GPU's size."""

from benchmarks.captures import Shape, write_capture
from vktrace.capture.reader import read_capture
from vktrace.timeline.builder import build_timeline
from vktrace.timeline.model import Measure


def test_slots_give_the_times_that_stamps_of_the_same_ticks_do(tmp_path):
    shapes = Shape(37), Shape(37, probed=True)
    stamped, probed = (
        build_timeline(read_capture(write_capture(tmp_path, shape, 200_000)[0])) for shape in shapes
    )
    assert (probed.commands.measure == Measure.SHADER_CLOCK).all() and not probed.notices
    assert abs(probed.commands.start_ns - stamped.commands.start_ns).max() <= 10
    assert abs(probed.commands.end_ns - stamped.commands.end_ns).max() <= 10
