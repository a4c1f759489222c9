"""Checks where a trace will go, before the work of making it is done."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from vktrace.errors import VktraceError


def check_writable(path: Path) -> None:
    try:
        problem = _problem(path)
    except OSError as error:
        problem = f"{error.strerror}. Mend that"
    if problem:
        raise VktraceError(f"Cannot write the trace to {path}: {problem}, or choose another path.")


def is_stream(path: Path) -> bool:
    """A device or pipe, which is written in place and has no folder to work in."""
    return path.exists() and not path.is_file()


def claim_unused_name(stem: str) -> Path:
    """Create an empty `STEM.pftrace`, or `STEM-2.pftrace` and so on if that exists."""
    for number in count(1):
        path = Path(f"{stem}.pftrace" if number == 1 else f"{stem}-{number}.pftrace")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    return path


def _problem(path: Path) -> str:
    """What is wrong and how to mend it, or nothing."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # the tests below would take a loop of links for a free name
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        return "it is a folder. Name a file in it"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only. Make it writable"
    if is_stream(path):
        return ""
    if not folder.is_dir():
        return f"the folder {folder} does not exist. Create it"
    writable = os.access(folder, os.W_OK | os.X_OK)
    return "" if writable else f"the folder {folder} is read-only. Make it writable"
