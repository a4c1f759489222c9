"""Checks where a trace will go, before the work of making it is done."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from vktrace.errors import VktraceError

DEFAULT_STEM = "vktrace"

_MOST_LINKS = 40


def check_writable(path: Path) -> None:
    try:
        problem = _problem(path)
    except OSError as error:
        problem = f"{error.strerror}. Mend that"
    if problem:
        raise VktraceError(f"Cannot write the trace to {path}: {problem}, or choose another path.")


def check_output(path: Path | None) -> None:
    """With no path, the trace will get a name in the working folder."""
    if path:
        check_writable(path)
    elif not os.access(os.curdir, os.W_OK | os.X_OK):
        raise VktraceError("Cannot write here: Permission denied. Name another path with -o.")


def named_descriptor(path: Path) -> int | None:
    """The open file that a name such as `/dev/stdout` stands for, whatever it leads to."""
    descriptors = os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """A device or a pipe, which is written in place."""
    return path.exists() and not path.is_file()


def claim_unused_name(stem: str) -> AbstractContextManager[Path]:
    """Hold `STEM.pftrace`, or `STEM-2.pftrace` and so on if that exists, unless the block fails."""
    return _claim_first(Path(f"{stem}{f'-{n}' * (n > 1)}.pftrace") for n in count(1))


def claim_numbered_name(like: Path, word: str) -> AbstractContextManager[Path]:
    """Likewise `run-WORD-1.json` and so on, beside `run.json`."""
    suffix = "".join(like.suffixes[-2 if like.suffix.lower() == ".gz" else -1 :])
    stem = like.name.removesuffix(suffix)
    return _claim_first(like.with_name(f"{stem}-{word}-{n}{suffix}") for n in count(1))


@contextmanager
def _claim_first(paths: Iterator[Path]) -> Iterator[Path]:
    for path in paths:
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise VktraceError(f"Cannot write {path}: {error.strerror}.") from error
        break
    try:
        yield path
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def output_or_unused_name(path: Path | None) -> AbstractContextManager[Path]:
    return nullcontext(path) if path else claim_unused_name(DEFAULT_STEM)


def _problem(path: Path) -> str:
    """What is wrong and how to mend it, or nothing."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # the tests below would take a loop of links for a free name
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        return "it is a folder. Name a file in it"
    if (descriptor := named_descriptor(path)) is not None:
        # A link's mode shows how its file was opened.
        is_open = path.exists() and Path(f"/dev/fd/{descriptor}").lstat().st_mode & stat.S_IWUSR
        return "" if is_open else "it is not open for writing. Redirect it"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only. Make it writable"
    if is_stream(path):
        return ""
    if not folder.is_dir():
        return f"the folder {folder} does not exist. Create it"
    writable = os.access(folder, os.W_OK | os.X_OK)
    return "" if writable else f"the folder {folder} is read-only. Make it writable"
