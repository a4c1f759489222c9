"""Runs the set-up on a pretended machine, whose commands are stubs."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.harness import ROOT


class Machine:
    """A checkout, and a user who is not root. No package is installed."""

    def __init__(self, folder):
        self.bin, self.checkout = folder / "bin", folder / "dépôt de test"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        self.bin.mkdir()
        for name in ("dirname", "find", "grep"):
            (self.bin / name).symlink_to(shutil.which(name))
        self.stub("id", "echo 1000")
        self.stub("apt-get", "exit 100")

    def stub(self, name, body="", folder=None):
        path = (folder or self.bin) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def set_up(self):
        """As an earlier run leaves it."""
        self.stub("dpkg-query", "echo installed")
        self.stub("python3")
        for name in ("pyproject.toml", "codegen/build.py", "vktrace/layer/libVkLayer_vktrace.so"):
            self.stub(name, folder=self.checkout)
            os.utime(self.checkout / name, (0, 0))
        for name in ("pip", "vktrace"):
            self.stub(name, f'echo {name} "$@"', self.checkout / ".venv/bin")

    def run(self, script, *arguments):
        variables = {"PATH": str(self.bin), "HOME": str(self.bin.parent)}
        command = [self.checkout / "scripts" / script, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("sudo", ["absent", "refusing"])
def test_a_user_without_root_gets_the_whole_command(machine, sudo):
    if sudo == "refusing":
        machine.stub("sudo", "echo refused >&2; exit 1")
    done = machine.run("demo")
    assert done.returncode == 1
    assert done.stderr.count("refused") == (sudo == "refusing")
    command = done.stderr.splitlines()[-1]
    assert "apt-get update && apt-get install " in command
    assert command.endswith(" gcc libc6-dev libvulkan1 python3-venv")


def test_the_demo_installs_again_only_after_a_change(machine):
    machine.set_up()
    assert machine.run("demo").stdout == "vktrace demo\n"
    os.utime(machine.checkout / "codegen/build.py", (2**32, 2**32))
    assert machine.run("demo").stdout == "pip install -q -e .\nvktrace demo\n"


def test_the_quick_check_installs_again_only_after_a_change(machine):
    machine.set_up()
    for name in ("python", "ruff", "mypy", "pytest"):
        machine.stub(name, f'echo {name} "$@"', machine.checkout / ".venv/bin")
    machine.stub("google-chrome")
    installed = machine.checkout / ".venv/tests-installed"
    installed.touch()
    lines = machine.run("test", "--quick", "-x").stdout.splitlines()
    assert lines == ["ruff check", "ruff format --check", "mypy", "pytest -n 2 --quick -x"]
    (machine.checkout / "codegen/build.py").touch()
    assert machine.run("test", "--quick").stdout.startswith("python -m codegen.build")
    os.utime(installed, (1, 1))
    assert machine.run("test", "--quick").stdout.startswith("pip install")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_or_failing_compiler_gets_advice(compiler, tmp_path):
    command = [sys.executable, "-m", "codegen.build", tmp_path]
    variables = os.environ | {"CC": compiler}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "apt install gcc libc6-dev" in done.stderr and "Traceback" not in done.stderr
