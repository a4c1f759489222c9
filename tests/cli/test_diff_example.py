"""The worked example of docs/ci.md, and the gate's benchmark program, on a real driver."""

import json
import re
import sys

from tests.support.harness import ROOT, SYSTEM, record, run_vktrace
from tests.support.perfetto_sql import query
from vktrace.formats.stored.read import read_trace

# In the slowed program, half of the calls do 40 times the work, in a new order in each run.
PROGRAM = f"""
import random, sys
from pathlib import Path
import numpy as np
from vktrace.compute import Device

percents = [100, 4000 if sys.argv[1] == "slowed" else 100] * 20
random.Random(sys.argv[2]).shuffle(percents)
with Device() as device:
    code = Path({str(ROOT / "benchmarks/gate.spv")!r}).read_bytes()
    solve = device.kernel(code, name="solve", constants={{0: 3000}})
    values, sequence = device.empty(512, np.uint32), device.sequence()
    for percent in percents:
        sequence.dispatch(solve, [values], 1, [percent])
    sequence.eval()
"""


def test_the_example_sums_as_in_perfetto_and_fails_its_gate(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S))
    old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", blocks["diff"], re.M)) for sign in "-+")
    slow, fixed = tmp_path / "slow.pftrace", tmp_path / "fixed.json"
    for trace, source in (slow, blocks["python"]), (fixed, blocks["python"].replace(old, new)):
        record(SYSTEM, [sys.executable, "-c", source], output=trace, validate=False)

    summary = json.loads(run_vktrace("summary", slow, "--json").stdout)
    assert summary["overview"]["submissions"] == 500  # its findings depend on the machine's load
    (sums,) = query(
        slow,
        "select name, count(*) as count, sum(dur) as total_ns from slice "
        "where category in ('gpu.dispatch', 'gpu.transfer') group by name order by 3 desc",
    )
    assert [{key: row[key] for key in sums[0]} for row in summary["kernels"]] == sums

    gate = ("--fail-on-more", "dispatches,bytes")
    run_vktrace("diff", slow, fixed, *gate)
    done = run_vktrace("diff", fixed, slow, *gate, status=1)
    assert "bytes went from 8,192 to 4,096,000" in done.stdout


def test_the_gate_on_real_traces_of_a_slowed_program(tmp_path):
    for side in "same", "slowed":
        (tmp_path / side).mkdir()
    for run in range(3):
        for side in "same", "slowed":
            program = [sys.executable, "-c", PROGRAM, side, str(run)]
            record(SYSTEM, program, output=tmp_path / side / f"{run}.pftrace", validate=False)
    gate = ("--fail-above", "10%", "--json")
    done = run_vktrace("diff", tmp_path / "same", tmp_path / "slowed", *gate, status=1)
    result = json.loads(done.stdout)
    (worst,) = (kernel for kernel in result["kernels"] if kernel["name"] == "solve")
    assert worst["verdict"] == "slower"

    # Each time is that of one run, less the warm-up that the output names.
    runs = [read_trace(trace).commands.duration_ns for trace in (tmp_path / "slowed").iterdir()]
    assert worst["total_ns"]["new"] == sorted(calls_ns[1:].sum() for calls_ns in runs)[1]
    assert worst["warm_up_ns"]["new"] == sorted(calls_ns[0] for calls_ns in runs)[1]
    run_vktrace("diff", tmp_path / "slowed", tmp_path / "same", *gate)


def test_nameless_kernels_are_matched_and_named_after_their_file(tmp_path):
    traces = [tmp_path / "same.pftrace", tmp_path / "slowed.pftrace"]
    for trace in traces:
        arguments = [ROOT / "benchmarks/gate_program.py", trace.stem, "2", tmp_path / "turn"]
        record(SYSTEM, [sys.executable, *arguments], output=trace, validate=False)
    kernels = json.loads(run_vktrace("diff", *traces, "--json").stdout)["kernels"]
    assert len(kernels) == 54 and all(kernel["matched_by"] for kernel in kernels)
    assert sum(kernel["name"] != kernel["base_name"] for kernel in kernels) == 1

    named = run_vktrace("summary", traces[0], "--shaders", ROOT / "benchmarks", "--json")
    kernels = json.loads(named.stdout)["kernels"]
    assert len({kernel["title"] for kernel in kernels if kernel["name"] == "gate"}) == 50
