"""Real libraries, unmodified. Each client checks its own result."""

import re
import subprocess
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support.clients import CUBE, DISPATCHES, client, dispatch_count
from tests.support.faults import assert_told, faulty
from tests.support.harness import (
    NEWEST,
    SYSTEM,
    VKTRACE,
    check_order,
    measures,
    record,
    rows,
    run,
    run_vktrace,
    texts,
)
from tests.support.perfetto_sql import query
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import Category, Measure

# JSON counts time from the trace's start.
WORK = """
select category, name, ts - trace_start() as ts, dur from slice
where category in ('gpu.dispatch', 'gpu.transfer', 'gpu.batch', 'gpu.pass')
order by ts, dur desc
"""
# Each submission, with the calls that its arrows come from and lead to.
ARROWS = """
select call.name as call, work.ts - call.ts as latency,
    (select min(ending.ts + ending.dur) from flow join slice ending on ending.id = slice_in
     where slice_out = work.id) - work.ts - work.dur as until_seen
from slice work left join flow on slice_in = work.id left join slice call on call.id = slice_out
where work.category = 'gpu.submit' order by work.ts
"""


def convert(source, output):
    run_vktrace("export", source, "-o", output)
    return output


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("kp", "pftrace", "json"),
        ("wgpu", "json", "pftrace"),
        ("ncnn", "json.gz", "pftrace"),
        ("vkcube", "pftrace", "json.gz"),
    ],
)
def test_perfetto_finds_all_the_work_in_both_formats(tmp_path, name, first, second):
    trace = tmp_path / f"recorded.{first}"
    command = CUBE if name == "vkcube" else client(name)
    timeline = record(SYSTEM, command, output=trace, validate=False).timeline
    check_order(timeline)
    assert not timeline.commands.lost.any() and not timeline.partial

    work, arrows = query(trace, WORK, ARROWS)
    other = convert(trace, tmp_path / f"converted.{second}")
    assert query(other, WORK, ARROWS) == [work, arrows]
    counts = Counter(row["category"] for row in work)
    assert counts["gpu.dispatch"] == DISPATCHES.get(name, 0)
    assert counts["gpu.pass"] == 30 * (name == "vkcube")
    timed = timeline.commands.take(timeline.commands.timed)
    assert sorted(row["dur"] for row in work) == sorted(timed.duration_ns)

    assert len(arrows) == len(set(timeline.commands.submission))
    for arrow in arrows:
        assert arrow["call"].startswith("vkQueueSubmit")
        assert arrow["latency"] >= 0 and arrow["until_seen"] >= 0
    assert convert(other, tmp_path / f"back.{first}").read_bytes() == trace.read_bytes()


def kompute(folder, *options):
    """Gives its dispatches, and the labels that arrived below."""
    (folder / "labels").touch()
    timeline = record(SYSTEM, client("kp"), *options, validate=False, **faulty(log=folder)).timeline
    return timeline, (folder / "labels").read_text().splitlines()


def test_komputes_two_kernels_differ_in_time_and_in_label(tmp_path):
    timeline, labels = kompute(tmp_path)
    dispatches = rows(timeline)
    light, heavy, again = (timeline.kernels[row] for row in dispatches.kernel[:3])
    assert light == again != heavy and light.local_size == (64, 1, 1)
    assert set(dispatches.groups_x) == {1024}
    medians_ns = np.median(dispatches.duration_ns.reshape(5, 3), axis=0)
    assert medians_ns[1] > 2 * max(medians_ns[[0, 2]])
    kernel_labels = [label for label in labels if not label.startswith("vkCmd")]
    assert kernel_labels == [f"main {kernel.hash}" for kernel in (light, heavy, light)]
    assert set(rows(timeline, Category.GPU_TRANSFER).bytes) == {65536 * 4}


def test_no_labels(tmp_path):
    timeline, labels = kompute(tmp_path, "--no-labels")
    assert labels == [] and measures(timeline) == {Measure.SHADER_CLOCK: 15}


@pytest.mark.parametrize("route", [SYSTEM, NEWEST.on("host")], ids=lambda stack: stack.name)
def test_kompute_breaking_the_rules(route):
    result = record(route, client("kp", "--rerecord", "--timestamps"), validate=False)
    assert result.facts == {"dispatches": 17} and result.stdout.count("ticks per op") == 5
    assert measures(result.timeline) == {Measure.SHADER_CLOCK: 17}
    check_order(result.timeline)


def test_wgpus_names_and_labels():
    timeline = record(SYSTEM, client("wgpu", "--debug"), validate=False).timeline
    names = Counter(texts(timeline, rows(timeline).name))
    assert names == {"heavy pipeline": 4, "add_one": 8}  # these flags drop wgpu's own checks
    labels = Counter(texts(timeline, timeline.labels.name))
    assert [labels[name] for name in ("my pass", "step 0", "step 1", "step 2")] == [4] * 4
    heavy = timeline.labels.take(np.array(texts(timeline, timeline.labels.name)) == "step 1")
    assert texts(timeline, timeline.commands.name[heavy.last_command]) == ["heavy pipeline"] * 4


@pytest.mark.parametrize("variable", ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"])
def test_ncnn_with_one_driver_file(variable):
    variables = {variable: SYSTEM.variables["VK_DRIVER_FILES"]}
    stack = replace(SYSTEM, variables=variables, validation=None)
    assert measures(record(stack, client("ncnn")).timeline) == {Measure.SHADER_CLOCK: 21}


def test_the_demo(tmp_path):
    trace = tmp_path / "demo.pftrace"
    result = run(SYSTEM, [*VKTRACE, "demo", "-o", str(trace)])
    assert "It matches" in result.stdout
    timeline = read_trace(trace)
    check_order(timeline)
    names = set(texts(timeline, rows(timeline).name))
    assert len(names) >= 5 and all(name in result.stderr for name in names)
    assert timeline.commands.timed.all()


def validatable(name):
    """ncnn waits in an exit handler, where synchronisation validation hangs even untraced."""
    python, path = client(name)
    script = "import os, runpy, sys; runpy.run_path(sys.argv[1]); os._exit(0)"
    return [python, "-u", "-c", script, path] if name == "ncnn" else [python, path]


def validated(stack, **settings):
    """Validation is on, but its messages are left for the test to judge."""
    how = faulty(**settings)
    layers = stack.environment(True, how["below"])
    how["env"] |= {name: layers[name] for name in ("VK_INSTANCE_LAYERS", "VK_LAYER_PATH")}
    # ncnn would bypass the loader in the untraced run.
    if "VK_DRIVER_FILES" in layers:
        how["env"]["VK_DRIVER_FILES"] = layers["VK_DRIVER_FILES"] + ":"
    return how | {"validate": False}


def complaints(result):
    return set(re.findall(r"(?:VUID|SYNC|UNASSIGNED)-[\w-]+", result.stdout + result.stderr))


@cache
def own_complaints(stack, name):
    return complaints(run(stack, validatable(name), **validated(stack)))


@pytest.mark.gpu
@pytest.mark.parametrize("name", DISPATCHES)
@pytest.mark.statistics
def test_counters(stack, name):
    result = record(stack, validatable(name), "--counters", **validated(stack))
    timeline = result.timeline
    assert timeline.devices[0].validated and complaints(result) <= own_complaints(stack, name)
    assert measures(timeline) == {Measure.SHADER_CLOCK: dispatch_count(stack, name)}
    check_order(timeline)
    counted = rows(timeline).take(rows(timeline).invocations >= 0)
    if uncounted := dispatch_count(stack, name) - len(counted):
        assert (stack.name, name) == ("system", "wgpu")  # where a query could crash lavapipe
        assert_told(result, "uncounted", count=uncounted)
    direct = counted.take(counted.groups_x > 0)
    assert len(direct) >= 8
    local = [np.prod(timeline.kernels[row].local_size) for row in direct.kernel]
    launched = direct.groups_x * direct.groups_y * direct.groups_z * local
    assert direct.invocations.tolist() == launched.tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("name", DISPATCHES)
@pytest.mark.parametrize("timing", ["auto", "shader"])
@pytest.mark.rewriting
def test_shader_timing(stack, name, timing, tmp_path):
    result = record(stack, validatable(name), "--timing", timing, **validated(stack, log=tmp_path))
    timeline = result.timeline
    assert timeline.devices[0].validated and complaints(result) <= own_complaints(stack, name)
    assert measures(timeline) == {Measure.SHADER_CLOCK: dispatch_count(stack, name)}, result.output
    check_order(timeline)
    modules = {path.read_bytes() for path in tmp_path.glob("*.spv")}
    assert sum(b"SPV_KHR_shader_clock" in code for code in modules) >= 2
    for code in modules:
        subprocess.run(["spirv-val", "--target-env", "vulkan1.3", "-"], input=code, check=True)
