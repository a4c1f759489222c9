"""Names kernels after the `.spv` files that hold their code."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from vktrace.columns import ABSENT, StringTable
from vktrace.errors import VktraceError
from vktrace.text import decode
from vktrace.timeline.batches import describe_batches
from vktrace.timeline.model import Kernel, Notice, TimelineData

_OUTRANKED = ("entry", "source", "hash", "file")


def name_from_files(timeline: TimelineData, folder: Path) -> TimelineData:
    """Rename the kernels whose code is in a `.spv` file under `folder`.

    Names that the program gave, to a pipeline, a module or a span, are kept.
    """
    files = _names_by_digest(folder)
    if timeline.kernels and not any(kernel.code_sha256 in files for kernel in timeline.kernels):
        message = (
            f"None of the .spv files under {folder} holds the code of a kernel in this trace. "
            "Name the folder of the very files that the program loaded."
        )
        return replace(timeline, notices=[*timeline.notices, Notice("shaders", message)])
    kernels = [_named(kernel, files.get(kernel.code_sha256)) for kernel in timeline.kernels]
    strings = StringTable(timeline.strings)
    pairs = zip(kernels, timeline.kernels, strict=True)
    renamed = [ABSENT if new is old else strings.add(new.name) for new, old in pairs]
    names = np.array([*renamed, ABSENT], np.int32)[timeline.commands.kernel]
    names = np.where(names == ABSENT, timeline.commands.name, names)
    commands = describe_batches(replace(timeline.commands, name=names), strings)
    return replace(timeline, kernels=kernels, commands=commands, strings=strings.strings)


def _named(kernel: Kernel, stem: str | None) -> Kernel:
    if stem is None or kernel.named_by not in _OUTRANKED:
        return kernel
    # One file may hold several entry points.
    name = stem if kernel.entry in ("", "main", stem) else f"{stem}:{kernel.entry}"
    return replace(kernel, name=name, named_by="file")


def _names_by_digest(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise VktraceError(f"{folder} is not a folder; --shaders takes a folder of .spv files")
    # Of identical files, the one nearest the top gives the name.
    paths = sorted(folder.rglob("*.[sS][pP][vV]"), key=lambda p: (len(p.parts), p), reverse=True)
    try:
        return {
            hashlib.sha256(path.read_bytes()).hexdigest(): decode(bytes(Path(path.stem)))
            for path in paths
            if path.is_file()
        }
    except OSError as error:
        raise VktraceError(f"cannot read {error.filename}: {error.strerror}") from error
