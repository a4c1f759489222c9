"""The counts of each command, from the tallies that commands share."""

from vktrace.columns import I32, I64, pick
from vktrace.timeline.model import Tallies

# Those that are shown with each dispatch. Commands have `invocations` of their own.
SHOWN_COUNTS = tuple(name for name in Tallies.specs() if name != "invocations")


def counts_of(tallies: Tallies, rows: I32) -> dict[str, I64]:
    """Nothing if there are no tallies, so that other traces gain no columns."""
    names = SHOWN_COUNTS if len(tallies) else ()
    return {name: pick(getattr(tallies, name), rows) for name in names}
