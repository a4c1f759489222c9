"""The Timeline that a Tracer and `load` give."""

import sys

import numpy as np
import pytest

import vktrace
from tests.support.scripts import Scripts, kernel_runs

SOURCE = """
    with Tracer("run.pftrace") as tracer:
        rig = Rig()
        sequence = rig.device.sequence("both")
        with span("<b>first</b>"):
            rig.add(sequence, 0)
        with sequence.label("rest"):
            rig.add(sequence, 1, 2).download(rig.x)
        for name in "warm", "timed", "timed":
            with span(name):
                sequence.eval()
        vktrace.counter("loss", 0.5)
    assert tracer.timeline.summary().to_dict() == vktrace.load("run.pftrace").summary().to_dict()
"""


@pytest.fixture(scope="module")
def timeline(tmp_path_factory):
    scripts = Scripts(tmp_path_factory.mktemp("timeline"))
    scripts.run(SOURCE)
    return scripts.load("run.pftrace")


def test_selections_are_timelines(timeline):
    assert timeline.commands.start_ns.dtype == np.int64
    assert kernel_runs(timeline.select(name="<b>first</b>")) == ["<b>first</b>"] * 3
    assert len(timeline.select(label="rest").select(span="timed").commands) == 6
    assert len(timeline.select(from_ns=timeline.submissions.submit_ns[2]).commands) == 4
    rows = timeline.summary("span").kernels
    assert {row.name: row.count for row in rows} == {"warm": 4, "timed": 8}


@pytest.mark.parametrize("name", ["cut.pftrace", "cut.json", "cut.json.gz"])
def test_save_and_load(timeline, tmp_path, name):
    cut = timeline.select(span="timed")
    cut.save(str(tmp_path / name))
    assert vktrace.load(str(tmp_path / name)).list_submissions() == cut.list_submissions()
    with pytest.raises(vktrace.VktraceError, match="does not exist"):
        cut.save(tmp_path / "nowhere" / name)


def test_data_frames_hold_names_and_no_stand_in_numbers(timeline):
    frame = timeline.dataframe()
    assert list(frame.category[:4]) == ["gpu.dispatch"] * 3 + ["gpu.transfer"]
    assert frame.name[0] == frame.kernel[0] == "<b>first</b>"
    assert frame.bytes.isna().sum() == 9 and frame.bytes.sum() == 3 * 256
    assert list(frame.duration_ns) == list(timeline.commands.duration_ns)
    assert list(timeline.dataframe("submissions").span) == ["warm", "timed", "timed"]
    assert "loss" in set(timeline.dataframe("counters").track)
    for table in ("labels", "host", "workgroups"):
        assert len(timeline.dataframe(table)) == len(getattr(timeline, table))
    assert vktrace.Timeline().dataframe().empty
    with pytest.raises(vktrace.VktraceError, match="no table"):
        timeline.dataframe("strings")


def test_a_data_frame_without_pandas_names_the_remedy(timeline, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(vktrace.VktraceError, match="pip install pandas"):
        timeline.dataframe()


def test_it_shows_briefly_and_keeps_text_as_text(timeline):
    assert repr(timeline).startswith("<Timeline of 12 commands, 3 submissions")
    html = timeline._repr_html_()
    assert "<table" in html and "<img" in html and "<b>" not in html


def test_a_tracer_does_not_take_in_the_time_before_it_began(tmp_path):
    Scripts(tmp_path).run("""
        import time
        vktrace.enable()
        rig = Rig()
        sequence = rig.add(rig.device.sequence(), 0)  # its command buffer stays open
        time.sleep(0.3)
        began_ns = time.monotonic_ns()
        with Tracer("run.json") as tracer:
            sequence.eval()
        lasted_ns = time.monotonic_ns() - began_ns
        for timeline in tracer.timeline, vktrace.load("run.json"):
            overview = timeline.summary().overview
            assert overview.commands == 1 and overview.record_ns <= overview.wall_ns <= lasted_ns
    """)


def test_the_gpu_is_not_idle_while_the_driver_compiles_a_first_dispatch(tmp_path):
    """Lavapipe compiles after a submission's first timestamp, and before the shader's own."""
    Scripts(tmp_path).run("""
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
        with Tracer() as tracer:
            Rig().sequence(0).eval()
        commands, submissions = tracer.timeline.commands, tracer.timeline.submissions
        (shader_start_ns,) = commands.start_ns[commands.kernel >= 0]
        compiling_ns = shader_start_ns - submissions.start_ns[-1]
        assert tracer.timeline.gpu_time().between_ns >= compiling_ns > 500_000
    """)


def test_reading_an_open_tracer_keeps_no_records_in_memory(scripts):
    scripts.run("""
        import gc
        from vktrace.capture.reader import ProcessCapture
        gc.disable()
        with Tracer() as tracer:
            Rig().sequence(0).eval()
            assert len(tracer.timeline.kernels)
            assert not any(type(each) is ProcessCapture for each in gc.get_objects())
    """)
