"""An array in the device's memory, with a copy that the host can reach."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vktrace.compute.context import Context, Resource
from vktrace.compute.native import Handle, explain_failure, vk
from vktrace.compute.queue import Queue
from vktrace.errors import VktraceError

_COPIES = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_WORD_BYTES = 4


def in_whole_words(size_bytes: int) -> int:
    return size_bytes + -size_bytes % _WORD_BYTES


@dataclass(eq=False)
class Block:
    """A VkBuffer with its own memory, and each queue's last run that used it and that wrote it."""

    buffer: Handle
    memory: Handle
    used: dict[Queue, int] = field(default_factory=dict)
    written: dict[Queue, int] = field(default_factory=dict)


class Storage:
    def __init__(self, context: Context, size_bytes: int, name: str | None) -> None:
        self._context, self._name = context, name
        # Kernels reach arrays of bytes through whole words.
        self.size_bytes = in_whole_words(size_bytes)
        usage = _COPIES | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        self.device = self._allocate(usage, 0, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, name)

    @cached_property
    def host(self) -> Block:
        name = self._name and f"{self._name} (host)"
        return self._allocate(_COPIES, _MAPPABLE, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, name)

    @cached_property
    def host_bytes(self) -> NDArray[np.uint8]:
        memory = self.host.memory
        with explain_failure("map a buffer"):
            mapped = vk.vkMapMemory(self._context.raw, memory.raw, 0, self.size_bytes, 0)
        # The pointer holds the memory, so an array stays valid whatever is closed.
        pointer = vk.ffi.gc(vk.ffi.from_buffer(mapped), lambda _: memory)
        return np.frombuffer(vk.ffi.buffer(pointer, self.size_bytes), np.uint8)

    def _allocate(self, usage: int, required: int, preferred: int, name: str | None) -> Block:
        context, device, families = self._context, self._context.raw, self._context.families
        shared = len(families) > 1
        info = vk.VkBufferCreateInfo(
            size=self.size_bytes,
            usage=usage,
            sharingMode=vk.VK_SHARING_MODE_CONCURRENT if shared else vk.VK_SHARING_MODE_EXCLUSIVE,
            pQueueFamilyIndices=families,
        )
        with explain_failure(f"allocate {self.size_bytes:,} bytes"):
            buffer = context.create("Buffer", info)
            needs = vk.vkGetBufferMemoryRequirements(device, buffer.raw)
            kind = _memory_type(context.memory, needs.memoryTypeBits, required, preferred)
            request = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
            raw = vk.vkAllocateMemory(device, request, None)
            memory = Handle(raw, lambda: vk.vkFreeMemory(device, raw, None), context.device)
            vk.vkBindBufferMemory(device, buffer.raw, raw, 0)
            context.set_name(buffer.raw, vk.VK_OBJECT_TYPE_BUFFER, name)
        return Block(buffer, memory)


class Buffer(Resource[Storage]):
    """Kernels see the device's copy. `upload` and `download` move it from and to `array`."""

    def __init__(
        self, context: Context, shape: tuple[int, ...], dtype: DTypeLike, name: str | None
    ) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        limit = context.properties.limits.maxStorageBufferRange
        if self.dtype.hasobject:
            raise VktraceError("A buffer cannot hold Python objects. Give it a numeric dtype.")
        if min(shape, default=1) < 1 or not 0 < self.nbytes <= limit:
            raise VktraceError(
                f"A buffer of shape {shape} and type {self.dtype} cannot be made. "
                f"On this device one holds from 1 to {limit:,} bytes."
            )
        super().__init__(context, name, Storage(context, self.nbytes, name))

    @property
    def array(self) -> NDArray[Any]:
        """The host's copy, once the uploads and downloads that were submitted have finished."""
        _, storage = self._open()
        for queue, run in list(storage.host.used.items()):
            queue.wait(run)
        return storage.host_bytes[: self.nbytes].view(self.dtype).reshape(self.shape)


def _memory_type(memory: Any, allowed: int, required: int, preferred: int) -> int:
    flags = {at: memory.memoryTypes[at].propertyFlags for at in range(memory.memoryTypeCount)}
    fitting = [at for at in flags if allowed >> at & 1 and flags[at] & required == required]
    # Drivers list the plainest and fastest type first.
    return next((at for at in fitting if flags[at] & preferred), fitting[0])
