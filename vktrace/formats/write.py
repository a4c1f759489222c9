"""Writes a timeline as a trace, in the format that the file's name asks for."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from vktrace.errors import VktraceError
from vktrace.formats.layout.arrange import Layout
from vktrace.formats.sink import open_sink
from vktrace.timeline.model import PLAIN_FIELDS, TimelineData


def write_trace(
    timeline: TimelineData, path: Path, progress: Callable[[float], None] | None = None
) -> None:
    """Write Chrome JSON for `.json` and `.json.gz`, and Perfetto's protobuf for any other name.

    A file that exists is replaced only by a complete trace. `progress` gets the fraction done.
    """
    name = path.name.lower()
    if name.endswith((".json", ".json.gz")):
        from vktrace.formats.chrome import write
    else:
        from vktrace.formats.perfetto.pftrace import write
    report = progress or (lambda fraction: None)
    try:
        with open_sink(path, gzipped=name.endswith(".gz")) as sink:
            write(Layout(_encodable(timeline), report), sink)
    except OSError as error:
        cause = error.strerror or error
        raise VktraceError(f"Cannot write {path}: {cause}. Choose another place.") from error
    except VktraceError as error:
        raise VktraceError(f"Cannot write {path}: {error}") from error
    report(1.0)


def _encodable(timeline: TimelineData) -> TimelineData:
    """Without NumPy's scalars, and without the lone surrogates that file names can hold."""
    plain = {name: getattr(timeline, name) for name in PLAIN_FIELDS}
    text = json.dumps(msgspec.to_builtins(plain, enc_hook=np.generic.item), ensure_ascii=False)
    plain = json.loads(text.encode(errors="replace"))
    return replace(
        timeline, **{n: msgspec.convert(plain[n], kind) for n, kind in PLAIN_FIELDS.items()}
    )
