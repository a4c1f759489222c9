"""Lays the barrier audit out as tables and sentences."""

from vktrace.analysis.barriers.audit import BarrierAudit
from vktrace.report.tables import Block
from vktrace.units import format_share, format_time, plural

_SHOWN = 10


def audit_blocks(audit: BarrierAudit) -> list[Block]:
    steps, each = max(audit.steps, 1), " a step" if audit.steps else ""

    def count(total: int) -> str:
        return f"{total / steps:,.1f}".removesuffix(".0")

    sentences = []
    if audit.count:
        needed = audit.count - audit.needless - audit.unknown
        sentences.append(
            f"Of {count(audit.count)}{each}: {count(needed)} needed, "
            f"{count(audit.needless)} needless and {count(audit.unknown)} unknown."
        )
    if audit.unknown:
        sentences.append(
            "Unknown ones must stay: they may order what the audit cannot follow, such as the "
            "host, semaphores, draws or device addresses."
        )
    if audit.needless:
        sentences.append(
            f"For these inputs the needless ones can all go, which gains at most "
            f"{format_time(audit.gain_ns / steps)}{each}."
        )
    if len(audit.groups) > _SHOWN:
        sentences.append(f"--json lists {plural(len(audit.groups) - _SHOWN, 'more place')}.")
    if chain := audit.chain:
        sentences.append(
            f"The longest chain of true dependencies has {plural(chain.commands, 'command')} and "
            f"takes {format_time(chain.duration_ns)}, or "
            f"{format_share(chain.duration_ns / max(chain.step_ns, 1))} of the GPU's "
            f"{format_time(chain.step_ns)}{each}. No reordering can do better."
        )
    groups = [
        (count(g.count), format_time(g.gain_ns / steps), f"{g.before or '…'} → {g.after or '…'}")
        for g in audit.groups[:_SHOWN]
    ]
    unread = [
        (count(u.count), format_time(u.total_ns / steps), u.title) for u in audit.unread[:_SHOWN]
    ]
    return [
        Block("Barriers", ("needless", "gain", "between"), groups, sentences),
        Block("Work that is overwritten unread", (f"runs{each}", "time", "command"), unread),
    ]
