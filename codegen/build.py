"""Compiles the layer: `python -m codegen.build [FOLDER]`. VKTRACE_CFLAGS adds compiler flags."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from codegen.dispatch import write_dispatch
from codegen.header import write_vulkan_header
from codegen.layouts import write_layouts
from codegen.lookups import write_lookups
from codegen.tables import write_tables
from vktrace.layer.environment import LIBRARY, MANIFEST, manifest

SOURCES = LIBRARY.parent
FLAGS = (
    *("-std=c11", "-D_GNU_SOURCE", "-O3", "-flto=auto", "-Wall", "-Wextra", "-Wshadow", "-pthread"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,defs"),
    # The loader unloads layers with each instance, but the capture belongs to the process.
    "-Wl,-z,nodelete",
)
_INSTALL = "On Debian or Ubuntu: sudo apt install gcc libc6-dev"


def build_layer(folder: Path = SOURCES, extra_flags: Sequence[str] = ()) -> Path:
    """Write the library and its manifest to `folder`, and return the library's path."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    if not shutil.which(compiler[0]):
        sys.exit(f"vktrace needs a C compiler, and {compiler[0]} was not found. {_INSTALL}")
    flags = [*FLAGS, *shlex.split(os.environ.get("VKTRACE_CFLAGS", "")), *extra_flags]
    sources = sorted(SOURCES.glob("*/*.c"))
    with tempfile.TemporaryDirectory() as scratch:
        generated = Path(scratch)
        write_vulkan_header(generated)
        write_layouts(generated)
        write_lookups(generated)
        write_tables(generated)
        write_dispatch(generated, "".join(source.read_text() for source in sources))
        sources += sorted(generated.glob("*.c"))
        library = folder / LIBRARY.name
        # A running program may have the old library mapped, so replace it whole.
        fresh = folder / f".{os.getpid()}.{LIBRARY.name}"
        includes = [f"-I{generated}", f"-I{SOURCES}"]
        command = [*compiler, *flags, *includes, *map(str, sources), "-o", str(fresh)]
        if subprocess.run(command).returncode:
            sys.exit(f"vktrace's layer did not compile. It needs libc's headers too. {_INSTALL}")
        fresh.replace(library)
    (folder / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).write_text(manifest())
    return library


if __name__ == "__main__":
    build_layer(Path(sys.argv[1]) if sys.argv[1:] else SOURCES)
