"""Gathers the findings, and keeps those that could gain something."""

from collections.abc import Iterator

from vktrace.analysis.findings.compiling import compiling, late_first_runs
from vktrace.analysis.findings.finding import Finding, about_scope
from vktrace.analysis.findings.gpu_work import copies_and_gaps, few_workgroups, slow_start, tails
from vktrace.analysis.findings.host_memory import host_memory
from vktrace.analysis.findings.idling import idling
from vktrace.analysis.steps.parts import Part
from vktrace.analysis.steps.scope import Scope
from vktrace.analysis.steps.steady import StepSummary
from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.analysis.totals.overview import Overview
from vktrace.timeline.window import holds_all_work, is_cut
from vktrace.units import format_share, format_time

_LEAST_SHARE = 0.02
_LEAST_WARM_UP_NS = 1_000_000


def find(
    scope: Scope, steps: StepSummary | None, overview: Overview, kernels: list[KernelSummary]
) -> list[Finding]:
    """Largest gain first."""
    timeline = scope.timeline
    if timeline.inspected:  # a gain is a time, and these are inflated
        return []
    kernels = [kernel for kernel in kernels if kernel.share is not None]  # each time counts once
    is_whole = not is_cut(timeline)
    # A snapshot ends with unfinished work, which hides nothing in the steady steps before it.
    knows_gaps = overview.gpu_busy_ns is not None and holds_all_work(timeline, scope.commands)
    findings = [
        *compiling(scope, whole_run=is_whole and not timeline.partial),
        *(idling(scope, steps) if knows_gaps else ()),
        *(copies_and_gaps(scope) if knows_gaps or not overview.untimed_commands else ()),
        *host_memory(scope),
        *late_first_runs(scope),
        *few_workgroups(scope),
        *slow_start(scope),
        *tails(scope, kernels),
        *(_warm_up(scope, kernels) if is_whole and not steps else ()),  # steps set it apart
    ]
    active_ns = overview.wall_ns - (steps.pause_ns if steps else 0)

    def share(finding: Finding) -> float:
        of_step = (finding.step_gain_ns or 0) / steps.mean_ns if steps else 0
        return max(of_step, finding.gain_ns / max(active_ns, 1))

    # A validation layer may slow shaders too, by no known amount, so it is always worth a word.
    kept = [
        *(finding for finding in findings if share(finding) >= _LEAST_SHARE),
        *_validation(scope),
    ]
    return sorted(kept, key=lambda finding: -finding.gain_ns)


def _warm_up(scope: Scope, kernels: list[KernelSummary]) -> Iterator[Finding]:
    extra_ns = sum(
        kernel.first_ns - kernel.median_ns
        for kernel in kernels
        if kernel.first_ns and kernel.median_ns and kernel.first_ns > 3 * (kernel.p95_ns or 0)
    )
    total_ns = sum(kernel.total_ns for kernel in kernels)
    if extra_ns >= max(_LEAST_WARM_UP_NS, total_ns / 4):
        yield Finding(
            "warm_up",
            f"First runs took {format_time(extra_ns)} longer than later ones, which is "
            f"{format_share(extra_ns / total_ns)} of the GPU's time. Drivers often compile then.",
            "Judge kernels by their medians, or leave the warm-up out with --from or --label.",
            min(int(extra_ns), scope.of_parts_ns(Part.KERNELS, Part.TRANSFERS)),
        )


def _validation(scope: Scope) -> Iterator[Finding]:
    if any(device.validated for device in scope.timeline.devices):
        in_calls = (Part.RECORDING, Part.SUBMITTING, Part.COMPILING, Part.WAKING)
        yield about_scope(
            scope,
            "validation",
            "A validation layer was on. It slows every Vulkan call, and may slow shaders.",
            "Measure without it: look in VK_INSTANCE_LAYERS and the program's debug settings.",
            scope.host_gain_ns(scope.of_parts_ns(*in_calls)),
        )
