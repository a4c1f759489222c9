from dataclasses import fields

import numpy as np
import pytest
import typer

from tests.support import timelines
from tests.support.runs import kernel, run_of
from tests.support.timelines import ORIGIN_NS, at
from vktrace.api.summary import summarise
from vktrace.cli.selection import apply_selection, parse_duration_ns
from vktrace.columns import ABSENT
from vktrace.errors import VktraceError
from vktrace.formats.stored.read import read_trace
from vktrace.formats.write import write_trace
from vktrace.timeline.model import Counters, CounterTrack
from vktrace.timeline.select import select
from vktrace.timeline.titles import title_commands
from vktrace.timeline.window import counted_commands

TABLES = ("commands", "submissions", "labels", "host", "workgroups")


def names(timeline, table="commands"):
    return [timeline.strings[name] for name in getattr(timeline, table).name]


def spelled_out(timeline, target, row):
    """A row with every reference followed, so that it compares equal however rows are numbered."""
    table = getattr(timeline, target)
    if row != ABSENT and target == "span_paths":
        return table[row].name, spelled_out(timeline, target, table[row].parent)
    if row == ABSENT or isinstance(table, list):
        return None if row == ABSENT else repr(table[row])
    specs = [spec for spec in fields(table) if not spec.name.endswith("_command")]
    pairs = [(spec.metadata["spec"].refers_to, getattr(table, spec.name)[row]) for spec in specs]
    return tuple(spelled_out(timeline, to, value) if to else value for to, value in pairs)


def assert_part_of(part, whole):
    for name in TABLES:
        rows = [
            {spelled_out(timeline, name, row) for row in range(len(getattr(timeline, name)))}
            for timeline in (part, whole)
        ]
        assert rows[0] <= rows[1], name
    labels = part.labels
    assert (labels.first_command <= labels.last_command).all()
    assert (labels.last_command < len(part.commands)).all()


@pytest.mark.parametrize(
    "choice",
    [
        {"name": "blur"},
        {"name": "vkCmdDraw"},
        {"name": "checkpoint"},
        {"label": "filter"},
        {"span": "epoch"},
        {"span": "step", "name": "reduce", "from_ns": at(400)},
        {"from_ns": at(160), "to_ns": at(430)},
        {"to_ns": at(1)},
        {"from_ns": at(10_000)},
    ],
)
def test_a_selection_is_a_sound_trace_of_unaltered_rows(choice, tmp_path):
    whole = timelines.showcase()
    part = select(whole, **choice)
    assert_part_of(part, whole)
    write_trace(part, tmp_path / "part.pftrace")
    timelines.assert_same(read_trace(tmp_path / "part.pftrace"), part)
    is_window = choice.keys() & {"from_ns", "to_ns"}
    assert summarise(part).notices[-1].kind == ("window" if is_window else "subset")


@pytest.mark.parametrize("seed", range(10))
def test_two_windows_share_out_every_command(seed):
    whole = timelines.tangle(seed)
    middle_ns = int(np.median(whole.commands.start_ns - ORIGIN_NS)) + ORIGIN_NS
    before, after = select(whole, to_ns=middle_ns), select(whole, from_ns=middle_ns)
    begun = [np.array(names(part))[counted_commands(part)].tolist() for part in (before, after)]
    assert sorted(begun[0] + begun[1]) == sorted(names(whole))
    assert_part_of(before, whole)
    assert_part_of(after, whole)


def test_a_label_keeps_its_commands_and_the_calls_around_them():
    part = select(timelines.showcase(), label="filter")
    assert names(part) == ["blur"] * 4
    assert names(part, "host") == ["vkQueueSubmit", "vkWaitForFences"] * 2
    assert part.labels.first_command.tolist() == [0, 0, 2, 2]
    assert [kernel.name for kernel in part.kernels] == ["blur"]


@pytest.mark.parametrize("choice", ["label", "span"])
def test_a_name_that_nothing_has_is_a_pattern(choice):
    whole = timelines.showcase()
    assert names(select(whole, **{choice: "*ilt*"})) == ["blur"] * 4
    with pytest.raises(VktraceError, match=r"give '\*ilt\*' for all .* 'filter'"):
        select(whole, **{choice: "ilt"})
    whole.strings[whole.strings.index("filter")] = "p*"
    assert names(select(whole, **{choice: "p*"})) == ["blur"] * 4  # and not all of `pipeline`


def test_a_span_keeps_what_its_thread_did_inside_it():
    part = select(timelines.showcase(), span="step")
    assert names(part) == ["vkCmdCopyBuffer", "blur", "blur", "reduce"] * 2
    assert names(part, "host") == ["step", "vkQueueSubmit", "vkWaitForFences"] * 2


def test_a_batch_and_its_members_stay_together():
    whole = timelines.showcase()
    assert names(select(whole, from_ns=at(379), to_ns=at(381))) == ["2 commands", "blur", "reduce"]
    assert names(select(whole, name="render pass")) == ["render pass"] + ["vkCmdDraw"] * 3


def test_memory_allocated_before_a_window_still_counts_in_it():
    whole = timelines.showcase()
    whole.counter_tracks = [CounterTrack("allocated", "heap 0", "bytes", 0, 0)]
    whole.counters = Counters.of(3, time_ns=[at(1), at(2), at(600)], track=0, value=[9, 5, 7])
    part = select(whole, from_ns=at(100), to_ns=at(500))
    assert (part.counters.time_ns.tolist(), part.counters.value.tolist()) == ([at(100)], [5])


@pytest.mark.parametrize(
    ("choice", "listed"),
    [("name", "'blur'"), ("label", "'filter', 'pipeline'"), ("span", "'step'")],
)
def test_an_unknown_name_lists_those_that_exist(choice, listed):
    with pytest.raises(VktraceError, match=f"called 'nothing'.*{listed}"):
        select(timelines.showcase(), **{choice: "nothing"})


def test_options_count_from_the_start_of_the_trace():
    whole = timelines.showcase()
    assert names(apply_selection(whole, 550_000, None, "step", None)) == ["blur", "reduce"]
    with pytest.raises(VktraceError, match="lasts 695 µs"):
        apply_selection(whole, 10**9, None, None, None)
    with pytest.raises(VktraceError, match="ends before it begins"):
        apply_selection(whole, 2000, 1000, None, None)


def test_times_take_units():
    texts = ("2", "1.5s", " 200 ms", "40us", "40µs", "7ns", ".5min", "1e-3")
    assert list(map(parse_duration_ns, texts)) == [2e9, 1.5e9, 2e8, 4e4, 4e4, 7, 3e10, 1e6]
    for text in ("", "-1s", "nan", "1e99", "3 weeks", "1,5s"):
        with pytest.raises(typer.BadParameter):
            parse_duration_ns(text)


def test_a_cut_trace_keeps_no_text_of_what_was_cut_away(tmp_path):
    whole = timelines.showcase()
    for choice in {"label": "filter"}, {"from_ns": at(470), "to_ns": at(475)}:
        write_trace(select(whole, **choice), tmp_path / "part.json")
        written = (tmp_path / "part.json").read_text() + repr(read_trace(tmp_path / "part.json"))
        assert "blur" in written
        for text in "reduce", "checkpoint", '"batch":0', "render pass", "graphics queue":
            assert text not in written


def test_a_counter_belongs_to_the_spans_in_which_it_was_set():
    whole = timelines.showcase()  # `loss` is set as each step ends
    assert select(whole, span="step").counters.value.tolist() == [1 << 20, 0.5, -0.25]
    assert [track.name for track in select(whole, label="filter").counter_tracks] == [
        "heap 0 allocated"
    ]


def test_each_title_of_a_shape_picks_its_commands():
    kernels = [kernel("blur", "aa"), kernel("blur", "bb"), kernel("odd (4×1×1)"), kernel("odd")]
    calls = [(0, 10, 4), (0, 20, 8), (1, 40, 4), (0, 80, 4), (2, 160, 2), (3, 320, 64)]
    for timeline in map(title_commands, (run_of(kernels, calls), timelines.showcase())):
        for row in summarise(timeline, "shape").kernels:
            rows = summarise(select(timeline, name=row.title), "shape").kernels
            assert (row.title, row.count) in [(each.title, each.count) for each in rows]
            assert {each.shape for each in rows if each.name == row.name} == {row.shape}
    timeline = title_commands(run_of(kernels, calls))
    assert select(timeline, name="blur (4x1x1)").commands.duration_ns.tolist() == [10, 40, 80]
    with pytest.raises(VktraceError, match=r"no shape of blur is called '9×1×1'.*'8×1×1'"):
        select(timeline, name="blur (9×1×1)")
