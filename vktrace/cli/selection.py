"""Options that several commands share: times with units, and the part of a trace to use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from vktrace.errors import VktraceError
from vktrace.units import parse_time_ns

if TYPE_CHECKING:
    from vktrace.timeline.model import TimelineData

_PANEL = "Selection"


def option_parser(parse: Callable[[str], int]) -> Callable[[object], int]:
    """Its errors name the option. Typer gives it the default too, which is a number."""

    def parser(value: object) -> int:
        try:
            return parse(str(value))
        except VktraceError as error:
            raise typer.BadParameter(str(error)) from error

    return parser


parse_duration_ns = option_parser(parse_time_ns)


From = Annotated[
    int | None,
    typer.Option(
        "--from",
        parser=parse_duration_ns,
        metavar="TIME",
        help="Leave out what comes before this time from the trace's start, such as 200ms.",
        rich_help_panel=_PANEL,
    ),
]
To = Annotated[
    int | None,
    typer.Option(
        "--to",
        parser=parse_duration_ns,
        metavar="TIME",
        help="Leave out what comes after this time from the trace's start.",
        rich_help_panel=_PANEL,
    ),
]
Label = Annotated[
    str | None,
    typer.Option(
        "--label",
        metavar="NAME",
        help="Keep only the work inside labels or spans of this name, or pattern: 'ffn*'.",
        rich_help_panel=_PANEL,
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="NAME=VALUE",
        help="Keep only the work inside spans with this argument, such as tile=16. May repeat.",
        rich_help_panel=_PANEL,
    ),
]


def _arguments(conditions: list[str]) -> dict[str, str]:
    arguments: dict[str, str] = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals or name in arguments:
            raise VktraceError(f"--where {condition!r}: give each argument once, as in tile=16")
        arguments[name] = value
    return arguments


def apply_selection(
    timeline: "TimelineData",
    from_ns: int | None,
    to_ns: int | None,
    label: str | None,
    where: list[str] | None,
) -> "TimelineData":
    """Cut a timeline down as `From`, `To`, `Label` and `Where` ask."""
    from vktrace.timeline.select import select
    from vktrace.timeline.window import bounds_ns
    from vktrace.units import format_time

    arguments = _arguments(where or [])
    if from_ns is None and to_ns is None:
        return select(timeline, span=label, where=arguments)
    first_ns, last_ns = bounds_ns(timeline)
    if from_ns is not None and from_ns > last_ns - first_ns:
        raise VktraceError(
            f"the trace ends before the selected time; --from and --to count from the start of "
            f"the trace, which lasts {format_time(last_ns - first_ns)}"
        )
    return select(
        timeline,
        span=label,
        where=arguments,
        from_ns=None if from_ns is None else first_ns + from_ns,
        to_ns=None if to_ns is None else first_ns + to_ns,
    )
