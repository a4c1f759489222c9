"""The layer under AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer."""

from functools import cache

import pytest

from tests.native.build import FOLDER, ROOT, SOURCES, make
from tests.support.faults import faulty
from tests.support.generated import check_against_model
from tests.support.harness import NEWEST, case, check_order, record
from vktrace.layer.environment import LIBRARY, LIBRARY_VARIABLE

MEMORY, THREADS = "address,undefined", "thread"
SUPPRESSIONS = SOURCES / "suppressions"


@cache
def sanitized(sanitizer):
    """The variables that load such a build of the layer. Any finding changes the exit status."""

    def build(marker):
        from codegen.build import build_layer

        flags = ["-g", "-O1", "-fno-lto", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
        # The one fence orders reads of the GPU's writes, which no sanitizer sees.
        build_layer(marker.parent, [*flags, "-DCHECK_LOCKS", "-Wno-tsan"])
        marker.touch()

    patterns = (
        "vktrace/layer/**/*.[ch]",
        "vktrace/layer/*.py",
        "codegen/*.py",
        "vktrace/capture/*.py",
    )
    sources = [source for pattern in patterns for source in ROOT.glob(pattern)]
    library = make(FOLDER / f"layer-{sanitizer}" / "built", sources, build).with_name(LIBRARY.name)
    hooks = [b"__tsan_write"] if sanitizer == THREADS else [b"__asan_report", b"__ubsan_handle"]
    assert all(hook in library.read_bytes() for hook in hooks)
    return {
        LIBRARY_VARIABLE: str(library),
        "LSAN_OPTIONS": f'suppressions="{SUPPRESSIONS}/leaks.txt"',
        "TSAN_OPTIONS": f'suppressions="{SUPPRESSIONS}/races.txt"',
        "UBSAN_OPTIONS": "print_stacktrace=1",
        # A library that has been unloaded can match no suppression.
        "VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING": "1",
    }


@pytest.mark.parametrize("sanitizer", [MEMORY, THREADS])
@pytest.mark.parametrize(
    ("route", "timing", "seed"),
    [("copy", "commands", 101), ("host", "auto", 103), ("copy", "shader", 104)],
)
def test_generated_programs(sanitizer, route, timing, seed):
    how = faulty(queues=1)
    how["env"] |= sanitized(sanitizer)
    check_against_model(NEWEST.on(route), seed, timing, sanitizer=sanitizer, validate=False, **how)


@pytest.mark.parametrize(
    ("sanitizer", "route", "program", "options"),
    [
        (MEMORY, "copy", "buffers resubmitted 10000 2", ""),
        (MEMORY, "host", "buffers nested_secondaries", "--counters"),
        (MEMORY, "host", "buffers resets", "--timing=shader"),
        (MEMORY, "host", "buffers empty", ""),
        (MEMORY, "copy", "buffers read_only_chains", "--counters --timing=shader"),
        (MEMORY, "copy", "commands transfers", ""),
        (MEMORY, "copy", "kernels full_push_constants", "--timing=shader"),
        (MEMORY, "copy", "names kernels", ""),
        (MEMORY, "copy", "names sources", "--timing=shader"),
        (MEMORY, "copy", "names spanning_labels", ""),
        (MEMORY, "copy", "names open_labels 1", "--max-size=500kB"),
        (MEMORY, "host", "passes passes 1 5", "--counters"),
        (MEMORY, "copy", "passes suspended 2", ""),
        (MEMORY, "copy", "rays rays 2", ""),
        (MEMORY, "copy", "names removed", ""),
        (MEMORY, "copy", "queues devices", ""),
        (MEMORY, "copy", "queues children 0", ""),
        (MEMORY, "host", "waits kinds", ""),
        (THREADS, "copy", "queues threads 8 50", "--counters"),
        (THREADS, "host", "queues threads 8 50", ""),
        (THREADS, "copy", "queues threads 8 400", "--max-size=500kB"),
        (THREADS, "copy", "queues opening_at_once", "--timing=shader"),
    ],
)
def test_programs(sanitizer, route, program, options):
    command = case(*program.split(), sanitizer=sanitizer)
    env = sanitized(sanitizer)
    result = record(NEWEST.on(route), command, *options.split(), validate=False, env=env)
    assert "Sanitizer" not in result.stderr, result.output
    assert result.timeline.commands.timed.any()
    assert result.timeline.partial == ("--max-size" in options)
    check_order(result.timeline)
