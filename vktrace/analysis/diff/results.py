"""What a comparison asks for, and what it finds. `diff --json` prints these."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vktrace.analysis.diff.lines import LineChange
from vktrace.analysis.diff.ratios import Ratio
from vktrace.analysis.diff.timing import Doubt

RISK = 0.025  # that any true ratio lies below its interval; the same again above
RUN = "a run"
QUIET_VERDICTS = ("inconclusive", "same", "enclosed", "untimed")
VERDICTS = ("slower", "faster", "added", "removed", *QUIET_VERDICTS)
_DEFAULT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Gate:
    fail_above: float | None = None  # 0.1 for 10%
    fail_on_more: Sequence[str] = ()  # of QUANTITIES
    fail_on_change: Sequence[str] = ()
    force: bool = False  # compare runs that were not recorded alike
    step: str | None = None  # the span or label that marks a step
    by: str | None = None  # span arguments whose values are compared apart
    count_tolerance: float = 0.0  # by which a count may change; 0.01 for 1%

    @property
    def is_set(self) -> bool:
        return self.fail_above is not None or bool(self.fail_on_more or self.fail_on_change)

    @property
    def tolerance(self) -> float:
        return _DEFAULT_TOLERANCE if self.fail_above is None else self.fail_above


@dataclass(frozen=True)
class Pair:
    """One figure of each side, or None where it is not known."""

    base: float | None = None
    new: float | None = None

    @property
    def changed(self) -> bool:
        return self.base is not None and self.new is not None and self.base != self.new


@dataclass
class Row:
    """The time of a kernel, of a group of them, or of all. Times are those of the median run."""

    title: str
    verdict: str  # one of VERDICTS
    total_ns: Pair  # without `warm_up_ns`
    warm_up_ns: Pair
    slowest_ns: Pair  # the same total, of the slowest run
    note: str = ""
    time: Ratio | None = None  # of `total_ns`
    proof: Ratio | None = None  # what shows it to be slower by more than the limit
    doubt: Doubt | None = None
    blur: float | None = None  # the least ratio that could have been proved, if any


@dataclass(kw_only=True)
class KernelDiff(Row):
    name: str
    base_name: str | None
    category: str
    matched_by: str | None
    count: Pair
    count_varies: bool  # between the runs of a side
    call_ns: Pair  # the mean call, without the first if there are others
    amounts: dict[str, Pair]  # for each of QUANTITIES; None also if it varies between runs
    lines: dict[str, LineChange]  # for some of those, the source line that changed most
    statistics: dict[str, Pair]  # from the driver's compiler
    invocations_per_s: Pair


@dataclass(kw_only=True)
class Section:
    of: str  # what its figures are those of: RUN, or a portion of one, such as "the mean step"
    all_work: Row
    groups: list[Row]
    kernels: list[KernelDiff]
    amounts: dict[str, Pair]

    @property
    def rows(self) -> list[Row]:
        return [self.all_work, *self.groups, *self.kernels]


@dataclass(kw_only=True)
class StepDiff(Row):
    """The time of the mean steady step."""

    noun: str
    found_by: str
    count: Pair  # of steady steps
    parts: dict[str, Pair]  # nanoseconds for each cause; they add up to `total_ns`


@dataclass(kw_only=True)
class Diff(Section):
    runs: Pair
    gate: Gate
    verdict: str  # that of `all_work`
    total: Ratio | None  # its `time`
    peak_memory_bytes: Pair
    steps: StepDiff | None
    other_work: list[Section]  # where kernels are compared for each step, what lies beside those
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why the comparison cannot be trusted
    failures: list[str] = field(default_factory=list)  # why the gate fails

    @property
    def status(self) -> int:
        return 2 if self.problems else 1 if self.failures else 0
