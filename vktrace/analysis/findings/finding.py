"""What a finding holds."""

from dataclasses import dataclass

from vktrace.analysis.steps.scope import Scope
from vktrace.units import format_time


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    remedy: str
    gain_ns: int  # the most that its remedy could save, over the whole trace
    step_gain_ns: int | None = None  # and in each steady step, if it is about those


def about_scope(scope: Scope, kind: str, message: str, remedy: str, gain_ns: int) -> Finding:
    return Finding(kind, message, remedy, gain_ns, gain_ns // scope.steps if scope.steps else None)


def time_in_scope(scope: Scope, total_ns: int) -> str:
    """`3 ms a step`, or the total where there are no steps."""
    each = f" a {scope.analysis.found.noun}" if scope.steps else ""
    return format_time(total_ns / max(scope.steps, 1)) + each
