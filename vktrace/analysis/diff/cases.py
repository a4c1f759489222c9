"""Finds the runs that each side of a comparison names.

A trace is one run, a folder's traces are repeated runs, and its subfolders are cases. A zip of one
trace stands for that trace, and a zip of several for their folder.
"""

import os
from pathlib import Path

from vktrace.errors import VktraceError
from vktrace.formats.archive import file_on_disk, is_zip
from vktrace.formats.stored.read import traces_in_zip

Cases = dict[str, list[Path]]  # a trace, or a folder of runs, is one case called ""

_SUFFIXES = (".pftrace", ".pftrace.gz", ".perfetto-trace", ".json", ".json.gz")


def find_cases(base: Path, new: Path) -> tuple[Cases, Cases]:
    olds, news = _cases(base), _cases(new)
    return _named_like(news, olds), _named_like(olds, news)


def _named_like(other: Cases, cases: Cases) -> Cases:
    """In a zip, a lone folder may be a wrapper or a case. It is a case if the other side has it."""
    if runs := cases.get(""):
        zipped = file_on_disk(runs[0]) != runs[0]
        if zipped and (folder := runs[0].parent.name) in other:
            return {folder: runs}
    return cases


def _cases(side: Path) -> Cases:
    if not os.path.exists(file_on_disk(side)):  # noqa: PTH110 (Path.exists can raise)
        raise VktraceError(f"Cannot find {side}. Give a trace, or a folder of traces.")
    if is_zip(file_on_disk(side)):
        return _zipped_cases(side)
    if not side.is_dir():
        return {"": [side]}
    entries = _visible(side)
    runs = [path for path in entries if _named_as_trace(path)]
    cases = {path.name: found for path in entries if path.is_dir() and (found := _runs_in(path))}
    zips = {
        path: found for path in entries if _named_as_zip(path) and (found := traces_in_zip(path))
    }
    if len(zips) == 1 and not runs and not cases:
        return _zipped_cases(*zips)
    for path, found in zips.items():
        if len(found) == 1:
            runs += found
        else:
            cases[path.stem] = _one_case(path, found)
    return _either(side, runs, cases)


def _zipped_cases(side: Path) -> Cases:
    """The folders that all the traces share are a wrapper, such as Jenkins's `archive/`."""
    traces = traces_in_zip(side)
    if not traces:
        raise VktraceError(f"{side} holds no vktrace trace. Check what the job uploads.")
    root = Path(os.path.commonpath([_folder(trace, traces) for trace in traces]))
    cases: Cases = {}
    for trace in traces:
        name = "/".join(_folder(trace, traces).relative_to(root).parts).removesuffix(".zip")
        cases.setdefault(name, []).append(trace)
    return _either(side, cases.pop("", []), cases)


def _folder(trace: Path, traces: list[Path]) -> Path:
    """The folder of a trace, or of a zip that holds no other."""
    for parent in trace.parents:
        if parent.suffix.lower() == ".zip":
            alone = sum(other.is_relative_to(parent) for other in traces) == 1
            return parent.parent if alone else trace.parent
    return trace.parent


def _runs_in(folder: Path) -> list[Path]:
    runs = []
    for path in _visible(folder):
        if _named_as_trace(path):
            runs.append(path)
        elif _named_as_zip(path):
            runs += _one_case(path, traces_in_zip(path))
    return runs


def _one_case(path: Path, traces: list[Path]) -> list[Path]:
    if len({trace.parent for trace in traces}) > 1:
        raise VktraceError(f"{path} holds several folders of traces. Give it as a side of its own.")
    return traces


def _either(side: Path, runs: list[Path], cases: Cases) -> Cases:
    if runs and cases:
        raise VktraceError(
            f"{side} holds traces and also subfolders of traces. Keep either repeated runs in it, "
            "or one subfolder for each program."
        )
    if not runs and not cases:
        raise VktraceError(f"{side} holds no trace; their names end in {', '.join(_SUFFIXES)}")
    return cases or {"": runs}


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise VktraceError(f"cannot read {folder}: {error.strerror}") from error


def _named_as_trace(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


def _named_as_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()
