"""Plans for tests/native/plans.c, and seeded ones whose needless barriers are known."""

import random
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tests.native.build import program
from vktrace.timeline.model import Verdict

BLOCK = 1024  # bytes
Way = IntEnum(
    "Way", "WRITTEN COPIED TEMPLATE WHOLE INDIRECT DYNAMIC PUSHED PUSHED_TEMPLATE", start=0
)
Ending = IntEnum("Ending", "GO_ON WAIT POLL WAIT_AND_REPORT", start=0)
WHOLE, ALIAS, APART, RESULTS = range(4)


class Kind(NamedTuple):
    """Vulkan's stage and access flags."""

    stages: int
    access: int

    def __or__(self, other):
        return Kind(self.stages | other.stages, self.access | other.access)

    def holds(self, other):
        return self | other == self


SHADER_READ, SHADER_WRITE = Kind(0x800, 0x20), Kind(0x800, 0x40)
TRANSFER_READ, TRANSFER_WRITE = Kind(0x1000, 0x800), Kind(0x1000, 0x1000)
INDIRECT_READ, HOST_READ = Kind(0x2, 0x1), Kind(0x4000, 0x2000)
WRITES = SHADER_WRITE | TRANSFER_WRITE
ANY = WRITES | SHADER_READ | TRANSFER_READ | INDIRECT_READ


class Blocks(NamedTuple):
    buffer: int
    first: int
    count: int = 1

    @property
    def place(self):
        return self.buffer, self.first * BLOCK


@dataclass(eq=False)
class Barrier:
    before: Kind
    after: Kind
    only: Blocks | None = None
    version: int = 1
    planted: bool = False

    def __str__(self):
        scope = (*self.only.place, self.only.count * BLOCK) if self.only else ()
        return _line("barrier", self.version, *self.before, *self.after, *scope)


def _line(word, *numbers):
    return " ".join([word, *(str(int(number)) for number in numbers)])


class Plan:
    """It begins with its buffers filled, and `finish` hands them to the host."""

    def __init__(self, blocks=16):
        self.blocks = blocks
        self.lines = [_line("buffers", blocks * BLOCK)]
        self.executed = []  # its barriers, once for each execution
        self._recorded, self._outer = [], []
        self.fill(Blocks(WHOLE, 0, blocks), 7)
        self.fill(Blocks(APART, 0, blocks), 1)
        self.submit()

    def add(self, word, *numbers):
        self.lines.append(_line(word, *numbers))

    def dispatch(self, source, target, way=Way.WRITTEN, groups=1, rounds=0, counts=(0, 0)):
        size, salt = target.count * BLOCK, len(self.lines)
        self.add("dispatch", way, *source.place, *target.place, size, groups, rounds, salt, *counts)

    def copy(self, source, target):
        self.add("copy", *source.place, *target.place, target.count * BLOCK)

    def fill(self, target, value):
        self.add("fill", *target.place, target.count * BLOCK, value)

    def barrier(self, before=WRITES, after=ANY, **more):
        barrier = Barrier(before, after, **more)
        self.lines.append(barrier)
        self._recorded.append(barrier)
        return barrier

    def secondary(self, repeats=False):
        self.add("secondary", repeats)
        self._outer, self._recorded = self._recorded, []

    def execute(self, times=1):
        self.add("execute", times)
        self._recorded = self._outer + self._recorded * times

    def submit(self, ending=Ending.WAIT, times=1):
        self.add("submit", ending, times)
        self.executed += self._recorded * times
        self._recorded = []

    def finish(self):
        self.submit()
        self.copy(Blocks(WHOLE, 0, self.blocks), Blocks(RESULTS, 0, self.blocks))
        self.copy(Blocks(APART, 0, self.blocks), Blocks(RESULTS, self.blocks, self.blocks))
        self.barrier(TRANSFER_WRITE, HOST_READ)
        self.submit()
        return self

    def command(self, path, without=()):
        """The command line that runs it, once it is written to `path`."""
        path.write_text("".join(f"{line}\n" for line in self.lines if line not in without))
        return [str(program("plans")), str(path)]

    def verdicts(self, timeline):
        return dict(zip(self.executed, map(Verdict, timeline.barriers.verdict), strict=True))

    def needless(self, timeline):
        return {each for each, said in self.verdicts(timeline).items() if said == Verdict.NEEDLESS}


class _Generator:
    """Puts a barrier just before a command only where an earlier one conflicts with it."""

    def __init__(self, plan, seed, ways):
        self.plan, self.random, self.ways = plan, random.Random(seed), ways
        self.history = []  # the accesses and necessary barriers since the last wait

    def cells(self, blocks):
        """Blocks of memory, whichever buffer they are reached through."""
        first = blocks.first + (0, self.plan.blocks // 2, self.plan.blocks)[blocks.buffer]
        return set(range(first, first + blocks.count))

    def some_blocks(self, count, apart_from=frozenset()):
        while True:
            buffer = self.random.choice([WHOLE, ALIAS, APART])
            # The last block of each is left alone. That of APART holds indirect counts.
            room = self.plan.blocks // (2 if buffer == ALIAS else 1) - 1
            blocks = Blocks(buffer, self.random.randrange(room - count + 1), count)
            if not self.cells(blocks) & apart_from:
                return blocks

    def order(self, kind, blocks):
        for at, earlier in reversed(list(enumerate(self.history))):
            if isinstance(earlier, Barrier):
                continue
            its_kind, its_blocks = earlier
            shared = self.cells(blocks) & self.cells(its_blocks)
            if not shared or not (WRITES.holds(kind) or WRITES.holds(its_kind)):
                continue
            same_buffer = blocks.buffer == its_blocks.buffer
            if not any(
                barrier.before.holds(its_kind)
                and barrier.after.holds(kind)
                and (not barrier.only or (same_buffer and barrier.only.buffer == blocks.buffer))
                and (not barrier.only or shared <= self.cells(barrier.only))
                for barrier in self.history[at:]
                if isinstance(barrier, Barrier)
            ):
                style = self.random.choice(["wide", "exact", "ranged"])
                self.history.append(
                    self.plan.barrier(
                        *((ANY, ANY) if style == "wide" else (its_kind, kind)),
                        only=blocks if style == "ranged" and same_buffer else None,
                        version=self.random.choice([1, 2]),
                    )
                )

    def command(self):
        plan, choose = self.plan, self.random.choice
        target = self.some_blocks(choose([1, 1, 2, 3]))
        source = self.some_blocks(target.count, self.cells(target))
        counts, way = Blocks(APART, plan.blocks - 1), choose(self.ways)
        what = choose(["dispatch"] * 5 + ["copy", "copy", "fill", "counts"])
        accesses = {
            "dispatch": [(SHADER_READ, source), (SHADER_WRITE, target)]
            + [(INDIRECT_READ, counts)] * (way == Way.INDIRECT),
            "copy": [(TRANSFER_READ, source), (TRANSFER_WRITE, target)],
            "fill": [(TRANSFER_WRITE, target)],
            "counts": [(TRANSFER_WRITE, counts)],
        }[what]
        if self.random.random() < 0.3:
            only = choose([None, None, self.some_blocks(2)])
            plan.barrier(choose([WRITES, SHADER_WRITE]), ANY, only=only, planted=True)
        for access in accesses:
            self.order(*access)
        self.history += accesses
        if what == "dispatch":
            plan.dispatch(source, target, way, groups=choose([1, 2, 5]), counts=counts.place)
        elif what == "copy":
            plan.copy(source, target)
        else:
            plan.fill(accesses[0][1], 1 if what == "counts" else self.random.getrandbits(32))

    def recording(self):
        # The validation layer overlooks a secondary's barriers against earlier submissions.
        after_wait = not self.history
        for _ in range(self.random.randint(1, 3)):
            if inner := after_wait and self.random.random() < 0.6:
                self.plan.secondary()
            for _ in range(self.random.randint(1, 10)):
                self.command()
            self.plan.add("label")
            if inner:
                self.plan.execute()
        ending = self.random.choice([Ending.GO_ON, Ending.GO_ON, Ending.WAIT])
        self.plan.submit(ending)
        if ending == Ending.WAIT:
            self.history.clear()


def generated(seed, recordings=30, ways=tuple(way for way in Way if way != Way.WHOLE)):
    generator = _Generator(Plan(blocks=32), seed, ways)
    for _ in range(recordings):
        generator.recording()
    return generator.plan.finish()
