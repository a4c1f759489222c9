"""A queue whose submissions count up one timeline semaphore."""

from collections.abc import Mapping
from typing import Any

from vktrace.compute.native import Handle, explain_failure, vk

_FOREVER_NS = 2**64 - 1
_MAX_RUNNING = 1024  # bounds what a program that never waits can hold


class Queue:
    """Numbers its runs from 1. A run's number stands for it and for all runs before it."""

    def __init__(self, device: Handle, family: int, index: int, computes: bool) -> None:
        self.family = family
        self.stages = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        # On an H100, a barrier for any kind of access takes four times as long as one for these.
        self.reads, self.writes = vk.VK_ACCESS_TRANSFER_READ_BIT, vk.VK_ACCESS_TRANSFER_WRITE_BIT
        if computes:
            self.stages |= vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
            self.reads |= vk.VK_ACCESS_SHADER_READ_BIT
            self.writes |= vk.VK_ACCESS_SHADER_WRITE_BIT
        self.raw = vk.vkGetDeviceQueue(device.raw, family, index)
        self.submitted = self.finished = 0
        self._device = device
        self._in_use: dict[int, object] = {}
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        raw = vk.vkCreateSemaphore(device.raw, vk.VkSemaphoreCreateInfo(pNext=kind), None)
        self._semaphore = Handle(raw, lambda: vk.vkDestroySemaphore(device.raw, raw, None))

    @explain_failure("submit a sequence")
    def submit(self, commands: Any, after: Mapping["Queue", int], needs: object) -> int:
        """Start a run that keeps its `needs` alive until a wait sees it end."""
        self.wait(self.submitted - _MAX_RUNNING)
        waits = {queue: run for queue, run in after.items() if run > queue.finished}
        values = vk.VkTimelineSemaphoreSubmitInfo(
            pWaitSemaphoreValues=list(waits.values()), pSignalSemaphoreValues=[self.submitted + 1]
        )
        info = vk.VkSubmitInfo(
            pNext=values,
            pWaitSemaphores=[queue._semaphore.raw for queue in waits],
            pWaitDstStageMask=[vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT] * len(waits),
            pCommandBuffers=[commands],
            pSignalSemaphores=[self._semaphore.raw],
        )
        vk.vkQueueSubmit(self.raw, 1, info, vk.VK_NULL_HANDLE)
        self._in_use[self.submitted + 1] = needs
        self.submitted += 1
        return self.submitted

    def wait(self, run: int) -> None:
        if run > self.finished:
            info = vk.VkSemaphoreWaitInfo(pSemaphores=[self._semaphore.raw], pValues=[run])
            with explain_failure("finish a sequence"):
                vk.vkWaitSemaphores(self._device.raw, info, _FOREVER_NS)
            for ended in range(self.finished + 1, run + 1):
                self._in_use.pop(ended, None)
            self.finished = max(self.finished, run)
