"""The layer's folders and files call one way, and only one of them knows the operating system."""

import re
from graphlib import TopologicalSorter

from vktrace.layer.environment import LIBRARY

FOLDERS = ["base", "capture", "containers", "device", "kernels", "recording", "submission", "entry"]
PRIVATE_HEADERS = {"recording/buffer.h", "submission/queue.h"}
STANDARD_HEADERS = {"errno.h", "stdbool.h", "stdio.h", "stdlib.h", "string.h"}
SOURCES = {
    path: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    for path in LIBRARY.parent.rglob("*.[ch]")
}


def level(path):
    return FOLDERS.index(path.parent.name)


def test_a_file_includes_only_its_own_folder_and_the_public_headers_below():
    for path, text in SOURCES.items():
        for header in re.findall(r'#include "(\w+/\w+\.h)"', text):
            below = level(path) - level(LIBRARY.parent / header)
            assert below == 0 or (below > 0 and header not in PRIVATE_HEADERS), (path, header)


def test_calls_go_down_and_never_in_a_circle():
    owners = {
        name: path
        for path, text in SOURCES.items()
        for name in re.findall(r"^(?!static|typedef)\w[\w *]*?(\w+)\([^;{]*\{", text, re.MULTILINE)
    }
    assert owners["collect_queue"].name == "readback.c"
    callees = {
        path: {owners[name] for name in re.findall(r"(?<![.>\w])(\w+)\(", text) if name in owners}
        - {path}
        for path, text in SOURCES.items()
        if path.suffix == ".c"
    }
    for path, called in callees.items():
        assert all(level(other) <= level(path) for other in called), (path, called)
    TopologicalSorter(callees).prepare()


def test_only_one_pair_of_files_includes_the_systems_headers():
    knowing = {
        path.name
        for path, text in SOURCES.items()
        if set(re.findall(r"#include <(.*)>", text)) - STANDARD_HEADERS or "pthread_" in text
    }
    assert knowing == {"os.h", "os.c"}
