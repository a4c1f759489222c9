"""The device, which makes buffers, kernels and sequences."""

from collections.abc import Iterable, Mapping
from operator import index
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vktrace.compute.buffer import Buffer
from vktrace.compute.choice import QueueName
from vktrace.compute.context import Context, Resource
from vktrace.compute.kernel import Kernel
from vktrace.compute.sequence import Sequence
from vktrace.errors import VktraceError


class Device(Resource[None]):
    """Opens a device by its index or part of its name; by default the best GPU, else the CPU."""

    def __init__(self, device: int | str | None = None) -> None:
        context = Context(device)
        self.info = context.info
        self.features = context.features
        self.matrix_shapes = context.matrix_shapes
        self.max_buffer_bytes: int = context.properties.limits.maxStorageBufferRange
        super().__init__(context, self.info["device_name"], None)
        context.resources.discard(self)

    def buffer(self, values: ArrayLike, *, name: str | None = None) -> Buffer:
        """A buffer that already holds a copy of `values`, on the host and on the device."""
        array = np.asarray(values)
        buffer = self.empty(array.shape, array.dtype, name=name)
        buffer.array[...] = array
        self.sequence("fill buffer").upload(buffer).eval()
        return buffer

    def empty(
        self, shape: int | Iterable[int], dtype: DTypeLike = np.float32, *, name: str | None = None
    ) -> Buffer:
        """A buffer whose contents are arbitrary until something writes them."""
        sizes = tuple(map(index, shape if isinstance(shape, Iterable) else [shape]))
        return Buffer(self._open()[0], sizes, dtype, name)

    def kernel(
        self,
        spirv: bytes | str | PathLike[str],
        *,
        name: str | None = None,
        constants: Mapping[int, float] | None = None,
        entry: str | None = None,
    ) -> Kernel:
        """A kernel from SPIR-V, or from a file of it, which then gives the default name."""
        if isinstance(spirv, str | PathLike):
            path = Path(spirv)
            try:
                spirv = path.read_bytes()
            except OSError as error:
                raise VktraceError(
                    f"Cannot read {str(path)[:200]!r}: {error.strerror}. "
                    "Give SPIR-V as bytes, or the path of a .spv file."
                ) from None
            name = name or path.stem
        return Kernel(self._open()[0], bytes(spirv), name, entry, constants or {})

    def sequence(self, name: str | None = None, *, queue: QueueName = "compute") -> Sequence:
        return Sequence(self._open()[0], name, queue)

    def close(self) -> None:
        """Wait for all runs, and close everything that was made on this device."""
        if self._held:
            context, _ = self._held
            context.finish()
            for resource in list(context.resources):
                resource.close()
        super().close()
