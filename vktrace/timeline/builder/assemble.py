"""Runs the builder's steps for each process, and joins the results."""

from dataclasses import replace

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import Outcome, TimingMode
from vktrace.capture.reader import Capture, DamagedError, ProcessCapture
from vktrace.columns import ABSENT, I32, I64, changes, firsts_of, range_times, starts_of
from vktrace.errors import VktraceError
from vktrace.text import decode
from vktrace.timeline import notices
from vktrace.timeline.builder.annotations import add_annotations, find_contexts
from vktrace.timeline.builder.barriers import place_barriers
from vktrace.timeline.builder.commands import time_commands
from vktrace.timeline.builder.conditions import mark_discarded, without_discarded
from vktrace.timeline.builder.culprit import note_culprits
from vktrace.timeline.builder.devices import add_hardware
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.enclosing import enclose
from vktrace.timeline.builder.host import (
    Links,
    heap_counters,
    host_slices,
    link_calls,
    mark_in_flight,
)
from vktrace.timeline.builder.kernels import add_kernels
from vktrace.timeline.builder.labels import label_ranges, time_labels
from vktrace.timeline.builder.notices import note_process
from vktrace.timeline.builder.passes import describe_passes
from vktrace.timeline.builder.resources import with_resources
from vktrace.timeline.builder.shader import apply_shader_times
from vktrace.timeline.builder.span_arguments import argument_ranges
from vktrace.timeline.builder.tallies import add_tallies
from vktrace.timeline.builder.work import MAX_COMMANDS, Work, lay_out
from vktrace.timeline.command_notices import note_commands
from vktrace.timeline.model import Commands, Measure, State, Submissions, TimelineData, Trait
from vktrace.timeline.titles import title_commands
from vktrace.units import plural


def build_timeline(capture: Capture) -> TimelineData:
    """A damaged process is left out and reported, unless it is the only one."""
    if capture.control.timing not in set(TimingMode):
        raise VktraceError(f"The capture {capture.path} is corrupt. Record the program again.")
    draft = Draft(TimingMode(capture.control.timing).name.lower())
    draft.timeline.boot_offset_ns = capture.control.boot_offset_ns
    draft.timeline.inspected = bool(capture.control.inspect)
    add_annotations(draft, capture)
    for process in capture.processes:
        note_process(draft, process, capture.control)
        try:
            _add_process(draft, process, capture.annotations)
        except DamagedError as error:
            facts = {"pid": process.header.pid, "damage": error}
            if len(capture.processes) == 1:
                cause = notices.DAMAGED_PROCESS.cause.format(**facts)
                raise VktraceError(f"{cause} Record the program again.") from error
            notices.DAMAGED_PROCESS.add_to(draft.timeline, 0, **facts)
    if lost := max(capture.control.lost_processes, capture.unreadable_processes):
        notices.LOST_PROCESSES.add_to(draft.timeline, processes=plural(lost, "process"))
    if draft.timeline.inspected:
        notices.INFLATED.add_to(draft.timeline)
        if TimingMode(capture.control.timing).rewrites_shaders:
            draft.timeline.timing = "commands"  # as the layer then times
    timeline = draft.timeline = title_commands(without_discarded(draft.finish()))
    note_commands(timeline, draft.counts_invocations)
    return timeline


def _add_process(draft: Draft, capture: ProcessCapture, annotations: list[ProcessCapture]) -> None:
    if not len(capture[records.Device]):
        return
    work = lay_out(capture)
    if work.left_out:
        draft.timeline.dropped_commands += work.left_out
        notices.COMMAND_LIMIT.add_to(draft.timeline, work.left_out, limit=MAX_COMMANDS)
    process = draft.process(capture.header.pid, decode(capture.header.name))
    contexts = find_contexts(draft, work, annotations)
    kernels = add_kernels(draft, work, contexts)
    host = host_slices(draft, capture, process, kernels)
    links = link_calls(work, host)
    mark_in_flight(work, links)
    hardware = add_hardware(draft, work, process, links.seen_ns)
    counters = heap_counters(draft, capture, process, hardware.device_rows)
    ranges = label_ranges(draft, work, contexts)

    timed = time_commands(draft, work, hardware.stamps, kernels.of_commands)
    stamped_ns = _first_stamps_ns(timed.commands, len(work.submitted.queue))
    workgroups = apply_shader_times(draft, work, hardware.stamps, timed)
    tally_tables = add_tallies(draft, work, timed) if draft.timeline.inspected else {}
    queue, device_rows = hardware.queue_rows[work.submitted.queue], hardware.device_rows
    note_culprits(draft, work, timed.commands, queue, ranges, contexts)
    del hardware, kernels
    doubtful = mark_discarded(draft, work, timed, tally_tables.get("tallies"))
    enclosed = enclose(timed)
    enclosed.commands.traits[enclosed.row(doubtful)] |= np.uint8(Trait.CONDITIONAL)
    enclosed.commands = describe_passes(draft, work, enclosed, ranges)
    submissions = _submissions(draft, work, contexts, enclosed.commands, links, queue)
    # A driver may compile a shader after the first stamp, and the queue is not idle meanwhile.
    earlier = (stamped_ns != ABSENT) & (stamped_ns < submissions.start_ns)
    submissions.start_ns[earlier] = stamped_ns[earlier]
    tables = with_resources(
        draft,
        work,
        contexts,
        device_rows,
        barriers=place_barriers(draft, work, enclosed, submissions),
        commands=enclosed.commands,
        submissions=submissions,
        labels=time_labels(ranges, enclosed, submissions, host),
        span_arguments=argument_ranges(work, contexts, enclosed),
        host=host,
        workgroups=replace(workgroups, command=enclosed.row(workgroups.command).astype(np.int32)),
        counters=counters,
        **tally_tables,
    )
    draft.add_tables(**tables)


def _first_stamps_ns(commands: Commands, submission_count: int) -> I64:
    """When each submission's first command began, before shaders give their own times."""
    firsts = firsts_of(commands.submission)
    stamped_ns = np.full(submission_count, ABSENT)
    stamped_ns[commands.submission[firsts]] = commands.start_ns[firsts]
    return stamped_ns


def _submissions(
    draft: Draft, work: Work, contexts: Contexts, commands: Commands, links: Links, queue: I32
) -> Submissions:
    submitted = work.submitted
    edges = starts_of(np.bincount(commands.submission, minlength=len(queue)))
    start_ns, end_ns = range_times(commands.start_ns, commands.end_ns, edges[:-1], edges[1:])
    state = np.where(start_ns == ABSENT, State.UNTIMED, State.FINISHED).astype(np.uint8)
    state[commands.submission[commands.measure == Measure.UNFINISHED]] = State.UNFINISHED
    state[submitted.outcome == Outcome.DEVICE_LOST] = State.DEVICE_LOST

    named = np.flatnonzero(work.name_text)
    named = named[changes(work.submission[named])]
    name = np.full(len(queue), ABSENT, np.int32)
    name[work.submission[named]] = draft.texts(work.capture, work.name_text[named])
    paths = work.capture.recent(records.Submission)["context"]["span_path"][submitted.record]
    return Submissions.of(
        submit_ns=submitted.submit_ns,
        start_ns=start_ns,
        end_ns=end_ns,
        queue=queue,
        state=state,
        name=name,
        call=links.call,
        wait=links.wait,
        span=contexts.spans(paths),
    )
