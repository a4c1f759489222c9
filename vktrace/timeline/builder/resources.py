"""Adds what the journal of an inspected process tells."""

from dataclasses import replace
from typing import Any

from vktrace.capture import records
from vktrace.capture.reader import DamagedError
from vktrace.columns import ABSENT
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.memory import with_what_was_seen
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Tallies, TallyBindings


def with_resources(
    draft: Draft, work: Work, contexts: Contexts, device_rows: dict[int, int], /, **tables: Any
) -> dict[str, Any]:
    """A process's tables, with its resources, their use, and the verdicts on its barriers."""
    if not len(work.capture[records.Journal]):
        return tables
    from vktrace.timeline.journal.follow import Follower
    from vktrace.timeline.journal.reach import Reach

    reach = Reach(
        tables.get("tallies", Tallies.of()), tables.get("tally_bindings", TallyBindings.of())
    )
    commands, barriers = tables["commands"], tables["barriers"]
    follower = Follower(work, commands, barriers, reach, device_rows, draft.strings)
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
