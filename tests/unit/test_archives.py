"""Traces in zips, as CI systems hand them out, and traces that were joined."""

import gzip
import io
import os
import zipfile
from pathlib import Path

import pytest

import vktrace
from tests.support import timelines
from vktrace.analysis.diff.cases import find_cases
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace

TIMELINE = timelines.showcase()


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    for name in "run.pftrace", "run.json", "run.json.gz":
        write_trace(TIMELINE, folder / name)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, inside=""):
        (tmp_path / "artifact").write_bytes(content)
        return vktrace.load(tmp_path / "artifact" / inside)

    return load


@pytest.mark.parametrize("name", ["run.pftrace", "run.json", "run.json.gz"])
def test_a_trace_in_a_zip_reads_like_the_file(name, traces, load):
    trace = traces[name]
    others = {
        "archive/": b"",
        "archive/log.txt": b"\n\nran",
        "archive/results.json": b'{"passed": 3}',
        "archive/system.pftrace": b"\n\x04\x40\x01\x50\x01" * 9,
        "archive/empty.gz": b"\x1f\x8b",
        f"__MACOSX/archive/._{name}": b"\0\5\26\7",
    }
    for content in (
        zipped({name: trace}),
        zipped({"renamed": trace}, zipfile.ZIP_STORED),
        zipped(others | {f"archive/{name}": trace}),
        zipped({"traces.zip": zipped({name: trace}), "log.txt": b""}),
    ):
        timelines.assert_same(load(content), TIMELINE)


def test_a_zip_may_come_through_a_pipe(traces):
    read_end, write_end = os.pipe()
    with os.fdopen(write_end, "wb") as pipe:
        pipe.write(zipped({"run.pftrace": traces["run.pftrace"]}))
    timelines.assert_same(vktrace.load(f"/dev/fd/{read_end}"), TIMELINE)
    os.close(read_end)


def test_one_of_several_traces_is_named_by_its_path_in_the_zip(traces, load):
    content = zipped({"a/run.json": traces["run.json"], "b\\run.pftrace": traces["run.pftrace"]})
    with pytest.raises(VktraceError, match=r"2 traces.*artifact/a/run.json.*artifact/b/run.pft"):
        load(content)
    for inside in "a/run.json", "b/run.pftrace", "b":
        timelines.assert_same(load(content, inside), TIMELINE)


def test_each_refusal_of_a_zip_names_its_cause(traces, load):
    whole = zipped({"run.pftrace": traces["run.pftrace"]})
    entry = whole.index(b"PK\1\2")
    for content, cause in (
        (zipped({}), "holds no vktrace trace"),
        (zipped({"a.txt": b"a", "b.json": b"{}"}), "holds no vktrace trace"),
        (zipped({"run.pftrace": b""}), "is empty"),
        (whole[:-100], "zip is damaged"),
        (whole[: entry + 8] + b"\1" + whole[entry + 9 :], "needs a password"),
        (whole[: entry + 10] + b"\x09" + whole[entry + 11 :], "unknown way"),
    ):
        with pytest.raises(VktraceError, match=cause):
            load(content)


def test_no_damage_to_a_zip_gives_a_traceback_or_another_timeline(traces, load):
    whole = zipped({"run.pftrace": traces["run.pftrace"], "log.txt": b"ran"})
    for place in [
        *range(0, 60),
        *range(60, len(whole) - 160, 97),
        *range(len(whole) - 160, len(whole)),
    ]:
        try:
            found = load(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        except VktraceError:
            continue
        if not found.partial or len(found.notices) == len(TIMELINE.notices):
            timelines.assert_same(found, TIMELINE)


def test_joined_traces_are_refused(traces, load):
    packets, text = traces["run.pftrace"], traces["run.json"]
    for content in (
        packets + packets,
        text + text,
        packets + text,
        text + packets,
        packets[:-50] + packets,
        traces["run.json.gz"] * 2,
        gzip.compress(packets) * 2,
        zipped({"all.pftrace": packets * 3}),
    ):
        with pytest.raises(VktraceError, match="several traces, joined"):
            load(content)
    timelines.assert_same(load(packets + b"\n\x04\x40\x01\x50\x01" * 9), TIMELINE)


@pytest.mark.parametrize(
    ("files", "side", "expected"),
    [
        ({"a.zip": ["run.pftrace", "results.json"]}, "a.zip", {"": 1}),
        ({"a.zip": ["archive/base/1.pftrace", "archive/base/2.pftrace"]}, "a.zip", {"": 2}),
        ({"a.zip": ["t/x/1.pftrace", "t/x/2.pftrace", "t/y/1.pftrace"]}, "a.zip", {"x": 2, "y": 1}),
        ({"a.zip": ["base/1.pftrace", "base/2.pftrace", "new/1.pftrace"]}, "a.zip/base", {"": 2}),
        ({"a.zip": ["1.zip", "2.zip", "3.zip"]}, "a.zip", {"": 3}),
        ({"d/1.zip": ["t/run.pftrace"], "d/2.zip": ["t/run.pftrace"]}, "d", {"": 2}),
        (
            {"d/a.zip": ["x/1.pftrace", "y/1.pftrace"], "d/logs.zip": ["a.txt"]},
            "d",
            {"x": 1, "y": 1},
        ),
        ({f"d/{n}.zip": ["1.pftrace", "2.pftrace"] for n in "xy"}, "d", {"x": 2, "y": 2}),
        ({f"d/x/{n}.zip": ["run.pftrace"] for n in "12"}, "d", {"x": 2}),
    ],
)
def test_a_zip_stands_for_a_trace_or_a_folder_in_a_diff(files, side, expected, traces, tmp_path):
    contents = {".pftrace": traces["run.pftrace"], ".zip": zipped({"run": traces["run.json"]})}
    for name, members in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(
            zipped({m: contents.get(Path(m).suffix, b"{}") for m in members})
        )
    cases, _ = find_cases(tmp_path / side, tmp_path / side)
    assert {name: len(runs) for name, runs in cases.items()} == expected
    for runs in cases.values():
        timelines.assert_same(vktrace.load(runs[-1]), TIMELINE)


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_are_read_right_from_a_zip_that_names_no_encoding(encoding, traces, load):
    raw = "größe.pftrace".encode(encoding)
    stand_in = "x" * len(raw)
    content = zipped({stand_in: traces["run.pftrace"]}).replace(stand_in.encode(), raw)
    timelines.assert_same(load(content, "größe.pftrace"), TIMELINE)


def test_a_lone_folder_in_a_zip_is_a_case_if_the_other_side_has_it(traces, tmp_path):
    trace = traces["run.pftrace"]
    (tmp_path / "a.zip").write_bytes(zipped({"x/1.pftrace": trace}))
    (tmp_path / "b.zip").write_bytes(zipped({"x/1.pftrace": trace, "y/1.pftrace": trace}))
    sides = find_cases(tmp_path / "a.zip", tmp_path / "b.zip")
    assert [list(cases) for cases in sides] == [["x"], ["x", "y"]]
