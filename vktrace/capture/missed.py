"""Processes that the layer could not reach. Each has a small JSON file in the capture."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path

FILE_PREFIX = "missed-"


class Cause(str, Enum):
    OTHER_USER = "other_user"
    HIDDEN_USER = "hidden_user"  # of another user, and not known to use Vulkan
    CAPTURE_OUT_OF_SIGHT = "capture_out_of_sight"
    ENVIRONMENT = "environment"
    NO_LOADER = "no_loader"
    CONTAINER = "container"
    NESTED_RECORD = "nested_record"
    NOT_AWAITED = "not_awaited"


@dataclass(frozen=True)
class Missed:
    pid: int
    name: str
    cause: Cause
    detail: str = ""
    seen_ns: int = field(default_factory=time.monotonic_ns, compare=False)

    def add_to(self, capture: Path) -> None:
        """The program must not suffer if the disk is full, or the capture is another user's."""
        with suppress(OSError):
            _file(capture, self.pid).write_text(json.dumps(asdict(self)))


def withdraw(capture: Path, pid: int) -> None:
    """The layer reached the process after all."""
    with suppress(OSError):
        _file(capture, pid).unlink()


def _file(capture: Path, pid: int) -> Path:
    return capture / f"{FILE_PREFIX}{pid}"
