import json
import os
from dataclasses import replace

import numpy as np
import pytest

from tests.support import timelines
from tests.support.harness import ROOT, run_vktrace
from tests.support.perfetto_sql import query
from tests.support.runs import kernel, run_of
from tests.support.timelines import ORIGIN_NS
from vktrace.analysis.totals.grouping import GROUPINGS
from vktrace.api.summary import summarise
from vktrace.columns import SortedGroups, number_distinct
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.report.summary_blocks import costliest_kernels
from vktrace.timeline import model
from vktrace.timeline.model import Activity, Category, Measure, Trait
from vktrace.timeline.select import select


def rows(timeline, by="kernel"):
    return {row.title: row for row in summarise(timeline, by).kernels}


def findings(timeline):
    return [finding.kind for finding in summarise(timeline).findings]


@pytest.mark.parametrize("name", ["run.pftrace", "run.json"])
def test_totals_equal_perfettos(name, tmp_path):
    write_trace(timelines.workload(30, 40, kernels=7, label_depth=2, overlap=3), tmp_path / name)
    sums = "select name, count(*) as count, sum(dur) as total from slice where category = '{}'"
    statements = [f"{sums.format(kind)} group by name" for kind in ("gpu.dispatch", "gpu.label")]
    expected = [
        {row["name"]: (row["count"], row["total"]) for row in result}
        for result in query(tmp_path / name, *statements)
    ]
    kernels, labels = (
        json.loads(run_vktrace("summary", tmp_path / name, "--json", "--by", by).stdout)["kernels"]
        for by in ("kernel", "label")
    )
    assert {k["name"]: (k["count"], k["total_ns"]) for k in kernels} == expected[0]
    assert {k["name"]: (k["regions"], k["region_total_ns"]) for k in labels} == expected[1]


@pytest.mark.parametrize("largest", [5, 10**9, 2**62])
def test_grouped_figures_agree_with_numpy(largest):
    random = np.random.default_rng(largest)
    groups, values = random.integers(0, 9, 300) * 2, random.integers(0, largest, 300)
    grouped = SortedGroups(groups, values, 18)
    for share in (0, 0.5, 0.95, 1):
        expected = [np.quantile(values[groups == group], share) for group in range(0, 18, 2)]
        np.testing.assert_allclose(grouped.quantile(share)[::2], expected)
        assert np.isnan(grouped.quantile(share)[1::2]).all()
    _, firsts, numbers = np.unique([groups, values], True, True, axis=1)
    np.testing.assert_array_equal(number_distinct(groups, values)[0], numbers.ravel())
    np.testing.assert_array_equal(number_distinct(groups, values)[1], firsts)


def test_the_first_run_is_in_the_total_but_apart_from_the_rest():
    row = rows(run_of([kernel("a")], [(0, 9000), (0, 10), (0, 30), (0, 20)]))["a"]
    assert (row.count, row.total_ns, row.share) == (4, 9060, 1)
    assert (row.first_ns, row.median_ns, row.p95_ns, row.max_ns) == (9000, 20, 29, 30)
    row = rows(run_of([kernel("a")], [(0, 9000), (0, 10), (0, 30)], invocations=60))["a"]
    assert (row.invocations, row.invocations_per_s) == (180, 3e9)


def test_each_process_has_a_first_run_and_they_share_a_kernel():
    timeline = run_of([kernel("a"), kernel("a")], [(0, 500), (0, 10), (1, 700), (1, 20)])
    timeline.devices *= 2
    timeline.queues.append(model.Queue(1, 0, 0, "queue"))
    timeline.submissions = model.Submissions.of(2, queue=[0, 1])
    timeline.commands.submission = timeline.commands.kernel
    (row,) = summarise(timeline).kernels
    assert (row.count, row.first_ns, row.max_ns) == (4, 700, 20)


def test_kernels_of_one_name_are_told_apart_and_nameless_ones_described():
    kernels = [
        kernel("scale", "11111111", constants={"0": "64"}),
        kernel("scale", "22222222", constants={"0": "128"}),
        kernel(None, "33333333", local_size=(8, 4, 1), identifiers=("weights",)),
    ]
    timeline = run_of(kernels, [(0, 30), (1, 20), (2, 10)])
    assert list(rows(timeline)) == ["scale [11111111]", "scale [22222222]", "kernel 33333333"]
    text = str(summarise(timeline))
    assert all(part in text for part in ("0=128", "local size 8×4×1; identifiers weights"))
    assert "weights; kernel no. 3 to run" in text


def test_batches_and_passes_keep_their_time_to_themselves():
    kernels = rows(timelines.showcase())
    found = {t: (r.count, r.enclosed, r.untimed, r.total_ns) for t, r in kernels.items()}
    assert found["batch: blur, reduce"] == (1, 0, 0, 75_000)
    assert found["reduce"] == (4, 1, 1, 90_000)
    assert found["render pass"] == (1, 0, 0, 140_000)
    assert sum(row.share or 0 for row in kernels.values()) == pytest.approx(1)


def test_draws_have_their_times_wherever_their_pass_is_not_counted():
    timeline = timelines.showcase()
    draw = rows(timeline)["vkCmdDraw"]
    assert (draw.count, draw.untimed, draw.total_ns, draw.share) == (3, 0, 150_000, None)
    assert "share goes to their render pass" in str(summarise(timeline))
    first, _, last = np.flatnonzero(timeline.commands.category == Category.GPU_DRAW)
    timeline.strings += ["around", "inside"]
    names = len(timeline.strings) - 2 + np.arange(2)
    timeline.labels = model.Labels.of(
        2, name=names, first_command=[first - 1, first], last_command=last
    )
    around, inside = (rows(timeline, "label")[name] for name in ("around", "inside"))
    assert (around.total_ns, inside.total_ns, inside.share) == (140_000, 150_000, None)


@pytest.mark.parametrize("by", ["shape", "span", "queue"])
def test_regrouping_keeps_the_total(by):
    timeline = timelines.showcase()
    assert sum(row.total_ns for row in rows(timeline, by).values() if row.share) == 1_001_000


def test_shapes_and_labels():
    timeline = run_of([kernel("a")], [(0, 10, 1), (0, 200, 64), (0, 20, 1), (0, 400, 64)])
    totals = {title: row.total_ns for title, row in rows(timeline, "shape").items()}
    assert totals == {"a (64×1×1)": 600, "a (1×1×1)": 30}
    timeline.strings += ["outer", "inner"]
    first, last = np.array([0, 1, 1]), np.array([2, 1, 2])  # `outer` also lies inside itself
    timeline.labels = model.Labels.of(3, name=[1, 1, 2], first_command=first, last_command=last)
    totals = {title: row.total_ns for title, row in rows(timeline, "label").items()}
    assert totals == {"(no label)": 400, "outer": 230, "inner": 220}
    with pytest.raises(VktraceError, match="kernel, shape, label, span, queue"):
        summarise(timeline, "colour")


def test_busy_time_is_a_union_and_idle_time_is_not_guessed():
    overview = summarise(timelines.showcase()).overview
    assert (overview.wall_ns, overview.gpu_busy_ns, overview.wait_ns) == (695e3, 505e3, 550e3)
    assert (overview.transfer_ns, overview.transfer_bytes) == (60_000, 600_000)
    assert overview.untimed_commands > 0 and overview.gpu_idle_ns is None
    whole = run_of([kernel("a"), kernel("b")], [(0, 50), (1, 70)])
    overview = summarise(whole).overview
    assert (overview.gpu_between_ns, overview.gpu_idle_ns) == (100, 100)
    assert summarise(select(whole, name="b")).overview.gpu_idle_ns is None


def test_counters_are_reported_or_absent():
    summary = summarise(timelines.showcase())
    blur, reduce = (rows(timelines.showcase())[name] for name in ("blur", "reduce"))
    assert blur.invocations_per_s == pytest.approx(3 * 32768 / 218e-6)
    assert blur.statistics["Register Count"] == 40
    assert (reduce.invocations, reduce.invocations_per_s, reduce.tail_share) == (None,) * 3
    assert summary.memory[0].peak_bytes == 1 << 20
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False)) == summary.to_dict()


@pytest.mark.parametrize(("traits", "tail_share"), [(0, 0.8), (Trait.SAMPLED, None)])
def test_one_slow_workgroup_is_a_tail(traits, tail_share):
    timeline = run_of([kernel("a")], [(0, 1000)] * 2, measure=Measure.SHADER_CLOCK, traits=traits)
    offsets_ns = np.tile([[0, 0, 0, 0, 100, 100, 100], [1000, 100, 100, 100, 200, 200, 200]], 2)
    command = np.repeat([0, 1], 7)
    start_ns, end_ns = timeline.commands.start_ns[command] + offsets_ns
    timeline.workgroups = model.Workgroups.of(14, start_ns=start_ns, end_ns=end_ns, command=command)
    row = rows(timeline)["a"]
    assert (row.workgroup_median_ns, row.workgroup_max_ns) == (100, 1000)
    assert (row.tail_share, row.workgroups_sampled) == (tail_share, bool(traits))
    assert findings(timeline) == ([] if traits else ["tail"])


def test_small_synchronous_submits_are_found_and_large_ones_are_not():
    assert findings(timelines.workload(50, 1)) == ["small_submits"]
    assert findings(timelines.workload(50, 200)) == []


def test_the_other_findings():
    timeline = run_of([kernel("used"), kernel("spare")], [(0, 9_000_000), (0, 900), (0, 1000)])
    times = {"start_ns": ORIGIN_NS - 300_000, "end_ns": ORIGIN_NS}
    call = {"thread": 0, "category": Category.HOST_API, "activity": Activity.COMPILE}
    timeline.host = model.HostSlices.of(1, count=1, kernel=1, **call, **times)
    timeline.devices = [replace(timeline.devices[0], validated=True)]
    assert findings(timeline) == ["warm_up", "unused_pipelines", "validation"]
    assert findings(select(timeline, from_ns=0)) == ["validation"]
    categories = [Category.GPU_TRANSFER, Category.GPU_DISPATCH]
    for copy_ns, expected in (2000, ["heavy_transfers"]), (500, []):
        calls = [(0, copy_ns), (1, 1000)]
        assert findings(run_of([kernel("c"), kernel("k")], calls, category=categories)) == expected


@pytest.mark.parametrize("by", GROUPINGS)
def test_a_timeline_with_nothing_timed(by):
    assert "No GPU commands ran." in str(summarise(model.TimelineData(), by))
    untimed = run_of([kernel("a")], [(0, 5)], measure=Measure.NO_TIMESTAMPS)
    summary = summarise(untimed, by)
    assert [(row.untimed, row.median_ns, row.share) for row in summary.kernels] == [(1, None, None)]
    assert summary.overview.gpu_busy_ns is None


def test_the_short_table_accounts_for_the_rest():
    timeline = run_of([kernel(name) for name in "abcd"], [(0, 10), (1, 4000), (2, 30), (3, 20)])
    _, first, rest = costliest_kernels(timeline, limit=1).splitlines()
    assert first.split()[:4] + first.split()[-1:] == ["1", "4.00", "µs", "98.5%", "b"]
    assert rest == "... and 3 more, together 60 ns"


@pytest.mark.parametrize(
    ("traits", "measure", "total"),
    [
        ([0, 1, 1], 0, "together 50 ns of draws inside render passes"),
        ([0, 0, 1], 0, "together 30 ns and 20 ns of draws inside render passes"),
        (0, [0, Measure.ENCLOSED, Measure.INVALID], "with no time of their own"),
    ],
)
def test_the_rest_of_the_short_table_is_never_said_to_take_no_time(traits, measure, total):
    timeline = run_of([kernel(name) for name in "abc"], [(0, 4000), (1, 30), (2, 20)])
    timeline.commands.traits = np.broadcast_to(np.uint8(traits), 3)
    timeline.commands.measure = np.broadcast_to(np.uint8(measure), 3)
    assert f"... and 2 more, {total}" in costliest_kernels(timeline, limit=1).splitlines()


def test_bad_arguments_get_one_line(tmp_path):
    trace = tmp_path / "run.pftrace"
    write_trace(timelines.showcase(), trace)
    before = trace.read_bytes()
    for arguments, cause in [
        ((tmp_path / "gone",), "No such file"),
        ((trace, "--label", "filtr"), "the trace has 'filter'"),
        ((trace, "--html", trace), "would overwrite"),
        ((trace, "--html", tmp_path / "no/page.html"), "cannot write"),
    ]:
        done = run_vktrace("summary", *arguments, status=2)
        assert not done.stdout and cause in done.stderr
    assert trace.read_bytes() == before


@pytest.mark.parametrize("by", ["count", "max", "bytes"])
def test_a_span_argument_may_have_the_name_of_a_column(by):
    timeline = run_of([kernel("blur")], [(0, 1000)] * 7, bytes=4096)
    timeline.strings.append(json.dumps({by: 16}))
    timeline.span_arguments = model.SpanArguments.of(1, args=1, first_command=0, last_command=6)
    lines = [line.split() for line in str(summarise(timeline, by)).splitlines()]
    assert ["count", "total", "share", "median", "p95", "max", "first", by] in lines
    assert ["bytes", by] in lines and ["28.0", "KiB", f"{by}=16"] in lines


def test_json_takes_a_path_that_is_not_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    write_trace(timelines.showcase(), trace := folder / "run.pftrace")
    summary = json.loads(run_vktrace("summary", trace, "--shaders", folder, "--json").stdout)
    assert "caf\N{REPLACEMENT CHARACTER}" in summary["notices"][-1]["message"]
    diff = json.loads(run_vktrace("diff", trace, trace, "--json", status=2).stdout)
    assert "caf\N{REPLACEMENT CHARACTER}" in diff["problems"][0]


def test_a_nameless_kernel_is_known_by_the_innermost_label_of_its_first_run():
    kernels = [kernel(None, digit * 8) for digit in "1234"]
    timeline = run_of(kernels, [(0, 40), (1, 30), (2, 20), (3, 10), (0, 5)])
    timeline.strings += ["frame", "solve", "same rows", "later"]
    timeline.labels = model.Labels.of(
        4,
        name=len(timeline.strings) - 4 + np.arange(4),
        first_command=[0, 1, 1, 4],
        last_command=[2, 2, 2, 4],
    )
    for by in "kernel", "shape":
        found = [row.first_label for row in rows(timeline, by).values()]
        assert found == ["frame", "same rows", "same rows", None]
    assert "kernel 11111111  first ran in frame" in str(summarise(timeline))


def test_a_label_that_repeats_its_kernels_name_is_passed_over():
    timeline = run_of([kernel("mul")], [(0, 40)])
    timeline.strings += ["ffn_up", "mul (8,1,1)"]
    timeline.labels = model.Labels.of(2, name=[1, 2], first_command=0, last_command=0)
    assert rows(timeline)["mul"].first_label == "ffn_up"


def test_the_columns_of_0_1_0_keep_their_places():
    """Scripts may read the CSV by position, so new columns go after that release's last."""
    columns = list(summarise(timelines.showcase()).to_dict()["kernels"][0])
    assert columns[35:38] == ["order", "first_label", "fallback"]


def test_the_manual_names_every_key_of_a_row():
    manual = (ROOT / "docs/json.md").read_text()
    row = summarise(timelines.showcase()).to_dict()["kernels"][0]
    assert [key for key in row if f"`{key}`" not in manual] == []


def test_the_span_table_says_that_it_goes_by_submits():
    for by in GROUPINGS:
        assert ("open at its submit" in str(summarise(timelines.showcase(), by))) == (by == "span")


def test_an_ascii_terminal_loses_no_unit_and_no_name(tmp_path, monkeypatch):
    write_trace(run_of([kernel("flou é")], [(0, 40_000)] * 3), tmp_path / "run.pftrace")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    text = run_vktrace("summary", tmp_path / "run.pftrace", "--by", "shape").stdout
    assert "40.0 us" in text and r"flou \xe9 (8x1x1)" in text and "?" not in text
    result = json.loads(run_vktrace("summary", tmp_path / "run.pftrace", "--json").stdout)
    assert result["kernels"][0]["name"] == "flou é"
