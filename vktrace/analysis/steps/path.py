"""The critical path as pieces of time, each with its cause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vktrace.analysis.steps.chain import Chain
from vktrace.analysis.steps.parts import PART_OF_ACTIVITY, Part, parts_of_commands
from vktrace.analysis.steps.tiling import Tiling, innermost, last_to_end, side_by_side
from vktrace.columns import ABSENT, I32, I64, U8, Integers, Mask, Table, among, column, pick
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.steps.marks import own_host_slices
from vktrace.timeline.steps.table import FoundSteps
from vktrace.timeline.tracks import groups

_MOST_NS_A_COMMAND = np.int64(50_000)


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

    def cut(self, tiling: Tiling) -> tuple["Path", I64]:
        """The same time in pieces that lie in one tile each, and those tiles."""
        piece, tile, start_ns, end_ns = tiling.cut(self.start_ns, self.end_ns)
        step, part = self.step[piece], self.part[piece]
        return Path.of(len(piece), start_ns=start_ns, end_ns=end_ns, step=step, part=part), tile


def trace_path(
    timeline: TimelineData, found: FoundSteps, chain: Chain, bounds_ns: tuple[int, int]
) -> Path:
    """Five legs lead from the end of one submission of the chain to the end of the next."""
    nodes, host, steps = chain.submissions, timeline.host, found.table
    left_ns = np.minimum(nodes.end_ns, np.append(nodes.start_ns[1:], nodes.end_ns[-1]))
    from_ns = np.append(bounds_ns[0], left_ns[:-1])
    same_queue = nodes.queue == np.roll(nodes.queue, 1)
    woken_ns, submit_ns, submitted_ns = (
        np.where(chain.after_host, time_ns, from_ns)
        for time_ns in (chain.woken_by.end_ns, nodes.submit_ns, pick(host.end_ns, nodes.call))
    )
    running_ns = np.where(same_queue & ~chain.after_host, from_ns, nodes.start_ns)
    edges_ns = np.stack([from_ns, woken_ns, submit_ns, submitted_ns, running_ns, left_ns])
    edges_ns[:-1] = np.minimum(edges_ns[:-1], nodes.start_ns)
    edges_ns = np.maximum.accumulate(edges_ns).clip(*bounds_ns)
    in_steps = side_by_side(steps.start_ns, steps.end_ns, np.arange(len(steps)))

    def legs(number: int, part: Part | Integers, call: Integers | None = None) -> tuple[Path, I64]:
        """That leg of each submission, cut at the steps' edges, and each piece's submission."""
        some = np.flatnonzero(edges_ns[number + 1] > edges_ns[number])
        leg, tile, start_ns, end_ns = in_steps.cut(*edges_ns[number : number + 2, some])
        node = some[leg]
        pieces = Path.of(len(node), start_ns=start_ns, end_ns=end_ns, step=in_steps.owner[tile])
        pieces.part = np.broadcast_to(part, len(nodes))[node].astype(np.uint8)
        return pieces if call is None else replace(pieces, host=call[node]), node

    call_parts = _parts_of_calls(timeline, chain)
    waker = chain.woken_by.call
    latency, latency_node = legs(3, Part.QUEUE_LATENCY)
    on_host, host_node = legs(1, Part.OWN_CODE)
    # What looks like a gap may be a command whose time was lost.
    lossy = np.isin(chain.rows, timeline.commands.submission[timeline.commands.lost])
    on_gpu, gpu_node = legs(4, np.where(lossy, Part.OTHER_WAITS, Part.GAPS))
    return Path.concatenate(
        [
            legs(0, pick(call_parts, waker, Part.WAKING), waker)[0],
            *_host_pieces(timeline, found, on_host, chain.thread[host_node], call_parts),
            legs(2, Part.SUBMITTING, nodes.call)[0],
            replace(latency, command=_first_commands(timeline, chain.rows[latency_node])),
            *_gpu_pieces(timeline, on_gpu, nodes.queue[gpu_node]),
        ]
    )


def _first_commands(timeline: TimelineData, submissions: I64) -> I32:
    rows = np.searchsorted(timeline.commands.submission, submissions.astype(np.int32))
    known = (submissions != ABSENT) & (rows < len(timeline.commands))
    return np.where(known, rows, ABSENT).astype(np.int32)


def _parts_of_calls(timeline: TimelineData, chain: Chain) -> U8:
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
    if not timeline.recording_measured:
        # Such a trace says only that a command buffer was open, which it may be while idle.
        recording &= host.end_ns - host.start_ns <= _MOST_NS_A_COMMAND * host.count.clip(1)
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
            pieces, tile = left.cut(tiling)
            owner = tiling.owner[tile]
            lasts = pieces.end_ns > pieces.start_ns
            named = np.flatnonzero(lasts & (owner != ABSENT))
            owner, left = owner[named].astype(np.int32), pieces.take(lasts & (owner == ABSENT))
            yield replace(pieces.take(named), part=call_parts[owner], host=owner)
        yield left


def _awaited_compiles(timeline: TimelineData, own: Mask) -> I64:
    """Libraries compile on threads of their own. Nothing is submitted while they wait for those."""
    host = timeline.host
    rows = np.flatnonzero(own & (host.activity == Activity.COMPILE))
    submit_ns = np.sort(host.start_ns[own & (host.activity == Activity.SUBMIT)])
    before, by_end = (np.searchsorted(submit_ns, ns[rows]) for ns in (host.start_ns, host.end_ns))
    awaited: I64 = rows[before == by_end]
    return awaited


def _gpu_pieces(timeline: TimelineData, legs: Path, queues: I32) -> Iterator[Path]:
    """A batch gets only the time in which no command that was timed alone ran."""
    commands = timeline.commands
    queue_of = pick(timeline.submissions.queue, commands.submission)
    batch, counted = commands.category == Category.GPU_BATCH, commands.in_totals
    parts = parts_of_commands(timeline)
    for key, rows in groups(queues + 1):
        left, own = legs.take(rows), counted & (queue_of == key - 1)
        for chosen in (own & ~batch, own & batch) if batch.any() else (own,):
            tiling = last_to_end(commands.start_ns, commands.end_ns, np.flatnonzero(chosen))
            pieces, tile = left.cut(tiling)
            # Tiles alternate between a gap and a command, and begin with a gap.
            runs = (tile & 1) == 1
            pieces.command = np.append(tiling.owner, np.int32(ABSENT))[tile | 1]
            pieces.part = np.where(runs, parts[pieces.command], pieces.part)
            if not batch.any():
                yield pieces
                break
            yield pieces.take(runs)
            left = pieces.take(~runs)
        else:
            yield left
