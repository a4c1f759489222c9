"""The environment that makes the Vulkan loader load the layer.

The layer is implicit, and found through the XDG folders. Every loader searches those, and they are
not the variables that a launcher sets for layers of its own.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from vktrace.errors import VktraceError

LAYER_NAME = "VK_LAYER_VKTRACE_timeline"
LIBRARY = Path(__file__).with_name("libVkLayer_vktrace.so")
MANIFEST = Path("vulkan/implicit_layer.d/VkLayer_vktrace.json")  # from the library's folder
CAPTURE_VARIABLE = "VKTRACE_CAPTURE"
LIBRARY_VARIABLE = "VKTRACE_LIBRARY"
RECORDER_VARIABLE = "VKTRACE_RECORDER"

_DISABLING_VARIABLE = "VKTRACE_DISABLE"  # an implicit layer must have one
_IMPLICIT_PATH = "VK_IMPLICIT_LAYER_PATH"  # replaces the XDG folders
# Either is enough, so a launcher may replace one. These are what they mean when unset.
_XDG_DEFAULTS = {"XDG_DATA_DIRS": "/usr/local/share:/usr/share", "XDG_CONFIG_DIRS": "/etc/xdg"}


def layer_environment(capture: Path, current: Mapping[str, str]) -> dict[str, str]:
    """The variables to set so that the layer writes to `capture`, above the user's own layers."""
    library = Path(current.get(LIBRARY_VARIABLE, LIBRARY))
    if not library.is_file():
        raise VktraceError(
            f"The layer {library} is missing. Install vktrace from a manylinux wheel, or from "
            "source with a C compiler: the wheel for any platform only reads traces."
        )
    changes = {
        CAPTURE_VARIABLE: str(capture),
        LIBRARY_VARIABLE: str(library),
        # This outranks a VK_LOADER_LAYERS_DISABLE that is meant for overlays.
        "VK_LOADER_LAYERS_ENABLE": _put_last(
            LAYER_NAME, current.get("VK_LOADER_LAYERS_ENABLE", ""), ","
        ),
        # llama.cpp, and all else on ggml, names its pipelines only if this has some value.
        "GGML_VK_DEBUG_MARKERS": current.get("GGML_VK_DEBUG_MARKERS", "1"),
    }
    # Last, since some programs take the first of these folders for their own files.
    for name, default in _XDG_DEFAULTS.items():
        changes[name] = _put_last(str(library.parent), current.get(name) or default)
    if _IMPLICIT_PATH in current:
        manifests = str(library.parent / MANIFEST.parent)
        changes[_IMPLICIT_PATH] = _put_last(manifests, current[_IMPLICIT_PATH])
    # ncnn bypasses the loader when either variable names a single file.
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        if current.get(name) and os.pathsep not in current[name]:
            changes[name] = current[name] + os.pathsep
    return changes


def spoilt_variable(environment: Mapping[str, str]) -> str | None:
    """The variable that keeps the layer from tracing a process, if there is one."""
    if not environment.get(CAPTURE_VARIABLE):
        return CAPTURE_VARIABLE
    if _DISABLING_VARIABLE in environment:
        return _DISABLING_VARIABLE
    folder = str(Path(environment.get(LIBRARY_VARIABLE, LIBRARY)).parent)
    searched = [_IMPLICIT_PATH] if _IMPLICIT_PATH in environment else list(_XDG_DEFAULTS)
    return None if any(folder in environment.get(name, "") for name in searched) else searched[0]


def manifest() -> str:
    """The loader's description of the layer, which the build writes to MANIFEST."""
    layer = {
        "name": LAYER_NAME,
        "type": "GLOBAL",
        "library_path": f"../../{LIBRARY.name}",
        "api_version": "1.4.366",
        "implementation_version": "1",
        "description": "vktrace: GPU timeline tracer",
        "disable_environment": {_DISABLING_VARIABLE: "1"},
    }
    return json.dumps({"file_format_version": "1.1.2", "layer": layer}, indent=2)


def _put_last(entry: str, entries: str, separator: str = os.pathsep) -> str:
    others = [other for other in entries.split(separator) if other and other != entry]
    return separator.join([*others, entry])
