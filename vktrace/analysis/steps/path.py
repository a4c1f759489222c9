"""The critical path as pieces of time, each with its cause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate

import numpy as np

from vktrace.analysis.steps.chain import Chain
from vktrace.analysis.steps.parts import PART_OF_ACTIVITY, Part, parts_of_commands
from vktrace.analysis.steps.tiling import Tiling, innermost, last_to_end, side_by_side
from vktrace.columns import ABSENT, I32, I64, U8, Integers, Mask, Table, among, column, groups, pick
from vktrace.timeline.intervals import holds_any
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.owners import own_host_slices, queue_of_commands
from vktrace.timeline.steps.table import FoundSteps


@dataclass(eq=False)
class Path(Table):
    """Pieces, in no order, that together cover each moment of the run once."""

    start_ns: I64 = column(np.int64)
    end_ns: I64 = column(np.int64)
    step: I32 = column(np.int32)  # in whose time it lies
    part: U8 = column(np.uint8, 0)
    command: I32 = column(np.int32)  # that ran, or that a gap or latency came before
    host: I32 = column(np.int32)  # the call, span or Python function

    @property
    def duration_ns(self) -> I64:
        return self.end_ns - self.start_ns

    def cut(self, tiling: Tiling) -> tuple["Path", I64, I64]:
        """The same time in pieces that lie in one tile each, with each one's tile and source."""
        source, tile, start_ns, end_ns = tiling.cut(self.start_ns, self.end_ns)
        step, part = self.step[source], self.part[source]
        pieces = Path.of(len(source), start_ns=start_ns, end_ns=end_ns, step=step, part=part)
        return pieces, tile, source


class _Leg(IntEnum):
    """What leads from the end of one submission of the chain to the end of the next."""

    WAKING = 0
    ON_HOST = 1
    SUBMITTING = 2
    QUEUED = 3
    ON_GPU = 4


def trace_path(
    timeline: TimelineData, found: FoundSteps, chain: Chain, bounds_ns: tuple[int, int]
) -> Path:
    nodes, steps = chain.submissions, found.table
    edges_ns = [ns.clip(*bounds_ns) for ns in _edges_of_legs(timeline, chain, bounds_ns[0])]
    in_steps = side_by_side(steps.start_ns, steps.end_ns, np.arange(len(steps)))

    def legs(leg: _Leg, part: Part | Integers) -> tuple[Path, I64]:
        """That leg of each submission, cut at the steps' edges, and each piece's submission."""
        some = np.flatnonzero(edges_ns[leg + 1] > edges_ns[leg])
        source, tile, start_ns, end_ns = in_steps.cut(edges_ns[leg][some], edges_ns[leg + 1][some])
        node, step = some[source], in_steps.owner[tile]
        parts = np.broadcast_to(part, len(nodes))[node]
        return Path.of(len(node), start_ns=start_ns, end_ns=end_ns, step=step, part=parts), node

    call_parts, waker = _parts_of_calls(timeline, chain), chain.woken_by.call
    waking, node = legs(_Leg.WAKING, pick(call_parts, waker, Part.WAKING))
    pieces = [replace(waking, host=waker[node])]
    on_host, node = legs(_Leg.ON_HOST, Part.OWN_CODE)
    pieces += _host_pieces(timeline, found, on_host, chain.thread[node], call_parts)
    submitting, node = legs(_Leg.SUBMITTING, Part.SUBMITTING)
    pieces.append(replace(submitting, host=nodes.call[node]))
    queued, node = legs(_Leg.QUEUED, Part.QUEUE_LATENCY)
    pieces.append(replace(queued, command=_first_commands(timeline, chain.rows[node])))
    # What looks like a gap may be a command whose time was lost.
    lossy = np.isin(chain.rows, timeline.commands.submission[timeline.commands.lost])
    on_gpu, node = legs(_Leg.ON_GPU, np.where(lossy, Part.OTHER_WAITS, Part.GAPS))
    pieces += _gpu_pieces(timeline, on_gpu, nodes.queue[node])
    return Path.concatenate(pieces)


def _edges_of_legs(timeline: TimelineData, chain: Chain, first_ns: int) -> list[I64]:
    """For each submission, when each leg begins, and then when the last ends."""
    nodes = chain.submissions
    # The path leaves a submission as it ends, or as the next one starts if they overlap.
    left_ns = np.minimum(nodes.end_ns, np.append(nodes.start_ns[1:], nodes.end_ns[-1]))
    from_ns = np.append(first_ns, left_ns[:-1])
    host_ns = chain.woken_by.end_ns, nodes.submit_ns, pick(timeline.host.end_ns, nodes.call)
    via_host_ns = [np.where(chain.after_host, ns, from_ns) for ns in host_ns]
    # The time after the submission ahead on the same queue is a gap between commands.
    in_line = (nodes.queue == np.roll(nodes.queue, 1)) & ~chain.after_host
    running_ns = np.where(in_line, from_ns, nodes.start_ns)
    begins_ns = [np.minimum(ns, nodes.start_ns) for ns in (from_ns, *via_host_ns, running_ns)]
    # A leg whose time is not known, or out of order within the clock's error, becomes empty.
    return list(accumulate([*begins_ns, left_ns], np.maximum))


def _first_commands(timeline: TimelineData, submissions: I64) -> I32:
    rows = np.searchsorted(timeline.commands.submission, submissions.astype(np.int32))
    known = (submissions != ABSENT) & (rows < len(timeline.commands))
    return np.where(known, rows, ABSENT).astype(np.int32)


def _parts_of_calls(timeline: TimelineData, chain: Chain) -> U8:
    """A wait counts as waking only if the trace has the time of the work that it waited for."""
    host, submissions = timeline.host, timeline.submissions
    by_activity = [PART_OF_ACTIVITY.get(activity, Part.OWN_CODE) for activity in Activity]
    parts = np.array(by_activity, np.uint8)[host.activity]
    explained = np.zeros(len(host) + 1, np.bool_)
    explained[submissions.wait[submissions.start_ns != ABSENT]] = True
    explained[submissions.wait[timeline.commands.submission[timeline.commands.lost]]] = False
    explained[chain.woken_by.call] = True
    parts[(parts == Part.WAKING) & ~explained[:-1]] = Part.OTHER_WAITS
    return parts


def _host_pieces(
    timeline: TimelineData, found: FoundSteps, legs: Path, threads: I32, call_parts: U8
) -> Iterator[Path]:
    """Each moment goes to the first of these: a call, a compile, a recording, a span."""
    host, own = timeline.host, own_host_slices(timeline, found.process)
    times = host.start_ns, host.end_ns
    recording = host.activity == Activity.RECORD
    calling = (host.category == Category.HOST_API) & ~recording
    # Format 1 says only that a command buffer was open, which it may be while the program idles.
    recording &= timeline.recording_measured
    marked = among(host.category, (Category.HOST_SPAN, Category.HOST_PYTHON))
    compiles = last_to_end(*times, _awaited_compiles(timeline, own))
    slices = dict(groups(host.thread, own))
    for key, rows in groups(threads + 1):
        left, mine = legs.take(rows), slices.get(key - 1, rows[:0])
        for tiling in (
            last_to_end(*times, mine[calling[mine]]),
            compiles,
            last_to_end(*times, mine[recording[mine]]),
            innermost(*times, mine[marked[mine]]),
        ):
            if len(tiling.owner) == 1:  # it has no slices
                continue
            pieces, tile, _ = left.cut(tiling)
            owner = tiling.owner[tile]
            lasts = pieces.end_ns > pieces.start_ns
            named = np.flatnonzero(lasts & (owner != ABSENT))
            owner, left = owner[named].astype(np.int32), pieces.take(lasts & (owner == ABSENT))
            yield replace(pieces.take(named), part=call_parts[owner], host=owner)
        yield left


def _awaited_compiles(timeline: TimelineData, own: Mask) -> I64:
    """Libraries compile on threads of their own. Nothing is submitted while they wait for those."""
    host = timeline.host
    rows = np.flatnonzero(own & among(host.activity, (Activity.COMPILE, Activity.REWRITE)))
    submit_ns = np.sort(host.start_ns[own & (host.activity == Activity.SUBMIT)])
    return rows[~holds_any(host.start_ns[rows], host.end_ns[rows], submit_ns)]


def _gpu_pieces(timeline: TimelineData, legs: Path, queues: I32) -> Iterator[Path]:
    """A batch gets only the time in which no command that was timed alone ran."""
    commands, parts = timeline.commands, parts_of_commands(timeline)
    queue_of = queue_of_commands(timeline)
    batch, counted = commands.category == Category.GPU_BATCH, commands.in_totals

    def share_out(pieces: Path, chosen: Mask) -> tuple[Path, Mask, I64]:
        tiling = last_to_end(commands.start_ns, commands.end_ns, np.flatnonzero(chosen))
        pieces, tile, source = pieces.cut(tiling)
        # Tiles alternate between a gap and a command, and begin with a gap.
        runs = (tile & 1) == 1
        pieces.command = pick(tiling.owner, tile | 1)
        pieces.part = np.where(runs, pick(parts, pieces.command, 0), pieces.part)
        return pieces, runs, source

    for key, rows in groups(queues + 1):
        own = counted & (queue_of == key - 1)
        pieces, runs, _ = share_out(legs.take(rows), own & ~batch)
        if not (own & batch).any():
            yield pieces
            continue
        gaps = pieces.take(~runs)
        rest, in_batch, source = share_out(gaps, own & batch)
        # A gap that no batch ends still comes before the command that ended it at first.
        as_before = ~in_batch & (rest.end_ns == gaps.end_ns[source])
        rest.command = np.where(as_before, gaps.command[source], rest.command)
        yield from (pieces.take(runs), rest)
