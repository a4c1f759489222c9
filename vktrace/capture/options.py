"""The options that `vktrace record` and `Tracer` share."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from vktrace.errors import VktraceError

Timing = Literal["auto", "commands", "batches", "shader"]

DEFAULT_TIMING: Timing = "auto"
DEFAULT_MAX_BYTES = 2_000_000_000
MIN_MAX_BYTES = 500_000


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?)\s*(?:([kmgt])(i)?)?b?\s*", text.lower())
    if not match:
        raise VktraceError(f"{text!r} is not a size; write one like 500MB or 2GiB")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return round(float(match[1]) * (1024.0 if match[3] else 1000.0) ** power)


@dataclass(frozen=True)
class Options:
    timing: Timing = DEFAULT_TIMING
    labels: bool = True
    counters: bool = False
    python: bool = False
    max_bytes: int = DEFAULT_MAX_BYTES
    inspect: bool = False
    last_ns: int | None = None  # keep only this much of the past

    def __post_init__(self) -> None:
        if self.timing not in get_args(Timing):
            modes = ", ".join(get_args(Timing))
            raise VktraceError(f"{self.timing!r} is not a timing mode. Choose one of: {modes}.")
        if self.last_ns is not None and self.last_ns <= 0:
            raise VktraceError("Keeping the last 0 s would keep nothing. Give a longer time.")
        if self.last_ns and self.inspect:
            raise VktraceError(
                "Inspection follows each resource from its making, so it cannot keep only the "
                "last stretch. Limit it with a duration."
            )
        if not MIN_MAX_BYTES <= self.max_bytes < 2**63:
            raise VktraceError(
                f"A capture cannot be limited to {self.max_bytes} bytes. "
                f"Give a size of at least {MIN_MAX_BYTES // 1000} kB."
            )
