"""The stored Timeline: whole, as users save it, and damaged."""

import base64
import contextlib
import gzip
import json
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from google.protobuf import descriptor_pb2

from tests.support import timelines
from tests.support.harness import ROOT
from tests.support.timelines import assert_same, holds
from vktrace.columns import ABSENT
from vktrace.errors import VktraceError
from vktrace.formats.stored import codec, read, timeline_pb2
from vktrace.formats.stored.check import check
from vktrace.formats.stored.read import read_trace
from vktrace.formats.stored.timeline_pb2 import Block, Header, Record
from vktrace.formats.write import write_trace
from vktrace.timeline import model, notices
from vktrace.timeline.model import TimelineData

NAMES = ["run.pftrace", "run.json", "run.json.gz"]


@pytest.fixture
def written(tmp_path):
    def write(timeline, name):
        write_trace(timeline, tmp_path / name)
        return (tmp_path / name).read_bytes()

    return write


@pytest.fixture
def load(tmp_path):
    def from_bytes(content):
        (tmp_path / "saved.txt").write_bytes(content)
        return read_trace(tmp_path / "saved.txt")

    return from_bytes


def opened(timeline):
    """The header and the blocks, to be changed and sealed again."""
    header, *blocks = (zlib.decompress(record.deflated) for record in codec.encode(timeline))
    return [Header.FromString(header), *map(Block.FromString, blocks)]


def trace_of(records):
    return timeline_pb2.Trace(packet=[{"record": record} for record in records]).SerializeToString()


def sealed(messages):
    return trace_of(map(codec.seal, messages))


@pytest.mark.parametrize("name", NAMES)
def test_round_trip(name, written, load):
    changing = timelines.workload(3, 50_000)
    changing.commands.bytes = np.repeat([5, 5, 2**62], 50_000)
    changing.commands.invocations = np.repeat(
        [9, ABSENT], [codec.BLOCK_ROWS, 150_000 - codec.BLOCK_ROWS]
    )
    for timeline in (
        TimelineData(),
        timelines.showcase(),
        timelines.tangle(0, reach=2**61),
        changing,
    ):
        assert_same(load(written(timeline, name)), timeline)


def test_files_as_users_save_them(written, load):
    timeline = timelines.showcase()
    text = written(timeline, "run.json")
    document = json.loads(text)
    pretty = json.dumps(document, indent=2, sort_keys=True)
    for content in (
        gzip.compress(written(timeline, "run.pftrace")),
        gzip.compress(text[:1000]) + gzip.compress(text[1000:]),
        pretty.encode(),
        pretty.replace("\n", "\r\n").encode("utf-8-sig"),
        pretty.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff{text.decode()}".encode("utf-16-be"),
        pretty.replace("/", "\\/").encode(),
        text.replace(b"+", rb"\u002B"),
        text.replace(b"=", rb"\u003d"),
        b"\n" + text,
        json.dumps(dict(reversed(document.items()))).encode(),
    ):
        assert_same(load(content), timeline)


@pytest.mark.parametrize("name", ["version-1.pftrace", "version-1.json.gz"])
def test_version_1_opens_for_ever(name):
    """Never rewrite these files: they stand for the traces that users have kept."""
    timeline = read_trace(ROOT / "tests" / "data" / name)
    assert [notice.kind for notice in timeline.notices] == ["device_lost"]
    # A reader skips what it does not know, so a renamed field would pass for a default.
    front = timeline_pb2.Trace.FromString((ROOT / "tests/data/version-1.pftrace").read_bytes())
    header = Header.FromString(zlib.decompress(front.packet[0].record.deflated))
    for field, packed in header.fields.items():
        found = msgspec.msgpack.decode(msgspec.msgpack.encode(getattr(timeline, field)))
        kept = msgspec.msgpack.decode(packed)
        assert holds(found[: len(kept)] if field == "strings" else found, kept), field
    assert timeline.kernels[0].statistics == {"Register Count": 40, "Occupancy": 0.75}
    assert (timeline.devices[1].clock_error_ns, timeline.dropped_commands) == (25_000, 7)
    assert timeline.counters.value.tolist() == [1 << 20, 0.5, -0.25]
    stored_columns = json.loads((ROOT / "tests" / "data" / "version-1-columns.json").read_text())
    # Commands are given their titles, which are added to the strings.
    titled = zip(timeline.commands.name, stored_columns.pop("commands.name"), strict=True)
    titles = {timeline.strings[old]: timeline.strings[new] for new, old in titled if new != old}
    assert titles.pop("render pass").startswith("pass: ")
    assert titles == {"2 commands": "batch: blur, reduce"}
    for where, values in stored_columns.items():
        table, column = where.split(".")
        assert getattr(getattr(timeline, table), column).tolist() == values, where


def test_later_additions_are_skipped_and_earlier_gaps_get_defaults(load):
    timeline = timelines.showcase()
    header, *blocks = opened(timeline)
    header.fields["novelty"] = b"\x01"
    header.fields["processes"] = msgspec.msgpack.encode(
        [vars(p) | {"uid": 0} for p in timeline.processes]
    )
    del header.fields["dropped_commands"]
    header.tables.add(name="rays", rows=2)
    next(column for column in blocks[1].columns if column.name == "invocations").name = "warps"
    timeline.commands.invocations = np.full(len(timeline.commands), ABSENT)
    found = load(sealed([header, *blocks, Block(table="rays")]))
    assert "novelty, commands.warps, rays" in found.notices.pop().message
    assert_same(found, replace(timeline, dropped_commands=0))


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_trace_gives_the_rows_before_the_cut(name, written, load, monkeypatch, tmp_path):
    monkeypatch.setattr(codec, "BLOCK_ROWS", 64)
    timeline = timelines.workload(200, 3, label_depth=2)
    content = written(timeline, name)
    outcomes = []
    for size in np.geomspace(1, len(content) - 1, 120).astype(int):
        try:
            found = load(content[:size])
        except VktraceError:
            outcomes.append("refused")
            continue
        outcomes.append("partial" if found.partial else "whole")
        if not found.partial:
            assert_same(found, timeline)
            continue
        (notice,) = found.notices
        assert "cut short" in notice.message
        assert notice.count == timelines.slice_count(timeline) - timelines.slice_count(found)
        assert (found.commands.end_ns == timeline.commands.end_ns[: len(found.commands)]).all()
        write_trace(found, tmp_path / "again.pftrace")
    assert list(dict.fromkeys(outcomes)) == ["refused", "partial", "whole"]
    assert outcomes == sorted(outcomes, key=["refused", "partial", "whole"].index)


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, size = random.integers(len(content)), random.choice([0, 1, 1, 1, 1, 9])
        content[at : at + size] = random.bytes(random.choice([size, size, size, 1]))
    return bytes(content)


@pytest.mark.parametrize("name", NAMES)
def test_corruption_never_passes_for_a_whole_trace(name, written, load):
    timeline, random = replace(timelines.showcase(), partial=False), np.random.default_rng(1)
    content, noticed = written(timeline, name), 0
    for _ in range(500):
        try:
            found = load(mutated(content[:4500], random) + content[4500:])
        except VktraceError:
            noticed += 1
            continue
        noticed += found.partial
        if not found.partial:
            assert_same(found, timeline)
    assert noticed > 200


def test_whatever_is_accepted_can_be_written_again(load, tmp_path):
    """These mutations get a right checksum, and so reach the checks behind it."""
    messages, random, accepted = opened(timelines.showcase()), np.random.default_rng(2), 0
    records = list(map(codec.seal, messages))
    for trial in range(700):
        row = random.integers(len(messages)) * (trial % 3 > 0)
        raw = mutated(messages[row].SerializeToString(deterministic=True), random)
        deflated = zlib.compress(raw)
        crc32 = zlib.crc32(deflated, codec.VERSION)
        record = Record(version=codec.VERSION, crc32=crc32, size=len(raw), deflated=deflated)
        found = None
        with contextlib.suppress(VktraceError):
            found = load(trace_of([*records[:row], record, *records[row + 1 :]]))
        if found and not notices.DAMAGED.is_in(found):
            accepted += 1
            write_trace(found, tmp_path / NAMES[trial % 2])
    assert accepted > 30


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ("commands.submission", ABSENT),
        ("commands.kernel", 2),
        ("commands.parent", 5),
        ("commands.category", model.Category.HOST_API),
        ("commands.measure", 99),
        ("commands.start_ns", ABSENT),
        ("commands.bytes", -2),
        ("submissions.wait", 1000),
        ("submissions.state", 9),
        ("submissions.end_ns", 5),
        ("host.thread", 3),
        ("host.end_ns", 2**63 - 1),
        ("labels.name", -7),
        ("workgroups.command", 17),
        ("counters.value", np.nan),
    ],
)
def test_impossible_values_are_refused(where, value, load):
    timeline = timelines.showcase()
    table, column = where.split(".")
    getattr(getattr(timeline, table), column)[0] = value
    with pytest.raises(VktraceError, match="damaged"):
        load(trace_of(codec.encode(timeline)))


@pytest.mark.parametrize(
    "change",
    [
        {"threads": [model.Thread(2, 1, "")] * 3},
        {"queues": [model.Queue(ABSENT, 0, 0, "")] * 3},
        {"processes": [model.Process(2**64 - 1, "")] * 2},
        {"span_paths": [model.SpanPath("a", 1), model.SpanPath("b", 0)]},
        {"strings": [1]},
    ],
)
def test_impossible_lists_are_refused(change, load):
    check(timelines.showcase())
    with pytest.raises(VktraceError, match="damaged"):
        load(trace_of(codec.encode(replace(timelines.showcase(), **change))))


def test_each_refusal_names_its_cause(load, tmp_path):
    huge = codec.seal(Header())
    huge.size = 1 << 40
    for content, cause in (
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "git lfs pull"),
        (b"BZh91AY&SY an archive", "not a vktrace trace"),
        (b"\n\x04\x40\x01\x50\x01" * 9, "not a vktrace trace"),
        (b'{"traceEvents": []}', 'JSON with no "storedTimeline"'),
        (rb'{"storedTimeline": ["\x"]}', "cannot be decoded"),
        (rb'{"storedTimeline": ["\ud800"]}', "cannot be decoded"),
        (b"\x1f\x8b" + bytes(30), "gzip stream is corrupt"),
        (trace_of([codec.seal(Header(), version=3)]), "version 3.*Upgrade"),
        (sealed([Header(tables=[{"name": "host", "rows": 1 << 60}])]), "limit is 250,000,000"),
        (trace_of([huge]), "bytes of names, and the limit"),
        (b"\n\xff\xff\xff\xff\x7f" + trace_of([huge])[2:], "over the limit of 200 MiB"),
    ):
        with pytest.raises(VktraceError, match=cause):
            load(content)
    for path, cause in (tmp_path / "missing", "No such file"), (tmp_path, "Is a directory"):
        with pytest.raises(VktraceError, match=cause):
            read_trace(path)


def test_decompression_stops_at_the_limits(load, monkeypatch):
    monkeypatch.setattr(read, "MAX_SEARCH_BYTES", 2 << 20)
    monkeypatch.setattr(codec, "MAX_RECORD_BYTES", 2 << 20)
    gigabytes = gzip.compress(b"A" * (1 << 22)) * 2000
    deflated = zlib.compress(bytes(1 << 24))
    liar = Record(version=1, crc32=zlib.crc32(deflated, 1), size=10, deflated=deflated)
    for content, cause in (
        (gigabytes, "not a vktrace trace"),
        (gzip.compress(b'{"a":"') + gigabytes, "in its first 2 MiB"),
        (gzip.compress(b'{"storedTimeline":["') + gigabytes, "over the limit"),
        (trace_of([liar]), "not of its stated size"),
        (b'{"storedTimeline":["%b"]}' % base64.b64encode(liar.SerializeToString()), "stated size"),
    ):
        with pytest.raises(VktraceError, match=cause):
            load(content)


def test_the_reader_does_without_perfetto():
    code = "import sys, vktrace.formats.stored.read; print('perfetto' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"False\n"


def test_the_generated_module_matches_the_proto(tmp_path):
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Ivktrace/formats/stored=proto"]
    subprocess.run(
        [*command, f"-o{tmp_path}/set", "vktrace/formats/stored/timeline.proto"],
        cwd=ROOT,
        check=True,
    )
    (compiled,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in compiled.message_type:
        for kind in message, *message.nested_type:
            for field in kind.field:
                field.ClearField("json_name")
    assert compiled == descriptor_pb2.FileDescriptorProto.FromString(
        timeline_pb2.DESCRIPTOR.serialized_pb
    )
    assert "Protobuf Python Version: 6.31.1" in Path(timeline_pb2.__file__).read_text()
