"""Measures a device's peaks with the kernels in `shaders/peaks/`.

Each figure is the best of a few runs. A run is long enough that submitting it and waking from its
wait take under a hundredth of its time, so the host's clock will do.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vktrace import compute
from vktrace.compute.buffer import Buffer
from vktrace.compute.kernel import Kernel
from vktrace.compute.matrices import MatrixShape
from vktrace.timeline.peaks import Peaks

SHADERS = Path(__file__).with_name("shaders")

_RUN_SECONDS = 0.02
_RUNS = 3
_MOST_GROUPS = 65_535  # in one dimension, on every device
_LAUNCHES = 1000

# As the shaders have them.
_LOCAL_SIZE = 128
_STREAM_GROUP_BYTES = 32 << 10
_CHAIN_STEPS = 4096
_MATRIX_PRODUCTS = 1024
_REREAD_GROUP_BYTES = _LOCAL_SIZE * 1024 * 16
_OPERATIONS_A_STEP = {"float32": 2, "float16": 4, "float64": 2, "dot_int8": 8, "special": 1}
_FEATURE_OF = {
    "float16": "shaderFloat16",
    "float64": "shaderFloat64",
    "dot_int8": "shaderIntegerDotProduct",
}

_MOST_STREAM_BYTES = 1 << 30  # several times the largest caches
_LEAST_STREAM_BYTES = 256 << 10
_CLEARLY_FASTER = 1.25
_CACHE_SIZES = 3
_FLOAT_SEED = 0.001  # keeps x * x + seed away from infinity and from subnormal numbers


def measure_peaks(device: compute.Device, shaders: Path = SHADERS) -> Peaks:
    bench = _Bench(device, shaders)
    # Arithmetic goes first, since it brings an idle GPU up to its working clock.
    operations = dict(bench.arithmetic_rates())
    for kind, rate in bench.matrix_rates():
        operations[kind] = max(rate, operations.get(kind, 0))

    noise = bench.noise()
    read_rates = dict(bench.read_rates(noise))
    memory_rate = max(read_rates[noise.nbytes], bench.copy_rate(noise))
    cached_sizes = [
        size for size, rate in read_rates.items() if rate > _CLEARLY_FASTER * memory_rate
    ]
    # The smaller sizes also fit the compute units' own caches, whatever `coherent` asks for.
    largest = cached_sizes[:_CACHE_SIZES]
    shared_cache_rates = [read_rates[size] for size in largest]
    return Peaks(
        memory_bytes_per_second=memory_rate,
        cache_bytes_per_second=max([memory_rate, *shared_cache_rates]),
        cache_bytes=max(cached_sizes, default=0),
        unit_cache_bytes_per_second=max(
            bench.reread_rate("unit_cache", noise), *read_rates.values()
        ),
        shared_bytes_per_second=bench.reread_rate("shared", noise),
        operations_per_second=operations,
        launch_ns=bench.launch_seconds() * 1e9,
        workgroups_per_second=bench.groups_per_second(
            bench.kernel("nothing"), [bench.report], 1024
        ),
        invocations_per_unit=device.info["invocations_per_unit"] or 0,
    )


def is_outdone(peaks: Peaks, device: compute.Device) -> bool:
    """Whether one quick measurement shows that the device was busy while `peaks` were taken."""
    rate = _Bench(device, SHADERS).arithmetic_rate("float32")
    return rate > _CLEARLY_FASTER * peaks.operations_per_second.get("float32", 0)


class _Bench:
    def __init__(self, device: compute.Device, shaders: Path) -> None:
        self._device, self._shaders = device, shaders
        self.report = device.empty(4, np.float32)

    def kernel(self, name: str, constants: Sequence[int] = ()) -> Kernel:
        path = self._shaders / f"{name}.spv"
        return self._device.kernel(path, constants=dict(enumerate(constants)))

    def arithmetic_rates(self) -> Iterator[tuple[str, float]]:
        for kind in _OPERATIONS_A_STEP:
            if kind not in _FEATURE_OF or _FEATURE_OF[kind] in self._device.features:
                yield kind, self.arithmetic_rate(kind)

    def arithmetic_rate(self, kind: str) -> float:
        groups = self.groups_per_second(self.kernel(kind), [self.report], 8, [_FLOAT_SEED])
        return groups * _LOCAL_SIZE * _CHAIN_STEPS * _OPERATIONS_A_STEP[kind]

    def matrix_rates(self) -> Iterator[tuple[str, float]]:
        """The rate of each pair of types that the device multiplies, at its largest shape."""
        largest: dict[str, MatrixShape] = {}
        for shape in sorted(self._device.matrix_shapes, key=lambda each: each.operations):
            largest[f"matrix_{shape.factor_type}_to_{shape.sum_type}"] = shape
        for name, shape in largest.items():
            if (self._shaders / f"{name}.spv").exists():
                kernel = self.kernel(name, (shape.m, shape.n, shape.k))
                seed = 1 if shape.factor_type == "int8" else _FLOAT_SEED
                groups = self.groups_per_second(kernel, [self.report], 8, [seed])
                self._device.sequence().download(self.report).eval()
                subgroups = groups * float(self.report.array[1])
                yield f"matrix_{shape.factor_type}", subgroups * _MATRIX_PRODUCTS * shape.operations

    def noise(self) -> Buffer:
        """The largest buffer worth streaming, which leaves most of the memory to others."""
        most_bytes = min(
            _MOST_STREAM_BYTES,
            self._device.info["device_memory_bytes"] // 8,
            self._device.max_buffer_bytes,
        )
        size_bytes = 1 << most_bytes.bit_length() - 1
        noise = self._device.empty(size_bytes, np.uint8)
        groups = size_bytes // _STREAM_GROUP_BYTES
        self._device.sequence().dispatch(self.kernel("scatter"), [noise], groups).eval()
        return noise

    def read_rates(self, noise: Buffer) -> Iterator[tuple[int, float]]:
        """Bytes a second when the same bytes are read again and again, by how many they are."""
        kernel, size_bytes = self.kernel("read"), noise.nbytes
        while size_bytes >= _LEAST_STREAM_BYTES:
            width = size_bytes // _STREAM_GROUP_BYTES
            groups = self.groups_per_second(kernel, [noise, self.report], width)
            yield size_bytes, groups * _STREAM_GROUP_BYTES
            size_bytes //= 2

    def reread_rate(self, name: str, noise: Buffer) -> float:
        groups = self.groups_per_second(self.kernel(name), [noise, self.report], 8)
        return groups * _REREAD_GROUP_BYTES

    def copy_rate(self, noise: Buffer) -> float:
        width = noise.nbytes // 2 // _STREAM_GROUP_BYTES
        return self.groups_per_second(self.kernel("copy"), [noise], width) * 2 * _STREAM_GROUP_BYTES

    def launch_seconds(self) -> float:
        kernel, sequence = self.kernel("nothing"), self._device.sequence()
        for _ in range(_LAUNCHES):
            sequence.dispatch(kernel, [self.report], 1)
        return min(_seconds(sequence) for _ in range(_RUNS)) / _LAUNCHES

    def groups_per_second(
        self, kernel: Kernel, buffers: list[Buffer], width: int, push: Sequence[float] = ()
    ) -> float:
        """Repeats a row of `width` workgroups, as often as fills a run.

        The count grows in small steps, so that no run can hold a slow device for long.
        """
        rows = 1
        self._device.sequence().dispatch(kernel, buffers, 1, push).eval()  # may compile
        while True:
            sequence = self._device.sequence().dispatch(kernel, buffers, (width, rows), push)
            seconds = _seconds(sequence)
            if seconds >= _RUN_SECONDS or rows == _MOST_GROUPS:
                break
            growth = min(8, 1.2 * _RUN_SECONDS / seconds)
            rows = min(int(rows * growth) + 1, _MOST_GROUPS)
        return width * rows / min(seconds, *(_seconds(sequence) for _ in range(_RUNS - 1)))


def _seconds(sequence: compute.Sequence) -> float:
    start = time.perf_counter()
    sequence.eval()
    return time.perf_counter() - start
