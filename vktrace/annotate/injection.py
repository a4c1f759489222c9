"""The environment that makes Python programs trace their own functions."""

import os
from collections.abc import Mapping
from pathlib import Path

STARTUP_FOLDER = str(Path(__file__).resolve().with_name("startup"))
STARTUP_PACKAGE = "_vktrace_startup"  # is in sys.modules where that has taken effect


def python_environment(current: Mapping[str, str]) -> dict[str, str]:
    """The startup folder takes itself off `sys.path` again, and runs the user's sitecustomize."""
    entries = current.get("PYTHONPATH", "")
    if entries.split(os.pathsep)[0] == STARTUP_FOLDER:
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [STARTUP_FOLDER, entries]))}
