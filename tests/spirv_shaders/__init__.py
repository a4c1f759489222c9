"""Builds the shaders in this folder, and others given as text."""

import random
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
GLSL = sorted(path.name for path in FOLDER.glob("*.comp"))
# The oldest Vulkan that takes each version of SPIR-V, once that is 1.1 or later.
VULKAN_FOR = {
    **dict.fromkeys(("1.0", "1.1", "1.2", "1.3"), "vulkan1.1"),
    "1.4": "vulkan1.1spv1.4",
    "1.5": "vulkan1.2",
    "1.6": "vulkan1.3",
}


def run(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=FOLDER)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


@cache
def build(name, version="1.3", *flags):
    if name.endswith(".spvasm"):
        return assemble((FOLDER / name).read_text(), version)
    with tempfile.NamedTemporaryFile() as out:
        run(
            "glslangValidator",
            "-V",
            "--target-env",
            f"spirv{version}",
            *flags,
            name,
            "-o",
            out.name,
        )
        return out.read()


def assemble(text, version="1.3"):
    return run("spirv-as", "--target-env", f"spv{version}", "-", "-o", "-", stdin=text.encode())


def compile_glsl(text, *flags):
    return run("glslc", "-fshader-stage=comp", *flags, "-", "-o", "-", stdin=text.encode())


def validate(code, version="1.3"):
    run("spirv-val", "--target-env", VULKAN_FOR[version], "-", stdin=code)


def disassemble(code):
    return run("spirv-dis", "-", stdin=code).decode()


def damaged(code, count, seed):
    """Copies that are cut short, or have words changed to likely ids, lengths and opcodes."""
    rng = random.Random(seed)
    original = struct.unpack(f"<{len(code) // 4}I", code)
    for _ in range(count):
        words = list(original)
        for _ in range(rng.choice((1, 1, 2, 8))):
            at = rng.randrange(len(words))
            words[at] = rng.choice(
                (
                    rng.randrange(original[3]),
                    rng.choice(original),
                    rng.getrandbits(32),
                    words[at] ^ 1 << rng.randrange(32),
                    words[at] & 0xFFFF0000 | rng.randrange(80),
                )
            )
        changed = struct.pack(f"<{len(words)}I", *words)
        yield changed[: rng.randrange(len(changed))] if rng.random() < 0.1 else changed
