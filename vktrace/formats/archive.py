"""Reads files inside zips, in which CI systems hand out artifacts. Nothing is unpacked to disk.

A path may lead through a zip as through a folder: `artifacts.zip/traces/run.pftrace`.
"""

import errno
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import cast
from zipfile import BadZipFile, ZipFile, ZipInfo

from vktrace.errors import VktraceError

Opener = Callable[[], io.BufferedReader]

_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")  # a member, and the end of an empty zip
_UTF8_FLAG = 0x800
_MAX_DEPTH = 2  # a CI system zips what it is given, even if that is a zip


def file_on_disk(path: Path) -> Path:
    """The zip that a path leads through, or else the path itself."""
    return next(filter(os.path.isfile, path.parents), path)


def is_zip(path: Path) -> bool:
    """Never takes bytes out of a pipe. Why a file cannot be read is left for its reader to say."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) in _ZIP_STARTS
    return False


@contextmanager
def open_files(path: Path) -> Iterator[dict[Path, Opener]]:
    """The file at a path or, for a zip or a folder in one, all the visible files that it holds."""
    outer = file_on_disk(path)
    with outer.open("rb") as file:
        if not file.peek(4).startswith(_ZIP_STARTS):
            if outer != path:
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
            yield {path: lambda: file}
            return
        try:
            members = _members(file if file.seekable() else io.BytesIO(file.read()), outer, 1)
            yield {name: opener for name, opener in members if name.is_relative_to(path)}
        except (BadZipFile, zlib.error, lzma.LZMAError, UnicodeError, NotImplementedError) as error:
            raise VktraceError(f"the zip is damaged ({error}). Download it again.") from error


def _members(file: io.BufferedIOBase, path: Path, depth: int) -> Iterator[tuple[Path, Opener]]:
    archive = ZipFile(file)
    for member in archive.infolist():
        name = _name_of(member)
        # macOS adds a hidden twin of each file, whose name starts with `._`.
        if name.endswith("/") or Path(name).name.startswith("."):
            continue
        inner, opener = path / name.lstrip("/"), partial(_open_member, archive, member)
        if name.lower().endswith(".zip") and depth < _MAX_DEPTH:
            yield from _members(opener(), inner, depth + 1)
        else:
            yield inner, opener


def _name_of(member: ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # `zip` and macOS write UTF-8 without saying so
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")  # as older Windows tools write it


def _open_member(archive: ZipFile, member: ZipInfo) -> io.BufferedReader:
    try:
        return cast(io.BufferedReader, archive.open(member))
    except RuntimeError as error:
        cause = "needs a password" if member.flag_bits & 1 else "is compressed in an unknown way"
        raise VktraceError(f"the zip {cause}. Unpack it first.") from error
