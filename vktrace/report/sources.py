"""Finds the text of a kernel's source files, which no trace holds."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from vktrace.spirv.sources import embedded_sources

_MOST_BYTES = 16 << 20
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` knows more, which compilers do not count


class Sources:
    """Text inside a module is the very text that was compiled, so it goes before any file."""

    def __init__(self, folder: Path | None = None) -> None:
        self._modules: dict[str, bytes] = {}
        self._paths = sorted(folder.rglob("*")) if folder else []
        self.add_modules(_read(path) for path in self._paths if path.suffix.lower() == ".spv")

    def add_modules(self, modules: Iterable[bytes]) -> None:
        self._modules |= {hashlib.sha256(code).hexdigest(): code for code in modules}

    def lines_of(self, code_sha256: str, file: str) -> tuple[list[str], Path | None]:
        """A file's lines, if it is found, and its path if they were read from disk."""
        if text := embedded_sources(self._modules.get(code_sha256, b"")).get(file):
            return _LINE_END.split(text.rstrip()), None
        for path in self._candidates(file):
            if data := _read(path):
                return _LINE_END.split(data.decode("utf-8-sig", "replace").rstrip()), path
        return [], None

    def _candidates(self, file: str) -> Iterator[Path]:
        """Under the folder, the file whose path ends most like this one; then the path itself."""
        parts = PureWindowsPath(file).parts  # which takes either kind of slash
        for length in range(len(parts), 0, -1):
            alike = [path for path in self._paths if path.parts[-length:] == parts[-length:]]
            if len(alike) == 1:
                yield alike[0]
        yield Path(file)


def _read(path: Path) -> bytes:
    """A trace may name any path, such as that of a pipe or a device."""
    with suppress(OSError, ValueError):
        if path.is_file() and 0 < path.stat().st_size <= _MOST_BYTES:
            return path.read_bytes()
    return b""
