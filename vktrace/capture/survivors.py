"""What is still needed of the records that tell what exists, once their segments are deleted.

It is one file, which is replaced whole before any segment goes. So a reader that looks at it after
the segments misses nothing, and neither does one that comes after a kill.
"""

from pathlib import Path
from typing import Annotated

import msgspec

from vktrace.errors import VktraceError

_FILE = "survivors"


class Survivors(msgspec.Struct):
    # Both are by the name of a stream: a count of its first records, and those of them that stay.
    cuts: dict[str, Annotated[int, msgspec.Meta(ge=0, lt=2**62)]] = {}
    records: dict[str, bytes] = {}
    blobs: list[tuple[list[int], bytes]] = []  # each distinct one, with the offsets that it had


def read_survivors(process: Path) -> Survivors:
    if not (process / _FILE).is_file():
        return Survivors()
    try:
        return msgspec.msgpack.decode((process / _FILE).read_bytes(), type=Survivors)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise VktraceError(
            f"The capture {process.parent} is corrupt. Record the program again."
        ) from error


def survivors_bytes(process: Path) -> int:
    return (process / _FILE).stat().st_size if (process / _FILE).is_file() else 0


def write_survivors(process: Path, survivors: Survivors) -> None:
    fresh = process / f"{_FILE}.new"
    try:
        fresh.write_bytes(msgspec.msgpack.encode(survivors))
        fresh.replace(process / _FILE)
    finally:
        fresh.unlink(missing_ok=True)
