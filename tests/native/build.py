"""Builds the C programs and shaders in this folder when their sources change.

`python -m tests.native.build FOLDER` builds them all, for a machine that lacks the tools.
There, VKTRACE_TEST_PREBUILT names that folder.
"""

import fcntl
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).parent
ROOT = SOURCES.parents[1]
PREBUILT = os.environ.get("VKTRACE_TEST_PREBUILT")
FOLDER = Path(PREBUILT).resolve() if PREBUILT else ROOT / "build" / "tests"
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread"]
_SHADER_TOOLS = {
    ".spvasm": ["spirv-as", "--target-env", "vulkan1.0"],
    **dict.fromkeys([".rgen", ".rmiss"], ("glslc", "--target-env=vulkan1.2")),
}
LOADER = "-l:libvulkan.so.1"


def make(target, sources, build):
    """Call `build(path)` unless `target` is newer than `sources`. Other processes wait."""
    if PREBUILT:
        assert target.exists(), f"{target} is missing: run `python -m tests.native.build FOLDER`"
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        newest = max(source.stat().st_mtime for source in [Path(__file__), *sources])
        if not target.exists() or target.stat().st_mtime < newest:
            fresh = target.with_name(f".fresh.{target.name}")
            build(fresh)
            fresh.replace(target)
    return target


def _tool(target, sources, *command):
    def build(path):
        done = subprocess.run([*command, "-o", path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return make(target, sources, build)


def _compile(target, sources, flags, folder):
    def write_header(path):
        from codegen.header import write_vulkan_header

        write_vulkan_header(folder)
        path.touch()

    header = make(folder / "header", [ROOT / "codegen" / "header.py"], write_header)
    includes = [f"-I{folder}", f"-I{SOURCES}"]
    inputs = [header, *sources, *SOURCES.glob("*.h")]
    return _tool(folder / target, inputs, "cc", *FLAGS, *includes, *sources, *flags)


@cache
def shaders(folder=FOLDER):
    shared = list(SOURCES.glob("shaders/*.glsl"))
    for source in set(SOURCES.glob("shaders/*")) - set(shared):
        tool = _SHADER_TOOLS.get(source.suffix, ["glslc"])
        _tool(folder / f"{source.name}.spv", [source, *shared], *tool, source)
    return folder


@cache
def program(name, sanitizer="", folder=FOLDER):
    """NAME.c, or the C file at a path, linked with the rig. `sanitizer` is as for -fsanitize."""
    source = name if isinstance(name, Path) else SOURCES / f"{name}.c"
    flags, suffix = (["-g", f"-fsanitize={sanitizer}"], f"-{sanitizer}") if sanitizer else ([], "")
    shaders(folder)
    rig = _compile(f"rig{suffix}.o", [SOURCES / "rig.c"], ["-c", *flags], folder)
    return _compile(source.stem + suffix, [source, rig], [*flags, LOADER], folder)


@cache
def library(name, folder=FOLDER):
    """NAME.c, which ends in `_layer`, as a shared library that does not link the loader."""
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete"]
    return _compile(f"lib{name}.so", [SOURCES / f"{name}.c"], flags, folder)


if __name__ == "__main__":
    for path in SOURCES.glob("*.c"):
        if path.stem != "rig":
            builder = library if path.stem.endswith("_layer") else program
            builder(path.stem, folder=Path(sys.argv[1]).resolve())
