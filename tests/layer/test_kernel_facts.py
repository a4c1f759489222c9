"""What the layer learns of kernels: rays, removed names, statistics, and validation below it."""

import json

import pytest

from tests.native.build import shaders
from tests.support.faults import faulty
from tests.support.harness import NEWEST, SYSTEM, VALIDATION, case, record, texts, traced
from vktrace.api.summary import summarise
from vktrace.columns import ABSENT
from vktrace.timeline.model import Activity, Measure
from vktrace.timeline.titles import kernel_titles

DIRECT, DEFERRED, FROM_LIBRARY = range(3)


def compiled(timeline):
    """Each call that compiled the ray-tracing pipeline or a library of it, by name."""
    host, titles = timeline.host, [*kernel_titles(timeline), None]
    calls = host.take(host.activity == Activity.COMPILE)
    pairs = zip(texts(timeline, calls.name), calls.kernel, strict=True)
    return [name for name, kernel in pairs if titles[kernel] == "camera"]


@pytest.mark.gpu
@pytest.mark.newest
@pytest.mark.parametrize(
    ("how", "timing"), [(DIRECT, "commands"), (DEFERRED, "shader"), (FROM_LIBRARY, "commands")]
)
def test_rays_have_their_shaders_name_and_launch_size(stack, how, timing):
    validate = how != DEFERRED  # 1.4.341 crashes, untraced too, if a driver declines to defer
    result = record(stack, case("rays", "rays", how), "--timing", timing, validate=validate)
    timeline = result.timeline
    assert result.facts["rays"] == 16 * 8 * 2 + 4 * 4
    rows = {row.title: row for row in summarise(timeline, "shape").kernels if row.name == "camera"}
    assert {title: row.count for title, row in rows.items()} == {
        "camera (16×8×2)": 1,
        "camera (4×4×1)": 1,
    }
    assert all(row.total_ns > 0 for row in rows.values())
    assert len(compiled(timeline)) == 1 + (how == FROM_LIBRARY)


def test_a_deferred_compilation_shows_where_it_was_joined():
    timeline = traced(NEWEST, case("rays", "rays", DEFERRED), validate=False, **faulty(defer=1))
    assert compiled(timeline) == ["vkDeferredOperationJoinKHR"]
    assert texts(timeline, timeline.commands.name).count("camera") == 2


def test_a_removed_name_is_gone(tmp_path):
    timeline = traced(NEWEST, case("names", "removed"), **faulty(log=tmp_path))
    assert [timeline.kernels[row].name for row in timeline.commands.kernel if row >= 0] == [
        "gather",
        "gather",
    ]
    assert "withdrawn" not in {*timeline.strings, *(queue.name for queue in timeline.queues)}
    assert [line.split()[0] for line in (tmp_path / "labels").open()] == ["gather", "gather"]


def test_compiler_statistics_are_of_the_programs_own_code():
    options = "--counters", "--timing=shader"
    result = record(
        NEWEST, case("faults", "steady", 1), *options, validate=False, **faulty(statistics=1)
    )
    assert Measure.SHADER_CLOCK in result.timeline.commands.measure
    own_bytes = {(shaders() / f"{name}.comp.spv").stat().st_size for name in ("count", "spin")}
    assert {kernel.statistics["Code Bytes"] for kernel in result.timeline.kernels} == own_bytes


@pytest.mark.gpu_only
def test_a_real_compilers_statistics_do_not_depend_on_the_timing_mode(stack):
    plain, probed = (
        record(stack, case("faults", "steady", 1), "--counters", "--timing", timing).timeline
        for timing in ("commands", "shader")
    )
    assert plain.kernels[0].statistics and Measure.SHADER_CLOCK in probed.commands.measure
    assert [k.statistics for k in probed.kernels] == [k.statistics for k in plain.kernels]


def test_validation_is_noticed_wherever_its_library_lies(tmp_path):
    """That of 1.4.341 has no SONAME, and an SDK keeps it off the search path."""
    (original,) = NEWEST.validation.glob("*khronos_validation.json")
    manifest = json.loads(original.read_text())
    library = NEWEST.validation.parents[2] / "lib" / manifest["layer"]["library_path"]
    manifest["layer"]["library_path"] = str(library)
    (tmp_path / original.name).write_text(json.dumps(manifest))
    below = [(VALIDATION, tmp_path)]
    env = {"LD_PRELOAD": str(library.with_name("libstdc++.so.6"))}  # newer than the system's
    result = record(SYSTEM, case("faults", "steady", 1), validate=False, below=below, env=env)
    assert "validation" in [finding.kind for finding in summarise(result.timeline).findings]


@pytest.mark.parametrize("timing", ["auto", "commands"])
def test_rewriting_is_not_counted_as_the_programs_compiling(timing):
    timeline = traced(SYSTEM, case("commands", "dispatches"), "--timing", timing)
    host, overview = timeline.host, summarise(timeline).overview
    rewrites = host.take(host.activity == Activity.REWRITE)
    compiles = host.take((host.activity == Activity.COMPILE) & (host.kernel != ABSENT))
    assert overview.rewrite_ns == (rewrites.end_ns - rewrites.start_ns).sum()
    if timing == "commands":
        assert len(compiles) and not len(rewrites)
    else:
        assert set(texts(timeline, rewrites.name)) == {"vktrace rewrites shaders"}
        assert len(rewrites) == len(compiles) and (rewrites.end_ns <= compiles.start_ns).all()
