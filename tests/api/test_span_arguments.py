"""Spans' arguments group and select, on a real driver."""

import json
import sys

import pytest

import vktrace
from tests.support.harness import ROOT, SYSTEM, record, run_vktrace
from vktrace.errors import VktraceError

# Each value of `tile` has that many dispatches, and each other value a count of its own.
SWEEP = f"""
import asyncio, sys
from pathlib import Path
import numpy as np
import vktrace
from vktrace.compute import Device

with Device() as device:
    code = Path({str(ROOT / "benchmarks/gate.spv")!r}).read_bytes()
    kernel, values = device.kernel(code, name="matmul"), device.empty(2048, np.uint32)

    def add(sequence, times, groups=1):
        for _ in range(times):
            sequence.dispatch(kernel, [values], groups, [100])
        return sequence

    add(device.sequence(), 1).eval()
    with vktrace.span("sweep", dtype="f32"):
        early = add(device.sequence(), 2)
        with vktrace.span("matmul", tile=2), vktrace.span("launch"):
            early.eval()
        late = device.sequence()
        for tile in 3, 4:
            with vktrace.span("matmul", tile=tile, shape=(tile, 1)), vktrace.span("part", i=0):
                add(late, tile, groups=int(sys.argv[1]) if tile == 4 else 1)
        with vktrace.span("run", tile=99):
            late.eval()

    async def request(number):
        with vktrace.span("request", number=number):
            await asyncio.sleep(0)
            with vktrace.span("decode"):
                add(device.sequence(), number).eval()

    async def serve():
        await asyncio.gather(request(5), request(6))

    asyncio.run(serve())
"""


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("sweep") / name for name in ("base.pftrace", "new.json")]
    for path, groups in zip(paths, "12", strict=True):
        record(SYSTEM, [sys.executable, "-c", SWEEP, groups], output=path, validate=False)
    return paths


def counts(timeline, by):
    return {row.title: row.count for row in timeline.summary(by=by).kernels}


def test_each_value_gets_a_row_whether_its_span_held_the_recording_or_the_submit(traces):
    timeline = vktrace.load(traces[0])
    assert counts(timeline, "tile") == {"tile=2": 2, "tile=3": 3, "tile=4": 4, "no tile": 12}
    assert counts(timeline, "dtype,i") == {
        "dtype=f32, i=0": 7,
        "dtype=f32, no i": 2,
        "no dtype, no i": 12,
    }
    assert counts(timeline, "shape=") == {"shape=(3, 1)": 3, "shape=(4, 1)": 4, "no shape": 14}


def test_tasks_that_take_turns_on_a_thread_keep_their_own_arguments(traces):
    expected = {"number=5": 5, "number=6": 6, "no number": 10}
    assert counts(vktrace.load(traces[0]), "number") == expected


def test_a_selection_keeps_only_its_own_work_and_arguments(traces):
    timeline = vktrace.load(traces[1])
    part = timeline.select(where={"dtype": "f32", "tile": 3.0})
    assert counts(part, "tile") == {"tile=3": 3}
    assert not any('"tile":4' in text or "number" in text for text in part.strings)
    assert counts(timeline.select(name="matmul"), "tile") == counts(timeline, "tile")
    with pytest.raises(VktraceError, match="no work has tile=7; tile is"):
        timeline.select(where={"tile": 7})
    with pytest.raises(VktraceError, match="or a span's argument: dtype, i, number"):
        timeline.summary(by="tiles")


def test_the_commands_group_and_select(traces, tmp_path):
    summary = run_vktrace("summary", traces[0], "--by", "tile", "--where", "dtype=f32", "--json")
    assert sorted(row["count"] for row in json.loads(summary.stdout)["kernels"]) == [2, 3, 4]
    run_vktrace("summary", traces[0], "--by", "tile", "--html", tmp_path / "page.html")
    assert "tile=4" in (tmp_path / "page.html").read_text()
    assert "as in tile=16" in run_vktrace("summary", traces[0], "--where", "tile", status=2).stderr

    gate = ("--fail-on-more", "workgroups")
    diff = json.loads(
        run_vktrace("diff", *traces, "--by", "tile", *gate, "--json", status=1).stdout
    )
    assert diff["failures"] == ["matmul (tile=4): workgroups went from 4 to 8."]
    assert len(diff["kernels"]) == 4 and all(kernel["matched_by"] for kernel in diff["kernels"])
    run_vktrace("diff", *traces, "--where", "tile=3", *gate)
