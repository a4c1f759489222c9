"""`--python` and `python=True`."""

import os
import sys
import venv
from collections import Counter
from pathlib import Path

import pytest

from tests.support.harness import CACHE, ROOT
from tests.support.scripts import args_of, host
from vktrace.timeline.model import Category

# Needs only the standard library: it makes a device through the loader's C interface.
PROGRAM = """\
import ctypes, importlib.util, json, os, struct, subprocess, sys, threading

def make_device():
    vulkan, handle = ctypes.CDLL("libvulkan.so.1"), ctypes.c_void_p()
    assert not vulkan.vkCreateInstance(struct.pack("I60x", 1), None, ctypes.byref(handle))
    vulkan.vkEnumeratePhysicalDevices(handle, struct.pack("I", 1), ctypes.byref(handle))
    priority = ctypes.c_float(1)
    queue = struct.pack("IP3IP", 2, 0, 0, 0, 1, ctypes.addressof(priority))
    queue = ctypes.create_string_buffer(queue)
    info = struct.pack("IP2IP40x", 3, 0, 0, 1, ctypes.addressof(queue))
    assert not vulkan.vkCreateDevice(handle, info, None, ctypes.byref(handle))

def numbers():
    yield 1
    yield 2

def fails():
    raise KeyError

def recurse(depth):
    return depth and recurse(depth - 1)

def in_thread(): json.dumps([number for number in numbers()])
def in_child(): pass
def in_fork(): pass

if sys.argv[1:]:
    sys.exit(in_child())
assert not importlib.util.find_spec("vktrace")
if not os.fork():
    in_fork()
    os._exit(0)
os.wait()
make_device()
thread = threading.Thread(target=in_thread, name="worker")
thread.start(), thread.join()
try:
    fails()
except KeyError:
    recurse(3)
subprocess.run([sys.executable, __file__, "child"], check=True, env=dict(os.environ))
"""


def _other_pythons():
    """Versions differ in how they report calls. To the oldest and newest, add any of pyenv's."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = [CACHE / "python-oldest", CACHE / "python-newest", *pyenv.glob("versions/3.1[0-9]*")]
    return [path / "bin/python" for path in sorted(found)]


@pytest.mark.parametrize("python", [None, *_other_pythons()], ids=lambda p: p and p.parts[-3])
def test_a_python_that_lacks_vktrace(scripts, python):
    if not python:
        venv.create(scripts.folder / "bare", symlinks=True)
        python = scripts.folder / "bare/bin/python"
    script = scripts.write(PROGRAM, prelude="")
    timeline = scripts.record(script, "--python", python=python, PYTHONPATH=None)
    slices = host(timeline, Category.HOST_PYTHON)
    assert Counter(name for name, _ in slices) == {
        **{"script.py": 2, "make_device": 1, "in_thread": 1, "numbers": 3},
        **{"fails": 1, "recurse": 4, "in_child": 1, "in_fork": 1},
    }
    assert not any("unfinished" in args_of(timeline, row) for _, row in slices)
    rows = dict(slices)
    assert args_of(timeline, rows["make_device"]) == {"file": "script.py", "line": 3}
    threads = {name: timeline.threads[timeline.host.thread[row]] for name, row in slices}
    assert threads["in_thread"].name == "worker"
    assert len({threads[name].process for name in ("fails", "in_child", "in_fork")}) == 3


@pytest.mark.parametrize("customised", [False, True])
def test_the_program_sees_no_difference(scripts, customised):
    if customised:
        scripts.write("print('customised')", "own/sitecustomize.py", prelude="")
    scripts.write("print('shadows the standard library')", "random.py", prelude="")
    source = """
        import random, sys
        print(sys.path, sys.modules.get("sitecustomize"), "vktrace" in sys.modules)
        class Late:
            def __del__(self):
                print("finalised")
        def recurse():
            recurse()
        def fail():
            raise KeyError
        late = Late()
        try:
            recurse()
        except RecursionError:
            pass
        fail()
    """
    command = [sys.executable, scripts.write(source, prelude="")]
    variables = {"PYTHONPATH": f"{scripts.folder / 'own'}:{ROOT}", "status": 1}
    plain = scripts.command(*command, **variables)
    vktrace = [sys.executable, "-I", "-m", "vktrace"]
    traced = scripts.command(*vktrace, "record", "--python", "--", *command, **variables)
    assert ("customised" in plain.stdout) == customised
    assert traced.stdout == plain.stdout
    assert traced.stderr.partition("vktrace: ")[0] == plain.stderr


def test_threads_lose_no_update_to_a_closure_on_python_3_10(scripts):
    source = """
        import sys, threading
        sys.setswitchinterval(1e-4)
        class Count:
            def __init__(self, value):
                self.value = value
            def __del__(self):  # lets other threads in, wherever a count is freed
                sys.stdout.flush()
        def main():
            done, lock = Count(0), threading.Lock()
            def add():
                nonlocal done
                with lock:
                    done = Count(done.value + 1)
            def work():
                for _ in range(5000):
                    add()
            threads = [threading.Thread(target=work) for _ in range(4)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            print(done.value, bool(sys.getprofile()))
        main()
    """
    command = [CACHE / "python-oldest/bin/python", scripts.write(source, prelude="")]
    vktrace = [sys.executable, "-m", "vktrace", "record", "--python", "--"]
    assert scripts.command(*vktrace, *command, status=1).stdout == "20000 True\n"


@pytest.mark.parametrize("patch", ["", "from gevent import monkey; monkey.patch_all()"])
def test_greenlets_keep_their_own_spans_and_calls(scripts, patch):
    source = """
        import gevent, vktrace
        def fetch(sequence):
            gevent.sleep(0.02), sequence.eval()
        def store(sequence):
            gevent.sleep(0.03), sequence.eval()
        def task(name, step):
            sequence = device.sequence(name).upload(device.empty(64))
            with vktrace.span(name):
                for _ in range(3):
                    step(sequence)
            sequence.eval()
        device = vktrace.compute.Device()
        with vktrace.span("both"):
            tasks = [gevent.spawn(task, "a", fetch), gevent.spawn(task, "b", store)]
            gevent.joinall(tasks, raise_error=True)
        gevent.sleep(0.01)
        vktrace.mark("joined")
    """
    timeline = scripts.record(scripts.write(source, prelude=patch), "--python")
    runs = Counter((run.name, run.span) for run in timeline.list_submissions())
    assert runs == {("a", "a"): 3, ("b", "b"): 3, ("a", "both"): 1, ("b", "both"): 1}
    assert {row.name for row in timeline.summary("span").kernels} == {
        "both",
        "both / a",
        "both / b",
    }
    calls, ends_ns = host(timeline, Category.HOST_PYTHON), timeline.host.end_ns
    assert Counter(name for name, _ in calls) == {"script.py": 1, "task": 2, "fetch": 3, "store": 3}
    assert not any("unfinished" in args_of(timeline, row) for _, row in calls)
    for function, buffer in ("fetch", "a"), ("store", "b"):
        own_runs = [run for run in timeline.list_submissions() if run.name == buffer]
        own_calls = [row for name, row in calls if name == function]
        for row, run, later in zip(own_calls, own_runs, own_runs[1:], strict=False):
            assert timeline.host.start_ns[row] < run.submit_ns < ends_ns[row] < later.submit_ns


def test_kompute_kernels_show_where_they_were_created_and_recorded(scripts):
    source = """
        import kp
        def create():
            return manager.algorithm([manager.tensor_t(np.zeros(4, np.uint32))], spirv, (4, 1, 1))
        def helper():
            pass
        def record(algorithm):
            helper()
            with span("label"):
                return manager.sequence().record(kp.OpAlgoDispatch(algorithm))
        manager, spirv = kp.Manager(), compile_glsl()
        record(create()).eval()
    """
    (kernel,) = scripts.record(source, "--python").kernels
    assert (kernel.name, kernel.created_in, kernel.recorded_in) == ("label", "create", "record")
    if sys.version_info >= (3, 11):  # before, a profiler does not hear of pybind11's methods
        assert "OpAlgoDispatch" in line_at(scripts, kernel.recorded_at)


def line_at(scripts, place):
    file, line = place.split(":")
    return (scripts.folder / file).read_text().splitlines()[int(line) - 1]


def test_a_hot_function_has_no_line_rather_than_a_wrong_one(scripts):
    source = """
        def build(rig, sequence):
            for turn in range(30_001):
                len("")
                if turn in (0, 30_000):
                    sequence.dispatch(rig.kernels[turn > 0], [rig.x], 1)  # here
            return sequence
        rig = Rig()
        build(rig, rig.device.sequence()).eval()
    """
    early, late = scripts.record(source, "--python").kernels[:2]
    assert line_at(scripts, early.recorded_at).endswith("# here")
    assert (late.recorded_in, late.recorded_at) == ("build", "")


def test_each_kernel_shows_the_line_that_recorded_it(scripts):
    scripts.write("def add(s, k, x):\n    s.dispatch(k, [x], 1)  # three", "other.py", prelude="")
    source = """
        import other
        def nothing():
            len("")
        def build(rig, sequence):
            sequence.dispatch(rig.kernels[0], [rig.x], 1)  # zero
            sequence.dispatch(nothing() or rig.kernels[1], [rig.x], 1)  # one
            [sequence.dispatch(k, [rig.x], 1) for k in rig.kernels[2:3]]  # two
            other.add(sequence, rig.kernels[3], rig.x)
            sequence.dispatch(rig.kernels[0], [rig.x], 1)  # again
            return sequence
        rig = Rig()
        build(rig, rig.device.sequence()).eval()
    """
    kernels = scripts.record(source, "--python").kernels
    found = {k.constants["STEP"]: line_at(scripts, k.recorded_at).split("# ")[1] for k in kernels}
    assert found == {"0": "zero", "1": "one", "2": "two", "3": "three"}


def test_a_tracer_adds_functions_only_while_it_is_open(scripts):
    scripts.write("def in_child(): pass\nin_child()", "child.py", prelude="")
    scripts.run("""
        from vktrace.timeline.model import Category
        def in_thread():
            pass
        vktrace.enable()
        environment = dict(os.environ)
        for python in True, False, True:
            with Tracer(python=python) as tracer:
                rig = Rig()
                rig.device.sequence().dispatch(rig.kernels[0], [rig.x], 1).eval()
                thread = threading.Thread(target=in_thread)
                thread.start(), thread.join()
                subprocess.run([sys.executable, "child.py"], check=True)
            functions = host(tracer.timeline, Category.HOST_PYTHON)
            names = [name.split(".")[-1] for name, _ in functions]
            assert names == ["__init__", "compile_glsl", "in_thread", "py", "in_child"] * python
            assert tracer.timeline.kernels[0].recorded_in == "script.py" * python
            assert not sys.getprofile() and os.environ == environment
    """)


def test_enable_remembers_functions_from_before_the_tracer(scripts):
    scripts.run("""
        vktrace.enable(python=True)
        sequence = Rig().sequence(0)
        with Tracer() as tracer:
            sequence.eval()
        (kernel,) = tracer.timeline.kernels
        assert kernel.created_in.endswith("__init__") and kernel.recorded_in.endswith("add")
    """)
