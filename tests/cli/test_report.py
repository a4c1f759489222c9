"""Users' text stays text in every output, and the page renders in a real browser."""

import base64
import csv
import html
import io
import json
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_rgb

from tests.support import timelines
from tests.support.browser import chromium
from tests.support.harness import run_vktrace
from tests.support.runs import kernel, run_of
from tests.support.simulation import Program
from vktrace.analysis.steps.analysis import analyse_steps
from vktrace.analysis.steps.parts import Part
from vktrace.api.summary import summarise
from vktrace.formats.write import write_trace
from vktrace.report.page import html_report, notebook_html
from vktrace.report.pictures.lanes import CELLS, LANE_PIXELS
from vktrace.report.pictures.one_step import step_figure
from vktrace.report.pictures.step_times import step_times_figure
from vktrace.report.pictures.style import HIDDEN_COLOUR, PART_COLOURS
from vktrace.report.pictures.whole_run import whole_run_figure
from vktrace.text import printable
from vktrace.timeline.model import Notice, TimelineData

HOSTILE = [
    "<script>ran=1</script>",
    '"><img src=x onerror=ran=1>',
    "$\\frac{1$ and $x$",
    "=1+1;@SUM(A1)",
    "a|b `c` **d** [e](f) @g #1",
    "_h_ &amp; :tada: {title}",
    "\x1b[2J[bold]red\nline\u202e",
    "模糊 \uffff",
]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    calls = [(number, 1000 * (20 - number)) for number in range(len(HOSTILE))] * 3
    path = tmp_path_factory.mktemp("report") / "<i>run.pftrace"
    write_trace(run_of([kernel(name, "1a2b3c4d") for name in HOSTILE], calls), path)
    return path


def texts_of_pictures(page):
    pictures = map(base64.b64decode, re.findall(r'base64,([^"]+)', page))
    return [{"".join(node.itertext()) for node in ElementTree.XML(svg).iter()} for svg in pictures]


def test_terminal_and_json(trace):
    for arguments in ("summary", trace), ("diff", trace, trace):
        text = run_vktrace(*arguments).stdout
        assert "\x1b" not in text and all(f"  {printable(name)}\n" in text for name in HOSTILE)
        kernels = json.loads(run_vktrace(*arguments, "--json").stdout)["kernels"]
        assert {row["name"] for row in kernels} == set(HOSTILE)


@pytest.mark.parametrize("separator", ",;")
def test_csv_holds_no_formula(trace, separator):
    text = run_vktrace("summary", trace, "--csv").stdout
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["name"].replace("'", "") for row in rows] == list(map(printable, HOSTILE))
    assert rows[0]["total_ns"] == "60000"


def test_markdown_holds_no_markup(trace):
    markdown = run_vktrace("diff", trace, trace, "--markdown").stdout
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    tags = " ".join(sorted(set(re.findall(r"<(\w+)", page))))
    assert tags == "code h4 li table tbody td th thead tr ul"
    cells = {
        html.unescape(cell) for cell in re.findall(r">(?:<code>)?([^<]*)(?:</code>)?</td>", page)
    }
    assert set(map(printable, HOSTILE)) <= cells


def test_the_page_renders_by_itself(trace, tmp_path):
    page = tmp_path / "report.html"
    done = run_vktrace("summary", trace, "--html", page)
    assert done.stderr.splitlines()[-1] == f"vktrace: wrote {page}"
    assert "Warning" not in done.stderr
    with chromium() as browser:
        tab = browser.visit(page.as_uri())
        browser.wait_for(tab, "document.images.length && document.readyState == 'complete'")
        widths = browser.evaluate(tab, "[...document.images].map((image) => image.naturalWidth)")
        assert len(widths) == 2 and min(widths) > 900
        assert browser.evaluate(tab, "document.querySelectorAll('script, i, link').length") == 0
        cells = browser.evaluate(
            tab, "[...document.querySelectorAll('td')].map((c) => c.innerText)"
        )
    assert set(map(printable, HOSTILE)) <= set(cells)
    assert all(set(HOSTILE[:6]) <= texts for texts in texts_of_pictures(page.read_text()))


def test_a_notebook_ignores_the_users_plot_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        fragment = notebook_html(run_of([kernel(HOSTILE[2])], [(0, 10)]))
        assert matplotlib.rcParams["text.usetex"]
    assert f">{HOSTILE[2]}</td>" in fragment and HOSTILE[2] in texts_of_pictures(fragment)[0]


def heights(figure, colour):
    """For each lane, how much of each cell's height has this colour."""
    (axes,) = figure.axes
    pixels = np.asarray(axes.images[0].get_array()).reshape(-1, LANE_PIXELS, CELLS, 3)
    drawn = (pixels < 1).any(axis=3).sum(axis=1)
    matching = np.isclose(pixels, to_rgb(colour), atol=0.01).all(axis=3).sum(axis=1)
    return dict(zip((t.get_text() for t in axes.get_yticklabels()), matching / drawn, strict=True))


def test_the_overview_shows_each_kernel_where_it_ran():
    calls = [(0, 6005 * 10**5), (1, 1), (0, 2995 * 10**5)]
    figure = whole_run_figure(run_of([kernel("long"), kernel("blip")], calls))
    lanes = heights(figure, PART_COLOURS[Part.KERNELS])
    assert list(lanes) == ["compute queue 0", "long", "blip"]
    assert lanes["long"].min() > 0.9 and np.flatnonzero(lanes["blip"]).tolist() == [600]


def test_a_kernel_is_as_high_as_its_share_of_the_time():
    figure = whole_run_figure(run_of([kernel("a"), kernel("b")], [(0, 20_000), (1, 10_000)] * 9000))
    lanes = heights(figure, PART_COLOURS[Part.KERNELS])
    assert [lanes[name].mean() for name in "ab"] == pytest.approx([2 / 3, 1 / 3], abs=0.06)


def stepping(steps=30, slow=(), names=("main", "side", "prepare")):
    """The host works for 1 ms, and then waits for 3 ms of work that hides 1 ms on another queue."""
    program = Program()
    for step in range(steps):
        with program.span("step"):
            with program.span(names[2]):
                program.work(51_000 if step in slow else 1000)
            main = program.submit((names[0], 3000))
            program.submit((names[1], 1000), queue=1)
            program.wait(main)
    return program.timeline()


def test_a_steps_picture_has_its_path_and_what_that_hides():
    figure = step_figure(analyse_steps(stepping(), "step"), 10)
    own, kernels, hidden = (
        heights(figure, colour)
        for colour in (PART_COLOURS[Part.OWN_CODE], PART_COLOURS[Part.KERNELS], HIDDEN_COLOUR)
    )
    assert own["critical path"][: CELLS // 5].min() == 1
    assert kernels["critical path"][CELLS // 3 : -10].min() == 1
    assert kernels["main"].mean() == pytest.approx(0.74, abs=0.01)
    assert (kernels["side"].max(), hidden["side"].mean()) == (0, pytest.approx(0.25, abs=0.01))
    assert "in prepare" in own
    assert figure.legends[0].get_texts()[0].get_text() == "kernels 74.2%"


def test_one_slow_step_of_thousands_stands_out():
    (axes,) = step_times_figure(analyse_steps(stepping(2000, slow=[1234]), "step")).axes
    (label,) = axes.texts
    assert (label.get_text(), label.get_position()[0]) == ("54.0 ms", pytest.approx(1234, abs=5))


def test_the_page_goes_from_the_verdict_to_the_tables():
    timeline = stepping(slow=[20], names=HOSTILE[:3])
    summary = summarise(timeline)
    page = html_report(timeline, summary, "run")
    order = [
        html.escape(summary.steps.verdict),
        'class="findings"',
        'alt="A typical step, with its critical path"',
        'alt="The time of each step"',
        "Slowest steps",
        "GPU time by kernel",
    ]
    assert sorted(order, key=page.index) == order and "<script>" not in page
    for shown in page, notebook_html(timeline):
        assert {"critical path", *HOSTILE[:2]} <= texts_of_pictures(shown)[0]


@pytest.mark.parametrize("by", ["kernel", "label", "step"])
def test_a_pages_size_does_not_grow_with_the_run(by):
    for timeline in TimelineData(), timelines.workload(100, 2000, kernels=20, label_depth=1):
        assert len(html_report(timeline, summarise(timeline, by), "run")) < 500_000


def test_a_notebook_says_what_the_timeline_lacks():
    timeline = run_of([kernel("a")], [(0, 10)])
    timeline.partial, timeline.notices = True, [Notice("stopped", "It <stopped>.")]
    fragment = notebook_html(timeline)
    assert "is partial" in fragment and "It &lt;stopped&gt;." in fragment
