"""Shaders from Slang's own compiler, through SlangPy, which needs a recent driver."""

import re

import pytest

from tests.support.clients import client
from tests.support.harness import NEWEST, record, run
from vktrace.analysis.explain.explanation import explain
from vktrace.api.summary import summarise
from vktrace.report.explain_blocks import explanation_blocks
from vktrace.report.sources import Sources
from vktrace.report.tables import as_text
from vktrace.timeline.model import Category, Measure

COUNT, TERMS, HOT_LINE = 4096, 40, 6


@pytest.fixture(scope="module")
def checksum():
    return run(NEWEST, client("slang"), validate=False).stdout


def test_slang_kernels_time_themselves_and_give_the_same_results(checksum):
    result = record(NEWEST, client("slang"), validate=False)
    commands = result.timeline.commands
    assert result.stdout == checksum
    dispatches = commands.category == Category.GPU_DISPATCH
    assert commands.measure[dispatches].tolist() == [Measure.SHADER_CLOCK] * 6


def test_slang_kernels_are_counted_by_line_and_give_the_same_results(checksum, tmp_path):
    result = record(
        NEWEST, client("slang"), "--inspect", "--save-shaders", tmp_path, validate=False
    )
    assert result.stdout == checksum
    summary = summarise(result.timeline)
    # SlangPy calls each buffer "Unnamed buffer", followed by all its settings.
    assert {holding.name for holding in summary.heaps[0].at_peak} == {None}
    kernels = [row for row in summary.kernels if row.category == "gpu.dispatch"]
    forward = min(kernels, key=lambda row: row.order)
    assert forward.name == "power.slang_power_compute_call" and len(kernels) == 2

    explanation = explain(result.timeline, None, forward.hash)
    lines = explanation.listings[0].lines
    with_flops = [
        (line.file.rpartition("/")[2], line.line, line.flops) for line in lines if line.flops
    ]
    assert with_flops == [("power.slang", HOT_LINE, 3 * TERMS * COUNT * forward.count)]

    # The user's file comes first, and the library's lesser files take one line together.
    text = as_text(explanation_blocks(explanation, Sources(tmp_path)))
    files = re.findall(r"^\S*?(\w+\.slang)$", text, re.M)
    assert files[0] == "power.slang" and len(files) < len({line.file for line in lines}) - 1
    assert re.search(rf"{HOT_LINE} +y = y \* x .*// hot", text) and "more files" in text
