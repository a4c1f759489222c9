"""The file that a trace is written to: its name, its size, and what a failure leaves."""

import gzip
import json
import os
import resource
import stat

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pf

from tests.support import timelines
from tests.support.perfetto_sql import query
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.timeline.model import TimelineData
from vktrace.timeline.window import extent_ns


def test_the_name_picks_the_format(tmp_path):
    timeline = timelines.showcase()
    for name in "a.JSON", "a.Json.GZ", "a.pftrace", "a.pftrace.gz", "json":
        write_trace(timeline, tmp_path / name)
    plain = (tmp_path / "a.JSON").read_bytes()
    assert json.loads(plain)["otherData"]["origin_ns"] == str(extent_ns(timeline)[0])
    assert gzip.decompress((tmp_path / "a.Json.GZ").read_bytes()) == plain
    packets = (tmp_path / "a.pftrace").read_bytes()
    assert (tmp_path / "json").read_bytes() == packets
    assert gzip.decompress((tmp_path / "a.pftrace.gz").read_bytes()) == packets
    for name in "a.Json.GZ", "a.pftrace.gz":
        assert query(tmp_path / name, "select count(*) as n from flow") == [[{"n": 8}]]


@pytest.mark.parametrize("shape", [(10, 10_000), (40_000, 1), (10, 10_000, 3000, 32, 50)])
def test_size_and_progress(shape, tmp_path):
    timeline, path, fractions = timelines.workload(*shape), tmp_path / "run.pftrace", []
    write_trace(timeline, path, fractions.append)
    assert path.stat().st_size < 50 * timelines.slice_count(timeline)
    assert (
        max(len(p.compressed_packets) for p in pf.Trace.FromString(path.read_bytes()).packet)
        < 512_000
    )
    assert len(fractions) > 5 and fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize("name", ["run.pftrace", "run.json", "run.json.gz"])
def test_a_failed_write_leaves_the_old_file(name, tmp_path):
    def interrupt(fraction):
        raise KeyboardInterrupt

    path, timeline = tmp_path / name, timelines.workload(10, 5000)
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_trace(timeline, path, interrupt)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(VktraceError, match=f"Cannot write .*{name}: File too large"):
            write_trace(timeline, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]


def test_bad_places(tmp_path):
    for path, cause in (tmp_path / "no" / "run", "No such file"), (tmp_path, "Is a directory"):
        with pytest.raises(VktraceError, match=cause):
            write_trace(TimelineData(), path)


def test_links_pipes_and_modes_survive(tmp_path):
    link, target, pipe = tmp_path / "link", tmp_path / ("t" * 255), tmp_path / "pipe"
    link.symlink_to(target.name)
    umask = os.umask(0o027)
    try:
        write_trace(timelines.showcase(), link)
    finally:
        os.umask(umask)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o640
    target.chmod(0o600)
    write_trace(timelines.showcase(), link)
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_trace(timelines.showcase(), pipe)
        assert pipe.is_fifo() and reader.read() == target.read_bytes()
