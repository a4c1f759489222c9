"""Installs vktrace as users do, outside the checkout, on the oldest and newest Python."""

import email
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.native.build import FOLDER, make
from tests.support.clients import client
from tests.support.harness import CACHE, ROOT, SYSTEM
from tests.support.scripts import Scripts
from vktrace.formats.stored.read import read_trace
from vktrace.timeline.model import Category

UV = [sys.executable, "-m", "uv", "--quiet"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
MACHINES = ("x86_64", "aarch64")
LAYER = "vktrace/layer/libVkLayer_vktrace.so"
pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources():
    """A git repository of the checkout's files, and what is built from it."""
    names = run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0")
    files = [ROOT / name for name in names if (ROOT / name).is_file()]
    folder = FOLDER / "dépôt de test"

    def build(stamp):
        shutil.rmtree(folder, ignore_errors=True)
        for file in files:
            copy = folder / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*GIT, *step, cwd=folder)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        run(folder / "scripts/wheels", env=os.environ | {"PATH": path})
        stamp.touch()

    make(FOLDER / "distributions", files, build)
    return {
        **{machine: next(folder.glob(f"dist/*_{machine}.whl")) for machine in MACHINES},
        "wheel": next(folder.glob(f"dist/*_{os.uname().machine}.whl")),
        "pure": next(folder.glob("dist/*-py3-none-any.whl")),
        "sdist": next(folder.glob("dist/*.tar.gz")),
        "git": f"git+{folder.as_uri()}",
    }


@pytest.mark.parametrize("machine", MACHINES)
def test_a_wheel_serves_every_python_on_an_old_glibc(sources, machine):
    assert sources[machine].name.endswith(f"-py3-none-manylinux_2_28_{machine}.whl")
    names = zipfile.ZipFile(sources[machine]).namelist()
    assert {"vktrace/py.typed", LAYER} <= set(names)
    assert not [name for name in names if name.endswith((".c", ".h"))]
    audit = run(sys.executable, "-m", "auditwheel", "show", sources[machine])
    needed = re.search(rf'platform\s+tag:\s+"manylinux_2_(\d+)_{machine}"', audit)
    assert needed and int(needed[1]) <= 28, audit


def test_the_pure_wheel_reads_traces_and_says_what_recording_needs(sources, tmp_path):
    assert LAYER not in zipfile.ZipFile(sources["pure"]).namelist()
    home, scripts = tmp_path / "home", Scripts(tmp_path)
    run(*UV, "venv", "--python", CACHE / "python-oldest/bin/python", home)
    run(*UV, "pip", "install", "--python", home, sources["pure"])
    vktrace, trace = home / "bin/vktrace", ROOT / "tests/data/llama-h100.pftrace"
    assert "mul_mat" in scripts.command(vktrace, "summary", trace, PYTHONPATH=None).stdout
    refusal = scripts.command(vktrace, "record", "--", "true", status=126, PYTHONPATH=None)
    assert "manylinux wheel" in refusal.stderr


@pytest.mark.parametrize("python", ["oldest", "newest"])
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_installed_copy_traces(sources, source, python, tmp_path):
    home = tmp_path / "Zoë's tools"
    run(*UV, "venv", "--python", CACHE / f"python-{python}/bin/python", home)
    no_compiler = ["--only-binary", ":all:"] * (source == "wheel")
    run(*UV, "pip", "install", "--python", home, *no_compiler, sources[source])
    environment = os.environ | SYSTEM.variables
    environment["PYTHONWARNINGS"] = "error::FutureWarning"  # which users would see
    environment.pop("PYTHONPATH", None)
    vktrace, here = home / "bin/vktrace", {"cwd": home, "env": environment}

    run(vktrace, "demo", cwd=home, env=environment | {"PATH": str(home / "bin")})  # no compiler
    assert "bilateral" in run(vktrace, "summary", "vktrace.pftrace", "--json", **here)
    options = ["--timing", "shader", "--python", "-o", "ein Lauf ü.json"]
    run(vktrace, "record", *options, "--", *client("kp"), **here)
    commands = read_trace(home / "ein Lauf ü.json").commands
    assert (commands.timed & (commands.category == Category.GPU_DISPATCH)).sum() == 15


def test_the_lowest_declared_version_of_each_dependency_works(sources, tmp_path):
    home, scripts = tmp_path / "home", Scripts(tmp_path)
    wheel = zipfile.ZipFile(sources["wheel"])
    (metadata,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    declared = email.message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist")
    lowest = [requirement.replace(">=", "==").partition(";")[0] for requirement in declared]
    assert all("==" in requirement for requirement in lowest)
    run(*UV, "venv", "--python", CACHE / "python-oldest/bin/python", home)
    run(*UV, "pip", "install", "--python", home, sources["wheel"], *lowest)

    def vktrace(line):
        return scripts.command(home / "bin/vktrace", *line.split(), PYTHONPATH=None).stdout

    assert "PROGRAM" in vktrace("record --help") and "llvmpipe" in vktrace("devices")
    vktrace("demo -o run.pftrace")
    vktrace("export run.pftrace -o run.json.gz")
    vktrace("summary run.json.gz --html run.html")
    assert "data:image/svg" in (tmp_path / "run.html").read_text()
    assert "bilateral" in vktrace("summary run.pftrace")
    assert "bilateral" in vktrace("diff run.pftrace run.json.gz")
    source = """
        import vktrace
        with vktrace.Tracer("own.json") as tracer:
            vktrace.compute.Device().buffer(b"1234")
        assert len(tracer.timeline.submissions) == 1
    """
    scripts.command(home / "bin/python", scripts.write(source, prelude=""), PYTHONPATH=None)


def test_pytest_finds_the_plugin_of_an_installed_copy(sources, tmp_path):
    home, scripts = tmp_path / "home", Scripts(tmp_path)
    run(*UV, "venv", "--python", CACHE / "python-oldest/bin/python", home)
    run(*UV, "pip", "install", "--python", home, sources["wheel"], "pytest")
    source = """
        from vktrace.compute import Device
        def test_upload(vktrace_timeline):
            Device().buffer(b"1234")
            assert len(vktrace_timeline().commands) == 1
    """
    scripts.write(source, "suite/test_suite.py", prelude="")
    for options in [], ["--vktrace", "base"]:
        scripts.command(home / "bin/pytest", "suite", *options, PYTHONPATH=None)
    (trace,) = tmp_path.glob("base/*/*")
    assert len(read_trace(trace).commands) == 1
