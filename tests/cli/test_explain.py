"""`vktrace explain` and the gate on counts, as users run them."""

import json
import random
import re
import shlex
import subprocess
import sys

import pytest

import vktrace
from tests.support.harness import CACHE, ROOT, VKTRACE
from tests.support.inspected import Dispatch, run_of
from vktrace.analysis.explain.explanation import explain
from vktrace.formats.write import write_trace
from vktrace.record.signals import WATCHED
from vktrace.report.explain_blocks import explanation_blocks
from vktrace.report.sources import Sources
from vktrace.report.tables import as_text

TOOLS = CACHE / "shader-tools" / "bin"
# Runs each .spv file of the working folder.
RUN_ALL = """
    from pathlib import Path
    with vktrace.compute.Device() as device:
        x = device.buffer(np.full(256, 0.5, np.float32))
        for path in sorted(Path().glob("*.spv")):
            device.sequence().dispatch(device.kernel(path), [x], 4).eval()
"""


def run_explain(scripts, *arguments, **how):
    return scripts.command(*VKTRACE, "explain", *arguments, **how)


@pytest.mark.gpu
@pytest.mark.newest
def test_the_matrix_products_are_explained_with_their_source(scripts, stack):
    program = [sys.executable, ROOT / "samples/matrix_product/run.py"]
    cache = {"XDG_CACHE_HOME": str(scripts.folder / "cache")}
    result = run_explain(scripts, "--kernel", "naive", "--", *program, stack=stack, **cache)
    assert result.stderr.count("naive: right") == 2 and "right" not in result.stdout
    assert re.search(
        r"100\.0% +100\.0% +13 +sum \+= a\[row \* N \+ k\]|99\.\d% +13 +sum", result.stdout
    )
    assert "Read from" not in result.stdout

    timeline = scripts.load("vktrace.pftrace")
    assert not timeline.inspected and not any("sum +=" in text for text in timeline.strings)
    found = json.loads(run_explain(scripts, "vktrace.pftrace", "--json").stdout)
    size = int(re.search(r"right, at (\d+)", result.stderr)[1])
    assert {each["title"] for each in found["bounds"]} == {"naive", "tiled", "blocked"}
    for each in found["bounds"]:
        assert each["work"]["flops"] == 2 * size**3 and each["count"] == 3
        assert each["work"]["bytes_distinct"] == 3 * 4 * size**2
        assert each["flops_per_s"] == pytest.approx(2e9 * size**3 / each["time_ns"])
        assert each["memory_share"] > 0 and each["arithmetic_share"] > 0


@pytest.mark.parametrize("feed", ["echo given | {}", "{} <input", "{} < <(echo given; sleep 100)"])
def test_both_runs_read_the_same_input_and_a_failed_one_keeps_the_timed_trace(scripts, feed):
    source = """
        with open("seen", "a+") as seen:
            seen.write(sys.stdin.readline())
            Rig().sequence(0).eval()
            sys.exit(7 if seen.tell() > len("given\\n") else 0)
    """
    (scripts.folder / "input").write_text("given\n")
    line = shlex.join([*VKTRACE, "explain", "--", sys.executable, str(scripts.write(source))])
    script = f"exec 2>log >&2; {feed.format(line)}; status=$?; kill $! 2>/dev/null; exit $status"
    scripts.command("bash", "-c", script.replace("sleep", "exec sleep"), status=7)
    assert (scripts.folder / "seen").read_text() == "given\ngiven\n"
    assert "the timed run is in vktrace.pftrace" in (scripts.folder / "log").read_text()
    assert len(scripts.load("vktrace.pftrace").commands) == 1 and not scripts.captures()


@pytest.mark.parametrize(
    ("program", "status"), [(["sh", "-c", "exit 3"], 3), (["true"], 1), (["./absent"], 127)]
)
def test_a_program_with_nothing_to_explain_runs_once(scripts, program, status):
    result = run_explain(scripts, "--timing", "commands", "--", *program, status=status)
    assert "run 2" not in result.stderr and not list(scripts.folder.glob("*.pftrace"))


def test_no_other_thread_can_take_the_recorders_signals(scripts):
    listing = (
        "for t in /proc/$PPID/task/*; do [ $t = /proc/$PPID/task/$PPID ] || cat $t/status; done"
    )
    text = run_explain(
        scripts, "--", "sh", "-c", listing, status=1, OPENBLAS_NUM_THREADS="2"
    ).stderr
    masks = [int(mask, 16) for mask in re.findall(r"^SigBlk:\s*(\w+)", text, re.M)]
    assert masks and all(mask >> number - 1 & 1 for mask in masks for number in WATCHED)


@pytest.fixture
def from_elsewhere(scripts):
    runs = [Dispatch(work={"float32_flops": 1e9}, lines={2: 10, 3: 90})] * 2
    write_trace(run_of(runs), scripts.folder / "timed.pftrace")
    write_trace(run_of(runs, inspected=True), scripts.folder / "inspected.json")
    return scripts


def test_traces_of_another_machine_get_rates_and_lines_but_no_borrowed_peaks(from_elsewhere):
    scripts = from_elsewhere
    (scripts.folder / "src").mkdir()
    (scripts.folder / "src/work.comp").write_bytes(
        b"\xef\xbb\xbfone\r\ntwo\x0c\r\n\x1b[2Jthree\r\n"
    )
    options = ["-o", "joined.pftrace", "--kernel", "work", "--shaders", "src"]
    text = run_explain(scripts, "timed.pftrace", "inspected.json", *options).stdout
    assert "1.00 TFLOP/s" in text and "unclear" in text and "no such device and driver" in text
    assert re.search(r"90\.0% .* 3  \\x1b\[2Jthree$", text, re.M)
    assert scripts.load("joined.pftrace").devices[0].peaks is None


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("inspected.json timed.pftrace", "Swap"),
        ("timed.pftrace", "holds no counts"),
        ("inspected.json", "no true times"),
        ("inspected.json --kernel wor", "This run has: work"),
        ("/bin/true", "put `--` before it"),
        ("timed.pftrace inspected.json -o absent/out.pftrace", "does not exist"),
    ],
)
def test_mistakes_are_named(from_elsewhere, arguments, reason):
    error = run_explain(from_elsewhere, *arguments.split(), status=2).stderr
    assert reason in error and "Traceback" not in error


def test_a_program_never_loses_a_separator_of_its_own(scripts):
    error = run_explain(scripts, "touch", "--", "ran", status=2).stderr
    assert "Put `--` before 'touch'" in error and not (scripts.folder / "ran").exists()


GLSL = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
%s
void main() { uint i = gl_GlobalInvocationID.x;
"""
HLSL = """RWStructuredBuffer<float> x;
%s
[numthreads(64, 1, 1)] void main(uint3 id : SV_DispatchThreadID) { uint i = id.x;
"""
COMPILERS = [
    (GLSL, "comp", "glslc -g"),
    (GLSL, "comp", "glslc -g -O --target-env=vulkan1.2"),
    (GLSL, "comp", "glslang -V -gVS"),
    (HLSL, "hlsl", "glslc -g -x hlsl -fshader-stage=compute"),
    (HLSL, "hlsl", "glslang -V -D -e main -S comp -gVS"),
]
LOOP = "for (uint k = 0; k < %d; k++)"
HOT = "v = v * 0.5 + x[(i + uint(v)) % 256] * v * 0.25; // hot"


def planted_source(head, choose):
    """The hot line runs about twice as much as decoys that are longer, or seldom reached."""
    lines = []
    for _ in range(choose.randint(4, 8)):
        long = "v = " + " + ".join(f"sin(v * {choose.random():.3f})" for _ in range(12)) + ";"
        loop = f"{LOOP % choose.randint(20, 40)}\n{HOT.removesuffix('// hot')}"
        lines.append(choose.choice([long, loop, f"if (i == 7) {LOOP % 2000}\nv = cos(v) + 0.1;"]))
    helper, hot = choose.choice(
        [
            ("", f"{LOOP % 80}\n{HOT}"),
            ("", f"for (uint k = 0; k < i % 160; k++)\n{HOT}"),
            ("", f"if (i % 2 == 0) {LOOP % 160}\n{HOT}"),
            (
                f"float step_of(float v, uint i) {{\n{HOT}\nreturn v; }}",
                f"{LOOP % 80}\nv = step_of(v, i);",
            ),
        ]
    )
    lines.insert(choose.randint(0, len(lines)), hot)
    return head % helper + "\n".join(["float v = x[i];", *lines, "x[i] = min(v, 0.5); }\n"])


def test_a_planted_hot_line_ranks_first(scripts):
    hot_lines = {}
    for seed in range(20):
        head, suffix, compiler = COMPILERS[seed % len(COMPILERS)]
        source = scripts.folder / f"k{seed}.{suffix}"
        source.write_text(text := planted_source(head, random.Random(seed)))
        tool, *options = compiler.split()
        line = [TOOLS / tool, *options, source.name, "-o", f"k{seed}.spv"]
        subprocess.run(line, cwd=scripts.folder, check=True, capture_output=True)
        source.unlink()  # its text must come from the module
        hot_lines[f"k{seed}"] = f"{source.name}:{text[: text.index('// hot')].count(chr(10)) + 1}"
    timeline, sources = scripts.record(RUN_ALL, "--inspect"), Sources(scripts.folder)
    missed = []
    for name, place in hot_lines.items():
        text = as_text(explanation_blocks(explain(timeline, None, name), sources))
        assert re.search(rf" {place.split(':')[1]}  v = .*// hot$", text, re.M), text
        missed += [] if f"Most instructions: {place} " in text else [text]
    print(f"{20 - len(missed)} of 20 ranked first")
    assert len(missed) <= 1, "\n".join(missed)


def test_pytest_catches_a_little_more_work_and_names_its_line(scripts):
    test = "def test_it():" + RUN_ALL
    scripts.write(test, "test_suite.py")
    body = f"float v = x[i];\n{LOOP % 100}\nv = v * v + 0.1;\nx[i] = v; }}"
    for side, edited in {
        "base": body,
        "new": "\n" + body.replace("= v; }", "= v * v + v; }"),
    }.items():
        (scripts.folder / "work.comp").write_text(GLSL % "" + edited)
        scripts.command("glslc", "-g", "work.comp", "-o", "work.spv")
        pytest_line = [sys.executable, "-m", "pytest", "-p", "vktrace.api.pytest_plugin"]
        options = [f"--vktrace={side}", "--vktrace-inspect"]
        scripts.command(*pytest_line, *options, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    diff = [*VKTRACE, "diff", "base", "new"]
    text = scripts.command(*diff, "--fail-on-more", "flops", status=1).stdout
    assert "flops went from 51,200 to 51,712 (+1.00%), most of all at work.comp:10" in text
    scripts.command(*diff, "--fail-on-more", "instructions,flops", "--tolerance", "2%")
    assert "inflated" in scripts.command(*diff, "--fail-above", "10%", status=2).stdout
    (trace,) = scripts.folder.glob("new/*/*.pftrace")
    assert vktrace.load(trace).inspected
