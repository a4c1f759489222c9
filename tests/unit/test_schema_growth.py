"""What lets the model grow: stored names, the migration of format 1, and attributes."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest

import vktrace
from tests.support import timelines
from tests.support.harness import ROOT
from tests.support.perfetto_sql import query
from tests.support.timelines import assert_same
from vktrace.api.timeline import as_timeline
from vktrace.columns import ABSENT, StringTable
from vktrace.errors import VktraceError
from vktrace.formats.stored import codec
from vktrace.formats.stored.check import check
from vktrace.formats.stored.raw import pack
from vktrace.formats.stored.timeline_pb2 import Block, Header, Trace
from vktrace.timeline import notices
from vktrace.timeline.attributes import Choices, with_attributes
from vktrace.timeline.model import TABLES, Category, Measure, Trait
from vktrace.timeline.rows import keep_only
from vktrace.timeline.titles import title_commands


class StoredFile:
    """The messages of a stored timeline, to be changed as another release would write them."""

    def __init__(self, timeline, folder):
        header, *blocks = (zlib.decompress(record.deflated) for record in codec.encode(timeline))
        self.header, self.blocks = Header.FromString(header), list(map(Block.FromString, blocks))
        self.path = folder / "changed.pftrace"

    def names(self, table, column):
        return next(t for t in self.header.tables if t.name == table).enums[column].names

    def put(self, table, column, values):
        (block,) = (block for block in self.blocks if block.table == table)
        stored = next((c for c in block.columns if c.name == column), None)
        stored, packed = stored or block.columns.add(name=column), pack(np.asarray(values))
        stored.first, stored.planes[:] = packed.first, packed.planes

    def load(self, version=codec.VERSION):
        records = [codec.seal(message, version) for message in (self.header, *self.blocks)]
        self.path.write_bytes(Trace(packet=[{"record": r} for r in records]).SerializeToString())
        return vktrace.load(self.path)


@pytest.fixture
def whole():
    return replace(timelines.showcase(), partial=False, notices=[])


@pytest.fixture
def stored(whole, tmp_path):
    return StoredFile(whole, tmp_path)


def test_every_column_of_bytes_says_what_its_numbers_mean():
    """Without `members`, a trace would hold bare numbers that no release could ever change."""
    for name, table in TABLES.items():
        for column, spec in table.specs().items():
            assert bool(spec.members) == (spec.dtype.kind == "u"), f"{name}.{column}"


def test_enums_are_numbered_from_zero_without_gaps():
    """Lists of their names are indexed by value."""
    for table in TABLES.values():
        for spec in table.specs().values():
            if spec.members and not spec.is_flags:
                assert list(spec.value_names) == list(range(len(spec.value_names)))


def test_values_are_matched_by_name_and_not_by_number(whole, stored):
    for name, table in TABLES.items():
        for column, spec in table.specs().items():
            values = getattr(getattr(whole, name), column).astype(np.int64)
            if spec.members and len(values):
                moved = (lambda n: n << 9) if spec.is_flags else (lambda n: 1000 - n)
                stored.put(name, column, moved(values))
                stored.names(name, column).clear()
                stored.names(name, column).update(
                    {moved(n): t for n, t in spec.value_names.items()}
                )
    assert_same(stored.load(), whole)


def test_the_block_size_is_the_files_own(tmp_path, monkeypatch):
    timeline = timelines.workload(20, 3)
    with monkeypatch.context() as patch:
        patch.setattr(codec, "BLOCK_ROWS", 7)
        stored = StoredFile(timeline, tmp_path)
    assert_same(stored.load(), timeline)
    stored.header.block_rows = 0
    with pytest.raises(VktraceError, match="blocks have no size"):
        stored.load()


def test_later_names_that_no_row_uses_change_nothing(whole, stored):
    stored.names("commands", "category")[99] = "gpu_teleport"
    stored.names("commands", "traits")[1 << 12] = "haunted"
    stored.header.tables.add(name="wormholes", rows=0)
    assert_same(stored.load(), whole)


def test_later_flags_columns_and_tables_are_left_out_and_named(whole, stored):
    stored.names("commands", "traits")[1 << 12] = "haunted"
    stored.put("commands", "traits", whole.commands.traits.astype(int) | 1 << 12)
    stored.put("commands", "warps", np.arange(len(whole.commands)))
    stored.header.tables.add(name="wormholes", rows=2)
    stored.blocks.append(Block(table="wormholes"))
    found = stored.load()
    expected = notices.NEWER_PARTS.notice(
        names="commands.traits haunted, commands.warps, wormholes"
    )
    assert_same(found, replace(whole, notices=[expected]))


@pytest.mark.parametrize(
    ("table", "column", "lost_commands"),
    [
        ("commands", "category", 1),
        ("commands", "measure", 1),
        ("submissions", "state", 4),
        ("host", "activity", 0),
    ],
)
def test_rows_of_a_later_kind_are_left_out_and_counted(table, column, lost_commands, whole, stored):
    rows = getattr(whole, table)
    row = whole.submissions.call[0] if table == "host" else 0
    values = getattr(rows, column).copy()
    values[row] = 99
    stored.names(table, column)[99] = "novel"
    stored.put(table, column, values)
    if table == "commands":  # a later kind need not have times
        stored.put(table, "start_ns", np.append(ABSENT, rows.start_ns[1:]))
    found = stored.load()

    check(found)
    assert found.partial
    assert found.notices == [notices.NEWER_ROWS.notice(1, names=f"{table}.{column} novel")]
    assert len(getattr(found, table)) == len(rows) - 1
    assert found.commands.end_ns.tolist() == whole.commands.end_ns[lost_commands:].tolist()
    ran_in = found.commands.start_ns[found.workgroups.command]
    assert ran_in.tolist() == whole.commands.start_ns[whole.workgroups.command].tolist()
    assert (found.submissions.call[0] == ABSENT) == (table == "host")
    assert found.summary().kernels


@pytest.mark.parametrize("column", ["category", "traits"])
def test_a_number_without_a_name_is_damage(column, whole, stored):
    stored.names("commands", column)[64] = "novel"
    stored.put("commands", column, np.full(len(whole.commands), 128))
    with pytest.raises(VktraceError, match=f"damaged.*commands.{column}"):
        stored.load()


def test_ranges_shrink_with_the_rows_that_they_cover(whole):
    kept = keep_only(whole, {"commands": ~np.isin(np.arange(len(whole.commands)), (0, 1, 2))})
    ranges = zip(kept.labels.first_command, kept.labels.last_command, strict=True)
    assert list(ranges) == [(0, 0), (1, 4), (2, 3)]


@pytest.mark.parametrize("seed", range(3))
def test_format_1_needs_no_stored_names(seed, tmp_path):
    timeline = timelines.tangle(seed) if seed else timelines.showcase()
    stored = StoredFile(timeline, tmp_path)
    stored.header.ClearField("block_rows")
    for table in stored.header.tables:
        table.ClearField("enums")
    assert_same(stored.load(version=1), title_commands(replace(timeline, recording_measured=False)))


@pytest.mark.parametrize(("name", "software"), [("llvmpipe (LLVM 15)", True), ("H100", False)])
def test_format_1_tells_a_software_device_by_its_name(name, software, tmp_path):
    timeline = timelines.showcase()
    timeline.devices[0] = replace(timeline.devices[0], name=name)
    assert StoredFile(timeline, tmp_path).load(version=1).devices[0].software is software


def test_a_real_trace_of_format_1_loads_whole(tmp_path):
    """llama.cpp on an H100, in two blocks of commands. The figures are what 0.1.0 reads in it."""
    timeline = vktrace.load(ROOT / "tests/data/llama-h100.pftrace")
    expected = json.loads((ROOT / "tests/data/llama-h100-sums.json").read_text())
    for where, (rows, crc32) in expected.items():
        table, column = where.split(".")
        values = getattr(getattr(timeline, table), column)
        assert (len(values), zlib.crc32(values.tobytes())) == (rows, crc32), where
    assert not timeline.partial
    assert not notices.NEWER_PARTS.is_in(timeline)
    assert_same(StoredFile(timeline, tmp_path).load(), timeline)


@pytest.fixture
def attributed(whole):
    strings, commands = StringTable(whole.strings), whole.commands
    rows = np.flatnonzero((commands.category == Category.GPU_DISPATCH) & commands.timed)[:3]
    bindings = Choices([["a", "b"], ['say "hi"']], np.array([0, 1, ABSENT]))
    commands = with_attributes(commands, strings, rows, flops=np.array([7, ABSENT, 2**40]))
    commands = with_attributes(commands, strings, rows, bindings=bindings)
    commands = with_attributes(commands, strings, rows[:1], share=Choices([0.5], np.array([0])))
    return as_timeline(replace(whole, commands=commands, strings=strings.strings))


@pytest.mark.parametrize(("name", "prefix"), [("run.pftrace", "debug"), ("run.json", "args")])
def test_attributes_reach_both_writers(name, prefix, attributed, tmp_path):
    attributed.save(tmp_path / name)
    assert_same(vktrace.load(tmp_path / name), attributed)
    keys = ("flops", "bindings", "share", "workgroups_x")
    columns = ", ".join(f"extract_arg(arg_set_id, '{prefix}.{key}') as {key}" for key in keys)
    sql = f"select {columns} from slice where category = 'gpu.dispatch' order by ts limit 3"
    (rows,) = query(tmp_path / name, sql)
    assert [tuple(row[key] for key in keys) for row in rows] == [
        (7, '["a","b"]', 0.5, 64),
        (None, '["say \\"hi\\""]', None, 64),
        (2**40, None, None, 64),
    ]


def test_attributes_reach_the_data_frame_of_a_selection(attributed):
    frame = attributed.select(name="blur").dataframe()
    assert frame.bindings[:2].tolist() == [["a", "b"], ['say "hi"']]
    assert (frame.flops.sum(), frame.flops.count(), str(frame.flops.dtype)) == (7, 1, "Int64")
    assert attributed.dataframe().flops.sum() == 7 + 2**40
    assert "attributes" not in frame


def test_equal_attributes_are_stored_once():
    timeline = timelines.workload(100, 40)
    strings, commands = StringTable(), timeline.commands
    rows = np.arange(len(commands))
    with_attributes(commands, strings, rows, lane=rows % 2, nothing=np.full(len(rows), ABSENT))
    assert strings.strings == ['{"lane":0}', '{"lane":1}']


def test_a_notice_is_said_once_and_leaves_the_original_of_a_copy_alone(whole):
    copy = replace(whole)
    for _ in range(2):
        notices.COMMAND_LIMIT.add_to(copy, 3, limit=1000)
    (notice,) = copy.notices
    assert notice.message == "A trace holds at most 1,000 commands a process. Use --duration."
    assert (copy.partial, whole.partial, whole.notices) == (True, False, [])


def test_every_reason_for_a_lost_time_has_a_notice(whole):
    every = whole.commands.of(len(Measure), measure=list(Measure), traits=Trait(0))
    assert set(every.measure[every.lost].tolist()) == set(notices.UNTIMED)
