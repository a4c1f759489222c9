"""Makes the remaining records of a split capture refer to each other as if it began with them."""

from ctypes import Structure
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vktrace.capture import records
from vktrace.capture.enums import OperationKind
from vktrace.columns import I64, pick

Streams = dict[type[Structure], NDArray[Any]]
Counts = dict[type[Structure], int]

_NO_QUEUE = 0


def keep_whole_submissions(streams: Streams, forgotten: Counts, kept_from_ns: int) -> None:
    """Any part of an older submission may be gone, so it is left out with all its records."""
    submissions = streams[records.Submission]
    whole = submissions["submit_ns"] >= kept_from_ns
    submissions["queue"][~whole] = _NO_QUEUE
    for kind in records.OF_A_SUBMISSION:
        owner = _rows(streams[kind]["submission"], forgotten[records.Submission])
        kept = pick(whole, np.clip(owner, -1, len(whole)), False) & (owner >= 0)
        streams[kind] = streams[kind][kept]
        streams[kind]["submission"] = owner[kept]
        forgotten[kind] += len(kept) - len(streams[kind])


def renumber(streams: Streams, forgotten: Counts) -> None:
    """Changes the streams, which are copies. `keep_whole_submissions` comes first."""
    streams[records.Execution]["first_command"] -= np.uint64(forgotten[records.Command])
    for kind in records.OF_A_SUBMISSION:
        if hasattr(kind, "first_value"):
            streams[kind]["first_value"] -= np.uint64(forgotten[records.Value])
    sightings, calls = streams[records.Sighting], streams[records.Call]
    sightings["call"] = _rows(sightings["call"], forgotten[records.Call])
    submitting = np.flatnonzero(streams[records.Operation]["kind"] == OperationKind.SUBMIT)
    submits = np.isin(calls["operation"], submitting)
    calls["subject"][submits] = _rows(calls["subject"][submits], forgotten[records.Submission])


def _rows(indexes: NDArray[Any], forgotten: int) -> I64:
    """A record keeps only an index's low 32 bits. The row is negative if it is forgotten."""
    return (
        (indexes.astype(np.uint32) - np.uint32(forgotten % 2**32)).view(np.int32).astype(np.int64)
    )
