"""The submissions in which steps are looked for, each boiled down to a few numbers."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import (
    ABSENT,
    I32,
    I64,
    U8,
    U64,
    Mask,
    StringTable,
    firsts_of,
    pick,
    scrambled,
    sum_by,
)
from vktrace.timeline.model import Category, TimelineData
from vktrace.timeline.owners import process_of_submissions
from vktrace.units import NEVER_NS

KERNEL_BITS = 64


@dataclass(eq=False)
class WorkDigest:
    """One process's submissions that run kernels, in the order in which it made them.

    Those that only copy are left out, since loading a model repeats too. They are kept only in a
    program that does nothing else.
    """

    process: int
    rows: I64  # in the timeline's submissions
    submit_ns: I64
    end_ns: I64  # or the submit time, if it has no other
    seen_ns: I64  # when a wait showed the program its end; NEVER_NS if none did
    commands: I64
    size: I64  # its workgroups, and one for each other command
    signature: U64  # equal where the same kernels run equally often
    kernel_set: U64  # a bit for each kernel; past 64 kernels, some share one
    first_command: I64  # in `command_bits`
    command_bits: U8  # for each command that counts, its kernel's bit

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def drained(self) -> Mask:
        """The program saw it end before submitting more."""
        return self.seen_ns <= np.append(self.submit_ns[1:], NEVER_NS - 1)


def running_sums(signature: U64) -> U64:
    """The difference of two stands for the work between them, however it was submitted."""
    return np.append(np.uint64(0), np.cumsum(signature))


def work_of(timeline: TimelineData, process: int | None = None) -> WorkDigest:
    """With no process given, that of the busiest."""
    commands, submissions = timeline.commands, timeline.submissions
    counted = (commands.category != Category.GPU_BATCH) & (commands.submission != ABSENT)
    computing = counted & (commands.category != Category.GPU_TRANSFER)
    counted = computing if computing.any() else counted
    chosen = slice(None) if counted.all() else np.flatnonzero(counted)

    identities, count = _identities(timeline, chosen)
    used = np.bincount(identities, minlength=count) > 0
    bits = ((np.cumsum(used) - 1) % KERNEL_BITS).astype(np.uint8)[identities]
    salt = scrambled(count)
    groups = commands.groups_x[chosen].astype(np.int64)
    groups *= commands.groups_y[chosen]
    groups *= commands.groups_z[chosen]

    owners = commands.submission[chosen]
    firsts = firsts_of(owners)
    rows, counts = owners[firsts].astype(np.int64), np.diff(firsts, append=len(owners))
    processes = process_of_submissions(timeline)[rows]
    if process is None:
        process = _busiest(timeline, processes, rows)
    own = np.flatnonzero((processes == process) & (submissions.submit_ns[rows] != ABSENT))
    own = own[np.argsort(submissions.submit_ns[rows[own]], kind="stable")]
    rows = rows[own]
    return WorkDigest(
        process=process,
        rows=rows,
        submit_ns=submissions.submit_ns[rows],
        end_ns=np.maximum(submissions.end_ns[rows], submissions.submit_ns[rows]),
        seen_ns=pick(timeline.host.end_ns, submissions.wait[rows], NEVER_NS),
        commands=counts[own],
        size=np.add.reduceat(groups.clip(1), firsts)[own],
        signature=np.add.reduceat(salt[identities], firsts)[own],
        kernel_set=np.bitwise_or.reduceat(np.uint64(1) << bits, firsts)[own],
        first_command=firsts[own],
        command_bits=bits,
    )


def _identities(timeline: TimelineData, rows: I64 | slice) -> tuple[I32, int]:
    """A number for each command, by its kernel's code or else its Vulkan name, and their limit."""
    commands, hashes = timeline.commands, StringTable()
    first_kernel = len(timeline.strings) + 1
    by_code = first_kernel + hashes.add_all(kernel.hash for kernel in timeline.kernels)
    kernel = commands.kernel[rows]
    numbers = np.where(kernel == ABSENT, commands.command[rows] + 1, pick(by_code, kernel))
    return numbers, first_kernel + len(hashes.strings)


def _busiest(timeline: TimelineData, processes: I32, rows: I64) -> int:
    if len(timeline.processes) < 2 or not len(rows):
        return int(processes[0]) if len(rows) else 0
    busy_ns = (timeline.submissions.end_ns - timeline.submissions.start_ns)[rows].clip(1)
    return int(sum_by(processes, busy_ns, len(timeline.processes)).argmax())
