"""Adds what the journal of an inspected process tells."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import DamagedError
from vktrace.columns import ABSENT, among
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.memory import with_what_was_seen
from vktrace.timeline.builder.work import CATEGORY_OF_KIND, Work
from vktrace.timeline.model import Tallies, TallyBindings


def with_resources(
    draft: Draft, work: Work, contexts: Contexts, device_rows: dict[int, int], /, **tables: Any
) -> dict[str, Any]:
    """A process's tables, with its resources, their use, and the verdicts on its barriers."""
    if not len(work.capture[records.Journal]):
        return tables
    from vktrace.timeline.journal.follow import Follower, Traced
    from vktrace.timeline.journal.reach import Reach

    reach = Reach(
        tables.get("tallies", Tallies.of()), tables.get("tally_bindings", TallyBindings.of())
    )
    queue_edges = np.searchsorted(work.submitted.queue, np.arange(len(work.queues) + 1)).tolist()
    is_work = among(work.capture[records.Operation]["kind"], CATEGORY_OF_KIND)
    traced = Traced(
        tables["commands"],
        tables["barriers"],
        work.submitted.serial,
        submissions_of=dict(zip(work.queues["id"].tolist(), pairwise(queue_edges), strict=True)),
        device_rows=device_rows,
        work_operations=set(np.flatnonzero(is_work).tolist()),
    )
    follower = Follower(work.capture, traced, reach, draft.strings)
    try:
        tables |= follower.tables()
    except DamagedError:
        notices.RESOURCES_LOST.add_to(draft.timeline, pid=work.capture.header.pid)
        return tables
    for name in "allocations", "resources":
        tables[name] = replace(tables[name], span=contexts.added_spans(tables[name].span))
    # A sparse resource has no allocation here, and could lie in any.
    is_sparse = tables["resources"].allocation[tables["accesses"].resource] == ABSENT
    is_hidden = follower.missed_work or tables["footprints"].hidden.any() or is_sparse.any()
    tables["allocations"] = with_what_was_seen(tables["allocations"], work.capture, not is_hidden)
    return tables
