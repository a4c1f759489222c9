"""Tells a name from a placeholder, and names kernels after the `.spv` files of their code."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

from vktrace.errors import VktraceError
from vktrace.text import encodable
from vktrace.timeline import notices
from vktrace.timeline.model import Kernel, TimelineData
from vktrace.timeline.titles import title_commands

# What runtimes call any object or entry point for which the program gave them no name.
_PLACEHOLDER = re.compile(
    r"\s*|main|dawn_entry_point(_\w*)?|tint_symbol(_\d+)?"
    r"|Dawn_(ComputePipeline|RenderPipeline|ShaderModule)_?"
    r"|[<(\[]?(?i:unnamed|unlabell?ed)\b.*",
    re.DOTALL,
)
_FILE_NAME_DIGITS = 12
_OUTRANKED = ("entry", "source", "turn", "hash", "file")


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def module_file_name(digest: str) -> str:
    """What `--save-shaders` calls the module with this SHA-256."""
    return f"{digest[:_FILE_NAME_DIGITS]}.spv"


def module_files(folder: Path) -> list[Path]:
    return list(filter(Path.is_file, folder.rglob("*.[sS][pP][vV]")))


def name_from_files(timeline: TimelineData, folder: Path) -> TimelineData:
    """Rename the kernels whose code is in a `.spv` file under `folder`.

    Names that the program gave, to a pipeline, a module or one dispatch's span, are kept.
    """
    files = names_by_digest(folder)
    if timeline.kernels and not any(kernel.code_sha256 in files for kernel in timeline.kernels):
        unmatched = replace(timeline)
        notices.NO_SHADER_FILES.add_to(unmatched, folder=folder)
        return unmatched
    kernels = [_named(kernel, files.get(kernel.code_sha256)) for kernel in timeline.kernels]
    return title_commands(replace(timeline, kernels=kernels))


def _named(kernel: Kernel, stem: str | None) -> Kernel:
    if not stem or kernel.named_by not in _OUTRANKED:
        return kernel
    # One file may hold several entry points.
    entry_tells = not is_placeholder(kernel.entry) and kernel.entry != stem
    return replace(kernel, name=f"{stem}:{kernel.entry}" if entry_tells else stem, named_by="file")


def names_by_digest(folder: Path) -> dict[str, str]:
    """The name is empty for a saved module that the user has yet to rename."""
    if not folder.is_dir():
        raise VktraceError(f"{folder} is not a folder; --shaders takes a folder of .spv files")
    # Of identical files, the one nearest the top gives the name.
    paths = sorted(module_files(folder), key=lambda path: (len(path.parts), path))
    names: dict[str, str] = {}
    try:
        for path in paths:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            name = "" if path.name == module_file_name(digest) else encodable(path.stem)
            names[digest] = names.get(digest) or name
    except OSError as error:
        raise VktraceError(f"cannot read {error.filename}: {error.strerror}") from error
    return names
