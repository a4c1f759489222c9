"""What is known of a run's steps."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from vktrace.columns import ABSENT, I32, I64, U8, Mask, Table, column

LEAST_STEPS = 3  # twice may be chance


class Phase(IntEnum):
    WARM_UP = 0
    STEADY = 1  # of the kind that figures are about, and past its warm-up
    OTHER = 2  # of another kind, as a prompt is among tokens
    CUT = 3  # reaches over the edge of the selected time, or has work that did not end


@dataclass(eq=False)
class Steps(Table):
    """In time order. Each starts as the one before ends, unless a pause lies between them."""

    start_ns: I64 = column(np.int64)
    end_ns: I64 = column(np.int64)
    kind: I32 = column(np.int32, 0)  # shared by steps that run much the same; 0 is the commonest
    phase: U8 = column(np.uint8, 0, members=Phase)

    @property
    def duration_ns(self) -> I64:
        return self.end_ns - self.start_ns

    @property
    def steady(self) -> Mask:
        steady: Mask = self.phase == Phase.STEADY
        return steady


@dataclass(eq=False)
class FoundSteps:
    """The table is empty, and `found_by` None, where nothing repeats."""

    of_submissions: I32  # each submission's step, or ABSENT
    of_commands: I32
    table: Steps = field(default_factory=Steps.of)
    found_by: str | None = None  # "present", "span", "label" or "pattern"
    name: str | None = None  # of the span or label
    process: int = ABSENT  # whose steps they are

    @property
    def noun(self) -> str:
        return "frame" if self.found_by == "present" else "step"

    def title(self, phase: Phase) -> str:
        """What a step in that phase is called."""
        return ("warm-up", self.noun, f"other {self.noun}", f"part of a {self.noun}")[phase]


@dataclass(eq=False)
class Division:
    """One way to divide the work into steps. Step i holds the work from `first[i]` to `stop[i]`."""

    found_by: str
    first: I64
    stop: I64
    name: str | None = None
    # Where the program itself marked each step's ends on the host; ABSENT for the other steps.
    marked_ns: tuple[I64, I64] | None = None

    def __len__(self) -> int:
        return len(self.first)
