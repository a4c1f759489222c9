"""The environment that makes the Vulkan loader load the layer."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from vktrace.errors import VktraceError

LAYER_NAME = "VK_LAYER_VKTRACE_timeline"
LIBRARY = Path(__file__).with_name("libVkLayer_vktrace.so")
CAPTURE_VARIABLE = "VKTRACE_CAPTURE"
LIBRARY_VARIABLE = "VKTRACE_LIBRARY"


def layer_environment(capture: Path, current: Mapping[str, str]) -> dict[str, str]:
    """The variables to set so that the layer writes to `capture`, above the user's own layers."""
    library = Path(current.get(LIBRARY_VARIABLE, LIBRARY))
    if not library.is_file():
        raise VktraceError(f"The layer {library} is missing. Reinstall vktrace to build it.")
    search = "VK_LAYER_PATH" if current.get("VK_LAYER_PATH") else "VK_ADD_LAYER_PATH"
    changes = {
        CAPTURE_VARIABLE: str(capture),
        LIBRARY_VARIABLE: str(library),
        # Some loaders order layers by name and some by folder, so come first in both.
        "VK_INSTANCE_LAYERS": _put_first(LAYER_NAME, current.get("VK_INSTANCE_LAYERS", "")),
        search: _put_first(str(library.parent), current.get(search, "")),
        # llama.cpp, and all else on ggml, names its pipelines only if this has some value.
        "GGML_VK_DEBUG_MARKERS": current.get("GGML_VK_DEBUG_MARKERS", "1"),
    }
    # ncnn bypasses the loader when either variable names a single file.
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        if current.get(name) and os.pathsep not in current[name]:
            changes[name] = current[name] + os.pathsep
    return changes


def manifest() -> str:
    """The loader's description of the layer, which the build puts beside the library."""
    layer = {
        "name": LAYER_NAME,
        "type": "GLOBAL",
        "library_path": f"./{LIBRARY.name}",
        "api_version": "1.4.366",
        "implementation_version": "1",
        "description": "vktrace: GPU timeline tracer",
    }
    return json.dumps({"file_format_version": "1.1.2", "layer": layer}, indent=2)


def _put_first(entry: str, entries: str) -> str:
    others = [other for other in entries.split(os.pathsep) if other and other != entry]
    return os.pathsep.join([entry, *others])
