"""Small programs, each with one planted fault and its remedy. `causes.py` runs them."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import vktrace
from vktrace.compute import Device, Kernel, Sequence

CODE = Path(__file__).with_name("causes.spv").read_bytes()
GROUP = 64

Step = Callable[[], object]


class Bench:
    """Work is measured in units of about the same time on any device."""

    def __init__(self, device: Device) -> None:
        self.device, self.on_cpu = device, device.info["device_type"] == "cpu"
        self.unit_s = 0.004 if self.on_cpu else 0.001
        # Enough workgroups for every compute unit, and few enough that two kernels run at once.
        self.groups = 64 if self.on_cpu else 256
        self.values = [device.empty(self.groups * GROUP, np.uint32) for _ in range(2)]
        self._kernels: dict[str, Kernel] = {}
        self.rounds = 100
        for _ in range(4):
            self.rounds = round(self.rounds * self.unit_s / best_time_s(self.run(probe=1).eval))
        probe = device.empty(1 << 24, np.uint8)
        copy_s = best_time_s(device.sequence().upload(probe).eval)
        most_bytes = min(1 << 27, device.max_buffer_bytes // 2)  # an upload takes two units
        self.unit_bytes = min(round((1 << 24) * self.unit_s / copy_s), most_bytes)

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = self.fresh_kernel(name, churn=0)
        return self._kernels[name]

    def fresh_kernel(self, name: str, churn: int = 30) -> Kernel:
        """One that no cache has seen."""
        return self.device.kernel(CODE, name=name, constants={0: secrets.randbits(32), 1: churn})

    def add(
        self, sequence: Sequence, kernel: Kernel, units: float, groups: int = 0, buffer: int = 0
    ) -> Sequence:
        push = [self.groups * GROUP, round(units * self.rounds)]
        return sequence.dispatch(kernel, [self.values[buffer]], groups or self.groups, push)

    def run(self, **units: float) -> Sequence:
        """The kernels of these names, one after another."""
        sequence = self.device.sequence()
        for name, amount in units.items():
            self.add(sequence, self.kernel(name), amount)
        return sequence

    def host(self, units: float) -> None:
        if units:
            with vktrace.span("prepare"):
                time.sleep(units * self.unit_s)


def best_time_s(run: Step) -> float:
    times_s = []
    for _ in range(4):
        began = time.perf_counter()
        run()
        times_s.append(time.perf_counter() - began)
    return min(times_s)


def slow_kernel(bench: Bench, mended: bool) -> Step:
    return bench.run(first=1, culprit=0 if mended else 3, last=1).eval


def host_then_gpu(bench: Bench, mended: bool) -> Step:
    work = bench.run(first=2)
    return lambda: (bench.host(0 if mended else 3), work.eval())


def host_hiding_gpu(bench: Bench, mended: bool) -> Step:
    work = bench.run(first=2)
    return lambda: (work.eval_async(), bench.host(0 if mended else 4), work.wait())


def kernel_hiding_host(bench: Bench, mended: bool) -> Step:
    work = bench.run(culprit=0 if mended else 4)
    return lambda: (work.eval_async(), bench.host(2), work.wait())


def kernel_hiding_queue(bench: Bench, mended: bool) -> Step:
    work, side = bench.run(culprit=0 if mended else 4), bench.device.sequence(queue="async_compute")
    bench.add(side, bench.kernel("side"), 2, buffer=1)
    return lambda: (work.eval_async(), side.eval_async(), work.wait(), side.wait(), bench.host(1))


def small_submits(bench: Bench, mended: bool) -> Step:
    count, units = 40, 0.03
    if mended:
        whole = bench.device.sequence()
        for _ in range(count):
            bench.add(whole, bench.kernel("first"), units)
        return whole.eval
    one = bench.run(first=units)
    return lambda: [one.eval() for _ in range(count)]


def heavy_upload(bench: Bench, mended: bool) -> Step:
    weights = bench.device.empty(2 * bench.unit_bytes, np.uint8)
    work = bench.device.sequence().upload(*[] if mended else [weights])
    # Reading the buffer makes the kernel wait for it.
    push = [bench.groups * GROUP, bench.rounds]
    return work.dispatch(bench.kernel("first"), [weights], bench.groups, push).eval


def tiny_uploads(bench: Bench, mended: bool) -> Step:
    work, piece = bench.device.sequence(), bench.device.empty(64, np.uint32)
    for _ in range(1 if mended else 1000):
        work.upload(piece)
    return bench.add(work, bench.kernel("first"), 0.2).eval


def compiling_in_each_step(bench: Bench, mended: bool) -> Step:
    ready = [bench.fresh_kernel("variant") for _ in range(STEPS + 1 if mended else 0)]
    for kernel in ready:  # some drivers finish compiling only in the first run
        bench.add(bench.device.sequence(), kernel, 0).eval()
    made, usual = [], bench.kernel("first")

    def step() -> None:
        made.append(ready.pop() if mended else bench.fresh_kernel("variant"))
        work = bench.device.sequence()
        for kernel in [usual] * 7 + made[-1:]:
            bench.add(work, kernel, 0.1)
        work.eval()

    return step


def one_workgroup(bench: Bench, mended: bool) -> Step:
    work, units = bench.run(first=0.5), 0.1 if bench.on_cpu else 0.5 / bench.groups
    for _ in range(12):  # one long dispatch would pass lavapipe's limit on a loop's rounds
        bench.add(work, bench.kernel("culprit"), units, groups=0 if mended else 1)
    return work.eval


class Planted(NamedTuple):
    title: str
    program: Callable[[Bench, bool], Step]
    # The kinds of finding whose remedies it applies. With none, `culprit` must lead the path.
    findings: tuple[str, ...] = ()


STEPS = 16
PROGRAMS = [
    Planted("a slow kernel", slow_kernel),
    Planted("host code, then the GPU", host_then_gpu, ("host_bound",)),
    Planted("host code that hides the GPU's work", host_hiding_gpu, ("host_bound",)),
    Planted("a kernel that hides the host's work", kernel_hiding_host),
    Planted("a kernel that hides another queue's", kernel_hiding_queue),
    Planted("40 small submits", small_submits, ("small_submits",)),
    Planted("a large upload", heavy_upload, ("heavy_transfers",)),
    Planted("1,000 tiny uploads", tiny_uploads, ("tiny_copies",)),
    Planted(
        "a new pipeline in each step",
        compiling_in_each_step,
        ("mid_run_compiles", "late_first_runs"),
    ),
    Planted("a kernel with one workgroup", one_workgroup, ("few_workgroups",)),
]
