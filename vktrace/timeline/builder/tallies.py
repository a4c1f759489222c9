"""Gives each dispatch that counted its work a tally. Equal results of one pipeline share theirs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import ValueKind
from vktrace.capture.reader import ProcessCapture
from vktrace.capture.records import NO_INDEX
from vktrace.capture.slot_sizes import LEAN_SLOT, TALLY_SLOT
from vktrace.columns import ABSENT, I32, I64, Mask, T, Table, number_distinct
from vktrace.spirv.module import DAMAGE, Declined
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.kernels import constants_of
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Resource, Tallies, TallyBindings, TallyLines

if TYPE_CHECKING:
    from vktrace.spirv.counting.decode import Decoded


def has_tally_slot(work: Work) -> Mask:
    form = work.field("sample_bits")
    has: Mask = (work.field("slot") != NO_INDEX) & (form >= TALLY_SLOT) & (form != LEAN_SLOT)
    return has


def add_tallies(draft: Draft, work: Work, timed: Timed) -> dict[str, Table]:
    """Points the commands of `timed` at the tables that it returns."""
    rows, blobs = _results(work)
    pipelines = work.field("kernel", rows)
    result_of_row, firsts = number_distinct(pipelines, blobs)
    tally_of_result = np.full(len(firsts), ABSENT, np.int32)
    tallies: list[Tallies] = []
    bindings: list[TallyBindings] = []
    lines: list[TallyLines] = []
    for results, decoded in _decode_all(work.capture, pipelines[firsts], blobs[firsts]):
        numbers = sum(map(len, tallies)) + np.arange(len(results))
        tally_of_result[results] = numbers
        tallies.append(Tallies.of(len(results), **decoded.totals))
        bindings += _bindings(draft, decoded, numbers)
        lines += _lines(draft, decoded, numbers)
    of_commands = np.full(len(work.source), ABSENT, np.int32)
    of_commands[rows] = tally_of_result[result_of_row]
    timed.commands.tally = of_commands
    return {
        "tallies": Tallies.concatenate(tallies),
        "tally_bindings": _by_tally(TallyBindings.concatenate(bindings)),
        "tally_lines": _by_tally(TallyLines.concatenate(lines)),
    }


def _results(work: Work) -> tuple[I64, I64]:
    """The dispatches whose results came back, and the blobs that hold those."""
    rows = np.flatnonzero(has_tally_slot(work))
    execution = work.execution[rows]
    place = np.arange(len(rows)) - np.searchsorted(execution, execution)
    came_back = place < work.value_counts[execution, ValueKind.SLOT]
    values = (work.first_values(ValueKind.SLOT)[execution] + place)[came_back]
    blobs = work.capture[records.Value].view(np.int64)[values]
    return rows[came_back][blobs > 0], blobs[blobs > 0]


def _decode_all(
    capture: ProcessCapture, pipelines: I32, blobs: I64
) -> Iterator[tuple[list[int], "Decoded"]]:
    """For each pipeline, its results and their counts. Those of a damaged capture are left out."""
    from vktrace.spirv.counting.decode import decode

    results_of: dict[int, list[int]] = defaultdict(list)
    for result, pipeline in enumerate(pipelines.tolist()):
        results_of[pipeline].append(result)
    code_blobs = {id_: blob for blob, id_ in capture[records.Module].tolist()}
    kernels = capture[records.Kernel]
    kernels = kernels[np.isin(kernels["id"], pipelines)]
    for kernel in kernels[np.argsort(kernels["module"])]:  # so that each module is planned once
        results = results_of[int(kernel["id"])]
        try:
            slots = np.array([np.frombuffer(capture.blob(b), np.uint64) for b in blobs[results]])
            code = capture.blob(code_blobs[int(kernel["module"])])
            entry = capture.text(kernel["entry_text"])
            yield results, decode(code, entry, constants_of(capture, kernel), slots)
        except (*DAMAGE, Declined):
            continue


def _bindings(draft: Draft, decoded: "Decoded", numbers: I64) -> Iterator[TallyBindings]:
    for binding, name, counts in decoded.bindings:
        place = {part: getattr(binding, part) for part in ("set", "binding", "element")}
        yield TallyBindings.of(
            len(numbers),
            tally=numbers,
            resource=Resource[binding.kind.upper()],
            name=draft.strings.add(name) if name else ABSENT,
            **{part: ABSENT if value is None else value for part, value in place.items()},
            **counts,
        )


def _lines(draft: Draft, decoded: "Decoded", numbers: I64) -> Iterator[TallyLines]:
    for (file, line), counts in decoded.lines.items():
        table = TallyLines.of(len(numbers), tally=numbers, line=min(line, 2**31 - 1), **counts)
        if len(table := table.take(table.instructions != 0)):
            yield replace(table, file=np.full(len(table), draft.strings.add(file), np.int32))


def _by_tally(table: T) -> T:
    return table.take(np.argsort(table.columns()["tally"], kind="stable"))
