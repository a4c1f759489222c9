"""Runs a seeded program of tests/native/generated.c, and holds its trace to its own model."""

from collections import Counter

import numpy as np

from tests.support.harness import case, check_order, record, texts
from vktrace.timeline.model import Category, Measure


def modelled(stdout):
    """Each batch's words, by queue and then as submitted."""
    batches = [line.split()[1:] for line in stdout.splitlines() if line.startswith("batch ")]
    return [batch[1:] for batch in sorted(batches, key=lambda batch: int(batch[0]))]


def modelled_labels(batches):
    """The name of each label that holds work, and the numbers of its first and last command."""
    labels, opened, count = Counter(), [], 0
    for word in (word for batch in batches for word in batch):
        if word[0] == "(":
            opened.append((word[1:], count))
        elif word[0] == ")":
            name, first = opened.pop()
            labels[name, first, count - 1] += first < count
        else:
            count += 1
    return +labels


def traced_labels(timeline):
    labels, is_batch = timeline.labels, timeline.commands.category == Category.GPU_BATCH
    before = np.cumsum(~is_batch) - ~is_batch
    firsts, lasts = before[labels.first_command].tolist(), before[labels.last_command].tolist()
    return Counter(zip(texts(timeline, labels.name), firsts, lasts, strict=True))


def check_against_model(stack, seed, timing, gates=True, **how):
    # Lavapipe's host reads wait for the whole device, and so for any signal still to come.
    gates = int(gates and (stack.gpu or stack.route != "host"))
    command = case("generated", "program", seed, gates, sanitizer=how.pop("sanitizer", ""))
    result = record(stack, command, f"--timing={timing}", *["--counters"] * (seed % 2), **how)
    timeline, batches = result.timeline, modelled(result.stdout)
    check_order(timeline)
    assert len(timeline.submissions) == len(batches) > 100
    work = timeline.commands.take(timeline.commands.category != Category.GPU_BATCH)
    assert not work.lost.any(), timeline.notices
    is_dispatch = work.category == Category.GPU_DISPATCH
    expected = [(n, word) for n, batch in enumerate(batches) for word in batch if word[0] in "dt"]
    words = np.where(is_dispatch, work.groups_x, work.bytes).astype(str)
    found = zip(work.submission.tolist(), np.where(is_dispatch, "d", "t") + words, strict=True)
    assert list(found) == [(number, word.rstrip("*")) for number, word in expected]

    counted = work.take(work.invocations >= 0)
    assert (counted.invocations == counted.groups_x * 32).all()
    assert bool(len(counted)) == (seed % 2 and not stack.basic)
    if stack.basic:  # it falls back to timestamps
        timing = {"auto": "batches", "shader": "commands"}.get(timing, timing)
    alone = np.array([not word.endswith("*") for _, word in expected])
    if timing in ("auto", "shader"):
        assert (work.measure[is_dispatch] == Measure.SHADER_CLOCK).all()
    if timing in ("commands", "shader"):
        assert (work.timed == alone | (is_dispatch & (timing == "shader"))).all()
    if timing == "shader":
        clocked = timeline.commands.measure == Measure.SHADER_CLOCK
        seen = np.bincount(timeline.workgroups.command, minlength=len(clocked))
        assert (seen == np.where(clocked, timeline.commands.groups_x, 0)).all()
    if timing in ("auto", "shader"):
        return
    timed = timeline.commands.take(timeline.commands.timed)
    same_queue = np.diff(timeline.submissions.queue[timed.submission]) == 0
    assert (timed.start_ns[1:] >= timed.end_ns[:-1])[same_queue].all()
    if timing == "commands":
        # A label that holds only part of a batch has no time of its own.
        enclosed = np.flatnonzero(~work.timed)
        expected_labels, found_labels = (
            {key: n for key, n in labels.items() if not np.isin(key[1:], enclosed).any()}
            for labels in (modelled_labels(batches), traced_labels(timeline))
        )
        assert found_labels == expected_labels != {}
