"""Saves a capture's shader modules as files, for the user to read and to rename."""

import hashlib
import os
from pathlib import Path

from vktrace.capture import records
from vktrace.capture.reader import Capture
from vktrace.formats.sink import write_file
from vktrace.timeline.naming import module_file_name, names_by_digest


def save_modules(capture: Capture, folder: Path) -> tuple[int, int]:
    """Return how many modules were saved, and how many the folder held already.

    The layer captures a module as the program hands it over, so none is a rewritten one.
    """
    present = names_by_digest(folder)
    is_saved: dict[str, bool] = {}
    for process in capture.processes:
        for blob in process[records.Module]["code_blob"].tolist():
            code = process.blob(blob)
            digest = hashlib.sha256(code).hexdigest()
            if not code or digest in is_saved:
                continue
            path = folder / module_file_name(digest)
            # A file of that name and other contents is one that the user has edited.
            is_saved[digest] = digest not in present and not os.path.lexists(path)
            if is_saved[digest]:
                write_file(path, code)
    saved = sum(is_saved.values())
    return saved, len(is_saved) - saved
