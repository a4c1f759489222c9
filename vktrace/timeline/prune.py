"""Takes rows out of a timeline, with all the text that only they used."""

from dataclasses import replace
from itertools import compress

import numpy as np

from vktrace.columns import ABSENT, Mask, pick, referred
from vktrace.timeline.model import TABLES, TimelineData
from vktrace.timeline.rows import keep_only, new_rows

# The lists whose entries hold a program's own words.
_TEXT_LISTS = ("strings", "kernels", "span_paths", "threads", "queues", "counter_tracks")


def keep_rows(
    timeline: TimelineData, commands: Mask, submissions: Mask, host: Mask
) -> TimelineData:
    """Keep the marked rows and the rows that they refer to, numbered afresh."""
    old = timeline
    while (parents := referred(old.commands.parent[commands], len(commands)) & ~commands).any():
        commands = commands | parents
    chosen = old.commands.view_of(commands)
    submissions = submissions | referred(chosen.submission, len(submissions))
    host = host | referred(old.submissions.call[submissions], len(host))
    host |= referred(old.submissions.wait[submissions], len(host))

    tallies = referred(chosen.tally, len(old.tallies))
    kept = {"commands": commands, "submissions": submissions, "host": host, "tallies": tallies}
    kept["footprints"] = footprints = referred(chosen.footprint, len(old.footprints))
    del chosen
    touched = old.accesses.resource[footprints[old.accesses.footprint]]
    kept["resources"] = resources = referred(touched, len(old.resources))
    kept["allocations"] = referred(old.resources.allocation[resources], len(old.allocations))
    # A barrier goes with the command that it holds back or, if it is last, with its submission.
    following = old.barriers.next_command
    is_last = pick(old.commands.submission, following) != old.barriers.submission
    kept["barriers"] = is_last | pick(commands, following, False)
    return keep_only(old, kept)


def drop_unused_text(timeline: TimelineData) -> TimelineData:
    """Leave out the names, arguments and kernels that no row refers to."""
    used = {name: np.zeros(len(getattr(timeline, name)), bool) for name in _TEXT_LISTS}
    for name, kind in TABLES.items():
        table = getattr(timeline, name)
        for column, spec in kind.specs().items():
            if (target := spec.refers_to) in used:
                used[target] |= referred(getattr(table, column), len(used[target]))
    for row, path in reversed(list(enumerate(timeline.span_paths))):  # parents come first
        if used["span_paths"][row] and path.parent != ABSENT:
            used["span_paths"][path.parent] = True
    for track in compress(timeline.counter_tracks, used["counter_tracks"]):
        if track.queue != ABSENT:
            used["queues"][track.queue] = True

    pruned = keep_only(timeline, used)
    parents = new_rows(
        used["span_paths"], np.array([p.parent for p in pruned.span_paths], np.int32)
    )
    queues = new_rows(used["queues"], np.array([t.queue for t in pruned.counter_tracks], np.int32))
    paths = zip(pruned.span_paths, parents.tolist(), strict=True)
    tracks = zip(pruned.counter_tracks, queues.tolist(), strict=True)
    pruned.span_paths = [replace(path, parent=parent) for path, parent in paths]
    pruned.counter_tracks = [replace(track, queue=queue) for track, queue in tracks]
    return pruned
