"""The hatchling hook that puts the compiled layer in the wheel.

VKTRACE_WHEEL_PLATFORM names the platform that CC compiles for. `any` leaves the layer out, as does
building anywhere but on Linux.
"""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LayerHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    _scratch: Path | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        own = sysconfig.get_platform().replace("-", "_") if sys.platform == "linux" else "any"
        platform = os.environ.get("VKTRACE_WHEEL_PLATFORM", own)
        if platform == "any":
            return
        sys.path.insert(0, self.root)
        from codegen.build import build_layer

        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"
        if version == "editable":
            build_layer()
            return
        # The checkout's own layer may be in use, and be for another machine than the wheel's.
        self._scratch = Path(tempfile.mkdtemp(prefix="vktrace-layer-"))
        build_layer(self._scratch)
        build_data["force_include"][str(self._scratch)] = "vktrace/layer"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)
