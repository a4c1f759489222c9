"""vktrace.compute and the demo. The last test runs the others again under validation."""

import gc
import random
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest

from tests import spirv_shaders
from tests.support.harness import ROOT
from vktrace import demo
from vktrace.compute import Device
from vktrace.compute.choice import choose_device, choose_queues
from vktrace.compute.native import vk
from vktrace.errors import VktraceError

QUEUES = ["compute", "async_compute", "transfer"]
AXPY = """
layout(local_size_x = 64, local_size_x_id = 7) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 2) buffer Y { uint y[]; };
layout(push_constant) uniform Push { uint a; };
void main() { uint i = gl_GlobalInvocationID.x; y[i] += a * x[i]; }
"""


def compile_glsl(source, *options):
    return spirv_shaders.compile_glsl(f"#version 450\n{source}", *options)


@pytest.fixture(scope="module")
def axpy_code():
    return compile_glsl(AXPY)


@pytest.fixture
def device():
    with Device() as opened:
        yield opened


@pytest.fixture
def axpy(device, axpy_code):
    return device.kernel(axpy_code, name="axpy")


def counting(device, start=0):
    return device.buffer(np.arange(start, start + 64, dtype=np.uint32))


def spy(monkeypatch, name):
    calls, real = [], getattr(vk, name)
    monkeypatch.setattr(vk, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.mark.parametrize("values", [[1.0] * 64, np.arange(64)])
def test_numpys_default_types_are_not_read_as_pairs_of_words(device, axpy, values):
    wide = device.buffer(values)
    with pytest.raises(VktraceError, match="no 64-bit type"):
        device.sequence().dispatch(axpy, [wide, counting(device)], 1, [1])
    source = "layout(binding = 0) buffer X { double x[]; }; void main() { x[0] = 3; }"
    device.sequence().dispatch(device.kernel(compile_glsl(source)), [wide], 1).download(wide).eval()
    assert wide.array.view(np.float64)[0] == 3


def test_a_sequence_recorded_once_sees_new_input_on_each_run(device, axpy):
    x, y = device.empty(64, np.uint32), device.buffer(np.zeros(64, np.uint32), name="sümme")
    sequence = device.sequence("step")
    with sequence.label("outer \udcff"), sequence.label(""):
        sequence.upload(x).dispatch(axpy, [x, y], 1, push=[2]).download(y)
    for value, total in [(1, 2), (10, 22), (100, 222)]:
        x.array[:] = value
        sequence.eval_async()
        assert y.array.tolist() == [total] * 64


@pytest.mark.parametrize(
    "values",
    [np.arange(7, dtype=np.uint8), np.arange(12.0).reshape(3, 4).T, np.float16(3), [1j, 2]],
)
def test_arrays_keep_their_shape_and_type(device, values):
    buffer = device.buffer(values)
    buffer.array[...] = 0
    device.sequence().download(buffer).eval()
    np.testing.assert_array_equal(buffer.array, values, strict=True)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])
def test_constants_take_the_types_and_places_that_the_shader_declares(device, target):
    source = """
    layout(constant_id = 3) const float F = 0;
    layout(constant_id = 1) const bool B = false;
    layout(constant_id = 5) const double D = 0;
    layout(constant_id = 9) const int KEPT = 42;
    layout(binding = 0) writeonly buffer Out { double o[]; };
    layout(push_constant) uniform Push {
        int i; vec3 v; float list[2]; mat2 m; layout(row_major) mat2 r; double d;
    };
    void main() {
        double all[] = {F, double(B), D, KEPT, i, v.x, v.z, list[1], m[1][0], r[1][0], d};
        for (int k = 0; k < all.length(); k++) o[k] = all[k];
    }
    """
    code = compile_glsl(source, f"--target-env={target}")
    kernel, out = device.kernel(code, constants={3: 2, 1: True, 5: 0.1}), device.empty(11, float)
    push = [np.int64(-1), *range(2, 15), 0.3]
    device.sequence().dispatch(kernel, [out], 1, push).download(out).eval()
    assert out.array.tolist() == [2, 1, 0.1, 42, -1, 2, 4, 6, 9, 13, 0.3]


def test_a_kernel_from_a_file_with_raw_push_bytes_and_its_own_local_size(
    device, axpy_code, tmp_path
):
    (tmp_path / "é x.spv").write_bytes(axpy_code)
    kernel = device.kernel(tmp_path / "é x.spv", constants={7: 8})
    x, y = counting(device), counting(device)
    device.sequence().dispatch(kernel, [x, y], (2, 1), np.uint32(2).tobytes()).download(y).eval()
    assert kernel.name == "é x"
    assert y.array.tolist() == [3 * i if i < 16 else i for i in range(64)]


@pytest.mark.parametrize(
    ("pairs", "barriers"),
    [("ab cd", 0), ("ab ac ad", 0), ("ab bc", 1), ("ab ca", 1), ("ab cb", 1), ("ab cd ba dc", 1)],
)
def test_barriers_stand_only_between_commands_that_conflict(
    device, axpy, monkeypatch, pairs, barriers
):
    buffers = {name: counting(device) for name in "abcd"}
    calls, sequence = spy(monkeypatch, "vkCmdPipelineBarrier"), device.sequence()
    for read, written in pairs.split():
        sequence.dispatch(axpy, [buffers[read], buffers[written]], 1, [1])
    sequence.eval()
    assert len(calls) == barriers


def test_runs_wait_only_for_conflicting_runs_and_those_named(device, axpy, monkeypatch):
    a, b, c, d = (counting(device) for _ in range(4))
    calls = spy(monkeypatch, "vkQueueSubmit")
    first = device.sequence().dispatch(axpy, [a, b], 1, [1]).eval_async()
    device.sequence().dispatch(axpy, [a, c], 1, [1]).eval_async()
    device.sequence(queue="transfer").upload(d).eval_async(after=[first])
    device.sequence(queue="transfer").download(b).eval_async()
    assert [call[2].waitSemaphoreCount for call in calls] == [0, 0, 1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_random_runs_on_all_queues_give_the_results_of_running_in_order(device, axpy, seed):
    rng = random.Random(seed)
    buffers = [counting(device, start) for start in range(5)]
    host = [buffer.array.copy() for buffer in buffers]
    gpu = [values.copy() for values in host]
    programs = []
    for queue in QUEUES * 2:
        kinds = ["upload", "download"] + ["dispatch"] * (0 if queue == "transfer" else 4)
        steps = [(rng.choice(kinds), *rng.sample(range(5), 2)) for _ in range(rng.randint(1, 6))]
        sequence = device.sequence(queue=queue)
        for kind, x, y in steps:
            if kind == "dispatch":
                sequence.dispatch(axpy, [buffers[x], buffers[y]], 1, [3])
            else:
                getattr(sequence, kind)(buffers[x])
        programs.append((sequence, steps))
    for sequence, steps in rng.choices(programs, k=40):
        sequence.eval_async()
        for kind, x, y in steps:
            if kind == "dispatch":
                gpu[y] += 3 * gpu[x]
            else:
                target, source = (gpu, host) if kind == "upload" else (host, gpu)
                target[x][:] = source[x]
    np.testing.assert_array_equal([buffer.array for buffer in buffers], host)
    device.sequence().download(*buffers).eval()
    np.testing.assert_array_equal([buffer.array for buffer in buffers], gpu)


@pytest.mark.parametrize("order", list(permutations(range(4)))[::3])
def test_closing_in_any_order_spares_running_work_and_arrays(axpy_code, monkeypatch, order):
    gc.collect()
    destroyed = spy(monkeypatch, "vkDestroyInstance")
    device = Device()
    kernel, x, y = device.kernel(axpy_code), counting(device), counting(device)
    result = y.array
    sequence = device.sequence().dispatch(kernel, [x, y], 1, [1]).download(y).eval_async()
    for index in order * 2:
        [device, kernel, y, sequence][index].close()
    assert result.tolist() == list(range(0, 128, 2))
    assert not destroyed
    del result
    assert len(destroyed) == 1


def test_dropping_everything_finishes_the_work_and_frees_the_device(axpy_code, monkeypatch):
    gc.collect()
    destroyed = spy(monkeypatch, "vkDestroyInstance")
    device = Device()
    x, y = counting(device), counting(device)
    result = y.array
    device.sequence().dispatch(device.kernel(axpy_code), [x, y], 1, [1]).download(y).eval_async()
    del device, x, y
    assert result[3] == 6
    del result
    assert len(destroyed) == 1


def test_a_program_may_exit_with_work_running_and_nothing_closed():
    program = """
import atexit
atexit.register(lambda: print(result.sum()))
from vktrace.compute import Device
device = Device()
ones = device.buffer([1] * 1_000_000)
result = ones.array
result[:] = 0
sequence = device.sequence().download(ones).eval_async()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1000000\n", "")


def test_bad_spirv_is_refused(device, axpy_code, tmp_path):
    for length in range(len(axpy_code)):
        with pytest.raises(VktraceError, match="glslc"):
            device.kernel(axpy_code[:length])
    uniform = "layout(binding = 1) uniform U { int u; }; void main() {}"
    second_set = "layout(set = 1, binding = 0) buffer B { int b; }; void main() {}"
    for code, options, message in [
        (AXPY.encode(), {}, "not SPIR-V"),
        (tmp_path / "absent.spv", {}, "No such file"),
        (compile_glsl("void main() {}", "-fshader-stage=vertex"), {}, "no compute entry point"),
        (compile_glsl(uniform), {}, "Binding 1 is not a single storage buffer"),
        (compile_glsl(second_set), {}, "in set 0"),
        (axpy_code, {"entry": "other"}, r"one of \['main'\]"),
        (axpy_code, {"constants": {0: 1}}, r"no constant_id 0. The kernel has \[7\]"),
        (axpy_code, {"constants": {7: 0.5}}, "uint32, which cannot hold 0.5"),
        (axpy_code, {"constants": {7: 1 << 20}}, "limit on local size in x"),
    ]:
        with pytest.raises(VktraceError, match=message):
            device.kernel(code, **options)


def test_misuse_is_refused_and_leaves_the_sequence_usable(device, axpy):
    x, y, closed, sequence = counting(device), counting(device), counting(device), device.sequence()
    closed.close()
    for misuse, message in [
        (lambda: sequence.dispatch(axpy, [x, y], 2**31, [1]), "larger workgroups"),
        (lambda: sequence.dispatch(axpy, [x, y], (1, -1), [1]), "from 0 to"),
        (lambda: sequence.dispatch(axpy, [x, y], 1.0, [1]), "one to three integers"),
        (lambda: sequence.dispatch(axpy, [x, y], (1, 1, 1, 1), [1]), "one to three integers"),
        (lambda: sequence.dispatch(axpy, [x], 1, [1]), r"bindings \[0, 2\], but got 1"),
        (lambda: sequence.dispatch(axpy, [x, y], 1), "push constants"),
        (lambda: sequence.dispatch(axpy, [x, y], 1, [-1]), "cannot hold -1"),
        (lambda: sequence.dispatch(axpy, [x, y.array], 1, [1]), "not ndarray"),
        (lambda: sequence.upload(x, closed), "is closed"),
        (lambda: sequence.upload(counting(Device())), "another Device"),
        (lambda: device.sequence(queue="transfer").dispatch(axpy, [x, y], 1, [1]), "compute queue"),
        (lambda: device.sequence(queue="video"), "no queue 'video'"),
        (lambda: device.buffer([]), "holds from 1 to"),
        (lambda: device.empty(2**40), "holds from 1 to"),
        (lambda: device.buffer([None]), "Python objects"),
        (lambda: Device("no such GPU"), "Choose one of: 0"),
    ]:
        with pytest.raises(VktraceError, match=message):
            misuse()
    with sequence.label("open"), pytest.raises(VktraceError, match="open label"):
        sequence.eval()
    sequence.dispatch(axpy, [x, y], 1, [1]).download(y).eval()
    assert y.array[5] == 10
    with pytest.raises(VktraceError, match="takes no more commands"):
        sequence.upload(x)
    device.close()
    for use in (sequence.eval, device.sequence, lambda: x.array):
        with pytest.raises(VktraceError, match="is closed"):
            use()


def test_the_default_device_is_the_best_gpu():
    found = [
        {
            "index": index,
            "device_name": f"Chip {kind}",
            "device_type": kind,
            "device_memory_bytes": size,
            "api_version": version,
        }
        for index, (kind, size, version) in enumerate(
            [
                ("cpu", 9, "1.4.0"),
                ("integrated", 8, "1.2.0"),
                ("discrete", 1, "1.3.0"),
                ("discrete", 2, "1.3.0"),
                ("discrete", 3, "1.1.200"),
            ]
        )
    ]
    assert [choose_device(found[:count], None)["index"] for count in (1, 2, 3, 5)] == [0, 1, 2, 3]
    assert [choose_device(found, wanted)["index"] for wanted in (0, 2, "INTEG")] == [0, 2, 1]
    with pytest.raises(VktraceError, match=r"needs Vulkan 1\.2"):
        choose_device(found, 4)


@pytest.mark.parametrize(
    ("families", "places"),
    [
        ([(1, "graphics compute transfer")], [(0, 0), (0, 0), (0, 0)]),
        ([(4, "compute transfer")], [(0, 0), (0, 1), (0, 2)]),
        (
            [
                (16, "graphics compute transfer"),
                (1, "transfer video_decode"),
                (2, "transfer sparse_binding"),
                (8, "compute transfer"),
            ],
            [(0, 0), (3, 0), (2, 0)],
        ),
    ],
)
def test_queues_are_separate_where_the_device_has_enough(families, places):
    described = [
        {"index": index, "count": count, "flags": flags.split()}
        for index, (count, flags) in enumerate(families)
    ]
    assert choose_queues(described) == dict(zip(QUEUES, places, strict=True))


def test_the_demo_checks_its_result(capsys):
    demo.main()
    assert "It matches NumPy's." in capsys.readouterr().out
    tile = demo.noisy_tile()
    drawing = demo.draw_with_numpy(tile).round()
    drawing[5, 7] += 2
    with pytest.raises(VktraceError, match="1 of the demo's pixels"):
        demo.check(drawing, tile)


def test_the_packaged_shaders_draw_what_their_sources_draw(tmp_path, monkeypatch):
    subprocess.run([ROOT / "scripts" / "shaders", tmp_path], check=True)
    folder = tmp_path / "compute" / "demo_shaders"
    assert {path.name for path in folder.iterdir()} == {
        path.name for path in demo.SHADERS.iterdir()
    }
    monkeypatch.setattr(demo, "RUNS", 1)
    tile = demo.noisy_tile()
    (packaged, _), (rebuilt, _) = demo.draw_on_device(tile), demo.draw_on_device(tile, folder)
    demo.check(rebuilt, tile)
    # Two compilers may round a few pixels differently.
    assert np.mean(packaged != rebuilt) < 0.001


def test_validation_reports_nothing(stack):
    environment = stack.environment() | {"VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1"}

    def output(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    without_barriers = """
from vktrace.compute import Device
from vktrace.compute import commands
commands.Commands._barrier = lambda *_: None
device = Device()
buffer = device.empty(4)
device.sequence().upload(buffer).download(buffer).eval()
"""
    assert "SYNC-HAZARD" in output("-c", without_barriers)
    assert "Validation" not in output("-m", "pytest", __file__, "-qsx", "-k", "not validation")
