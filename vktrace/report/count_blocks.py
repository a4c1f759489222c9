"""The work that kernels counted under --inspect, as a table."""

from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.report.tables import GROUP, SHOWN_ROWS, Block, tabulate
from vktrace.units import format_bytes, format_count, format_share


def counts_block(kernels: list[KernelSummary], by: str) -> Block:
    return tabulate(
        "Counted work, over all runs (lanes: the share of a subgroup that was active)",
        [k for k in kernels if k.instructions is not None][:SHOWN_ROWS],
        {
            "instructions": lambda k: format_count(k.instructions),
            "flops": lambda k: format_count(k.flops),
            "read": lambda k: format_bytes(k.bytes_read),
            "written": lambda k: format_bytes(k.bytes_written),
            "distinct": lambda k: format_bytes(k.bytes_distinct),
            "lanes": lambda k: format_share(k.active_lanes),
            GROUP: lambda k: k.title,
        },
        by=by,
    )
