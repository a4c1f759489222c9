"""The worked example of docs/ci.md, and the gate's benchmark program, on a real driver."""

import json
import re
import sys

from tests.support.harness import ROOT, SYSTEM, record
from tests.support.perfetto_sql import query
from tests.support.runs import vktrace


def test_the_example_sums_as_in_perfetto_and_fails_its_gate(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S))
    old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", blocks["diff"], re.M)) for sign in "-+")
    slow, fixed = tmp_path / "slow.pftrace", tmp_path / "fixed.json"
    for trace, source in (slow, blocks["python"]), (fixed, blocks["python"].replace(old, new)):
        record(SYSTEM, [sys.executable, "-c", source], output=trace, validate=False)

    summary = json.loads(vktrace("summary", slow, "--json").stdout)
    assert summary["overview"]["submissions"] == 500  # its findings depend on the machine's load
    (sums,) = query(
        slow,
        "select name, count(*) as count, sum(dur) as total_ns from slice "
        "where category in ('gpu.dispatch', 'gpu.transfer') group by name order by 3 desc",
    )
    assert [{key: row[key] for key in sums[0]} for row in summary["kernels"]] == sums

    gate = ("--fail-on-more", "dispatches,bytes")
    assert vktrace("diff", slow, fixed, *gate).returncode == 0
    done = vktrace("diff", fixed, slow, *gate)
    assert done.returncode == 1 and "bytes went from 8,192 to 4,096,000" in done.stdout


def test_nameless_kernels_are_matched_and_named_after_their_file(tmp_path):
    traces = [tmp_path / "same.pftrace", tmp_path / "slowed.pftrace"]
    for trace in traces:
        program = [sys.executable, ROOT / "benchmarks/gate.py", "--program", trace.stem]
        record(SYSTEM, program, output=trace, validate=False)
    kernels = json.loads(vktrace("diff", *traces, "--json").stdout)["kernels"]
    assert len(kernels) == 50 and all(kernel["matched_by"] for kernel in kernels)
    assert sum(kernel["name"] != kernel["base_name"] for kernel in kernels) == 1

    named = vktrace("summary", traces[0], "--shaders", ROOT / "benchmarks", "--json")
    kernels = json.loads(named.stdout)["kernels"]
    assert {kernel["name"] for kernel in kernels} == {"gate"}
    assert len({kernel["title"] for kernel in kernels}) == 50
