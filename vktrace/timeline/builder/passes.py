"""Gives each render pass its label, size and attachments, and adds up its draws."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from vktrace.capture.enums import CommandFlag, OperationKind
from vktrace.columns import ABSENT, I32, I64, expand_ranges, has_bits, pick, sum_by
from vktrace.timeline.attributes import Choices, with_attributes
from vktrace.timeline.builder.conditions import DISCARDED
from vktrace.timeline.builder.devices import object_names
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.labels import Ranges
from vktrace.timeline.builder.work import Work, join_words
from vktrace.timeline.model import Category, Commands, Trait

# Labels that differ only in a number are cascades or mip levels if few, and frames if many.
_MOST_NUMBERED_LABELS = 16
_NUMBER = re.compile(r"\d+")


def describe_passes(draft: Draft, work: Work, enclosed: Enclosed, ranges: list[Ranges]) -> Commands:
    commands = enclosed.commands
    recorded = np.flatnonzero(work.kind == OperationKind.PASS)
    if not len(recorded):
        return commands
    passes = enclosed.row(recorded)
    members = np.flatnonzero(pick(commands.category, commands.parent, 0) == Category.GPU_PASS)
    owner = np.searchsorted(passes, commands.parent[members])
    is_draw = commands.category[members] == Category.GPU_DRAW
    is_draw &= commands.measure[members] != DISCARDED
    draws, drawn_in = members[is_draw], owner[is_draw]

    vertices = np.full(len(commands), ABSENT)
    has_amount = has_bits(work.field("flags"), CommandFlag.HAS_AMOUNT)
    direct = np.flatnonzero(has_amount & (work.kind == OperationKind.DRAW))
    counts = join_words(work.field("size", direct)).view(np.int64)
    vertices[enclosed.row(direct)] = np.maximum(counts, ABSENT)
    vertices[has_bits(commands.traits, Trait.CONDITIONAL)] = ABSENT
    # One indirect or doubtful draw leaves its pass's sum unknown.
    vertices[passes] = sum_by(drawn_in, vertices[draws], len(passes))
    vertices[passes[drawn_in[vertices[draws] == ABSENT]]] = ABSENT

    width, height, attachments = work.field("size", recorded).astype(np.int64).T
    ids, attachments = np.unique(attachments, return_inverse=True)
    formats = object_names(work.capture, ids)
    ends = recorded + 1 + np.bincount(owner, minlength=len(passes))
    labels = _labels(ranges, recorded, ends, blank=draft.strings.add(""))
    return with_attributes(
        replace(commands, vertices=vertices),
        draft.strings,
        passes,
        label=_without_frame_numbers(labels, draft.strings.strings),
        width=width,
        height=height,
        attachments=Choices([formats.get(id_, "") for id_ in ids.tolist()], attachments),
        draws=np.bincount(drawn_in, minlength=len(passes)),
    )


def _labels(ranges: list[Ranges], passes: I64, ends: I64, blank: int) -> I32:
    """The name of each pass's best label. `ends` are the rows that follow their last members.

    Best is the innermost label around that pass alone; then the outermost inside it that holds all
    its draws; then the innermost around several passes.
    """
    names = np.full(len(passes), ABSENT, np.int32)
    if not ranges:
        return names
    first, stop, name, _ = (np.concatenate(parts) for parts in zip(*ranges, strict=True))
    first, stop, name = first[name != blank], stop[name != blank], name[name != blank]
    first_held = np.searchsorted(passes, first)
    held_count = np.maximum(np.searchsorted(ends, stop, "right") - first_held, 0)
    pass_before = first_held - 1
    fills_pass = (first == pick(passes, pass_before) + 1) & (stop == pick(ends, pass_before))
    fills_pass &= stop > first

    # Each assignment overrules the ones before.
    outer_first = np.argsort(first - stop, kind="stable")
    around = outer_first[held_count[outer_first] > 1]
    held = expand_ranges(first_held[around], held_count[around])
    names[held] = np.repeat(name[around], held_count[around])
    inside = np.flatnonzero(fills_pass)[::-1]
    names[pass_before[inside]] = name[inside]
    alone = outer_first[held_count[outer_first] == 1]
    names[first_held[alone]] = name[alone]
    return names


def _without_frame_numbers(names: I32, strings: list[str]) -> Choices:
    distinct = np.unique(names[names != ABSENT])
    texts = [strings[name] for name in distinct.tolist()]
    patterns = [_NUMBER.sub("#", text) for text in texts]
    variants = Counter(patterns)
    labels = [
        pattern if variants[pattern] > _MOST_NUMBERED_LABELS else text
        for text, pattern in zip(texts, patterns, strict=True)
    ]
    return Choices(labels, np.where(names == ABSENT, ABSENT, np.searchsorted(distinct, names)))
