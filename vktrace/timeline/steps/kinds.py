"""Tells kinds of step apart by what they run, never by their time: a slow step is no new kind."""

import numpy as np

from vktrace.columns import I32, I64, Mask, expand_ranges, starts_of
from vktrace.timeline.steps.table import Division
from vktrace.timeline.steps.work import KERNEL_BITS, WorkDigest, running_sums

MOST_KINDS = 8  # the last takes all steps that are left
_LEAST_REPLACED_SHARE = 0.2
_LEAST_SIZE_RATIO = 4


def kinds_of(work: WorkDigest, division: Division) -> I32:
    """Kinds are numbered by how many steps they have, from the commonest.

    A step is of another kind than an example if it runs other kernels in place of a fifth of the
    example's commands, or if it is one of several that are four times as large or as small.
    """
    first, stop = division.first, division.stop
    sizes, signatures = starts_of(work.size), running_sums(work.signature)
    size = (sizes[stop] - sizes[first]).clip(1)
    # Steps that run the same kernels equally often are one variant, and are counted only once.
    _, examples, variant = np.unique(
        signatures[stop] - signatures[first], return_index=True, return_inverse=True
    )
    runs = _runs_of_each_kernel(work, first[examples], stop[examples])
    totals = runs.sum(axis=1)

    kinds = np.full(len(division), MOST_KINDS - 1, np.int32)
    left = np.arange(len(division))
    for kind in range(MOST_KINDS - 1):
        if not len(left):
            break
        usual = np.bincount(variant[left]).argmax()
        alike = ~_replaces_kernels(runs, totals, usual)[variant[left]]
        ratio = size[left] / np.quantile(size[left[variant[left] == usual]], 0.5, method="lower")
        resized = alike & (np.maximum(ratio, 1 / ratio) >= _LEAST_SIZE_RATIO)
        if np.count_nonzero(resized) > 1:
            alike &= ~resized
        kinds[left[alike]] = kind
        left = left[~alike]
    by_count = np.argsort(-np.bincount(kinds)[: MOST_KINDS - 1], kind="stable")
    return np.append(np.argsort(by_count), MOST_KINDS - 1).astype(np.int32)[kinds]


def _runs_of_each_kernel(work: WorkDigest, first: I64, stop: I64) -> I64:
    """A row for each range of the work, and a column for each kernel's bit."""
    rows = expand_ranges(first, stop - first)
    bits = work.command_bits[expand_ranges(work.first_command[rows], work.commands[rows])]
    owner = np.repeat(np.repeat(np.arange(len(first)), stop - first), work.commands[rows])
    runs = np.bincount(owner * KERNEL_BITS + bits, minlength=len(first) * KERNEL_BITS)
    return runs.reshape(-1, KERNEL_BITS)


def _replaces_kernels(runs: I64, totals: I64, example: np.intp) -> Mask:
    kernels = np.flatnonzero(runs[example])
    shared = runs[:, kernels]
    missing = (shared[example] - shared).clip(0).sum(axis=1) / max(totals[example], 1)
    new = (totals - shared.sum(axis=1)) / totals.clip(1)
    replaces: Mask = np.minimum(missing, new) >= _LEAST_REPLACED_SHARE
    return replaces
