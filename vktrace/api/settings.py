"""The options of `enable` and `Tracer`."""

import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TypedDict

from vktrace.capture.options import Options, Timing, parse_size
from vktrace.errors import VktraceError
from vktrace.units import parse_time_ns

_LONGEST_S = 2**31


class Given(TypedDict, total=False):
    """An option that is left out, or is None, is inherited."""

    timing: Timing | None
    counters: bool | None
    inspect: bool | None
    labels: bool | None
    python: bool | None
    shaders: str | os.PathLike[str] | None
    max_size: int | str | None
    last: float | str | None


@dataclass(frozen=True)
class Settings(Options):
    shaders: Path | None = None

    def updated(self, given: Given) -> "Settings":
        changes: dict[str, object] = {
            name: bool(value)
            for name, value in given.items()
            if name in ("counters", "inspect", "labels", "python") and value is not None
        }
        if (timing := given.get("timing")) is not None:
            changes["timing"] = timing
        if (size := given.get("max_size")) is not None:
            changes["max_bytes"] = parse_size(str(size))
        if (last := given.get("last")) is not None:
            changes["last_ns"] = (
                parse_time_ns(last) if isinstance(last, str) else seconds_as_ns("time", last)
            )
        if (shaders := given.get("shaders")) is not None:
            if not Path(shaders).is_dir():
                raise VktraceError(f"{shaders} is not a folder. Give the folder of the .spv files.")
            changes["shaders"] = Path(shaders).absolute()
        return replace(self, **changes)  # type: ignore[arg-type]

    @property
    def of_layer(self) -> dict[str, object]:
        """Those that all the processes and Tracers of a capture share."""
        return {name: getattr(self, name) for name in ("timing", "counters", "inspect", "labels")}


def seconds_as_ns(name: str, seconds: float) -> int:
    if not isinstance(seconds, Real) or not 0 <= seconds < _LONGEST_S:
        raise VktraceError(f"{seconds!r} is not a {name}. Give a number of seconds, such as 0.5.")
    return round(seconds * 1e9)
