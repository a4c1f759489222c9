"""A command buffer that places its own barriers, and waits for the runs it conflicts with."""

from collections.abc import Iterable
from typing import Any

from vktrace.compute.buffer import Block
from vktrace.compute.context import Context
from vktrace.compute.kernel import STAGE, STORAGE_BUFFER, Pipeline
from vktrace.compute.native import c_string, explain_failure, vk
from vktrace.compute.queue import Queue

_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE


class Commands:
    @explain_failure("start a sequence")
    def __init__(self, context: Context, queue: Queue, name: str | None) -> None:
        self.context, self.queue = context, queue
        self.last_run = 0
        self.open_labels = 0
        self.ended = False
        self._used: set[Block] = set()
        self._written: set[Block] = set()
        self._used_since_barrier: set[Block] = set()
        self._written_since_barrier: set[Block] = set()
        self._sets: dict[tuple[object, ...], Any] = {}
        self._bound: Pipeline | None = None
        self._downloads = False
        self._pools = [
            context.create("CommandPool", vk.VkCommandPoolCreateInfo(queueFamilyIndex=queue.family))
        ]
        request = vk.VkCommandBufferAllocateInfo(
            commandPool=self._pools[0].raw, commandBufferCount=1
        )
        self.raw = vk.vkAllocateCommandBuffers(context.raw, request)[0]
        context.set_name(self.raw, vk.VK_OBJECT_TYPE_COMMAND_BUFFER, name)
        vk.vkBeginCommandBuffer(self.raw, vk.VkCommandBufferBeginInfo())

    def begin_label(self, text: str) -> None:
        self.context.begin_label(self.raw, vk.VkDebugUtilsLabelEXT(pLabelName=c_string(text)))
        self.open_labels += 1

    def end_label(self) -> None:
        self.context.end_label(self.raw)
        self.open_labels -= 1

    def copy(self, source: Block, target: Block, size_bytes: int, *, to_host: bool) -> None:
        self._touch({source, target}, {target})
        self._downloads |= to_host
        region = vk.VkBufferCopy(size=size_bytes)
        vk.vkCmdCopyBuffer(self.raw, source.buffer.raw, target.buffer.raw, 1, region)

    def dispatch(
        self, pipeline: Pipeline, blocks: list[Block], groups: tuple[int, ...], push: bytes
    ) -> None:
        bound = dict(zip(sorted(pipeline.interface.writes), blocks, strict=True))
        key = (pipeline, *blocks)
        if key not in self._sets:
            self._sets[key] = self._descriptor_set(pipeline, bound) if bound else None
        self._touch(set(blocks), {bound[at] for at in bound if pipeline.interface.writes[at]})
        layout = pipeline.layout.raw
        if pipeline is not self._bound:
            vk.vkCmdBindPipeline(self.raw, _COMPUTE, pipeline.handle.raw)
            self._bound = pipeline
        if bound:
            vk.vkCmdBindDescriptorSets(self.raw, _COMPUTE, layout, 0, 1, [self._sets[key]], 0, None)
        if push:
            vk.vkCmdPushConstants(self.raw, layout, STAGE, 0, len(push), vk.ffi.from_buffer(push))
        vk.vkCmdDispatch(self.raw, *groups)

    def submit(self, after: Iterable["Commands"]) -> None:
        with self.context.submit_lock:
            if not self.ended:
                self._end()
            self.wait()
            earlier = [(other.queue, other.last_run) for other in after]
            for block in self._used:
                earlier += (block.used if block in self._written else block.written).items()
            latest = dict(sorted(earlier, key=lambda run: run[1]))
            needs = (self._pools, self._sets, self._used)
            self.last_run = self.queue.submit(self.raw, latest, needs)
            for block in self._used:
                block.used[self.queue] = self.last_run
            for block in self._written:
                block.written[self.queue] = self.last_run

    def wait(self) -> None:
        self.queue.wait(self.last_run)

    @explain_failure("record a sequence")
    def _end(self) -> None:
        if self._downloads:
            self._barrier(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)
        vk.vkEndCommandBuffer(self.raw)
        self.ended = True

    def _touch(self, used: set[Block], written: set[Block]) -> None:
        if used & self._written_since_barrier or written & self._used_since_barrier:
            self._barrier(self.queue.stages, self.queue.reads | self.queue.writes)
            self._used_since_barrier.clear()
            self._written_since_barrier.clear()
        self._used_since_barrier |= used
        self._written_since_barrier |= written
        self._used |= used
        self._written |= written

    def _barrier(self, stages: int, access: int) -> None:
        barrier = vk.VkMemoryBarrier(srcAccessMask=self.queue.writes, dstAccessMask=access)
        vk.vkCmdPipelineBarrier(
            self.raw, self.queue.stages, stages, 0, 1, barrier, 0, None, 0, None
        )

    @explain_failure("bind buffers")
    def _descriptor_set(self, pipeline: Pipeline, bound: dict[int, Block]) -> Any:
        size = vk.VkDescriptorPoolSize(type=STORAGE_BUFFER, descriptorCount=len(bound))
        pool = self.context.create(
            "DescriptorPool", vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=[size])
        )
        self._pools.append(pool)
        request = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool.raw, pSetLayouts=[pipeline.set_layout.raw]
        )
        descriptors = vk.vkAllocateDescriptorSets(self.context.raw, request)[0]
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=descriptors,
                dstBinding=binding,
                descriptorType=STORAGE_BUFFER,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer=block.buffer.raw, range=2**64 - 1)],
            )
            for binding, block in bound.items()
        ]
        vk.vkUpdateDescriptorSets(self.context.raw, len(writes), writes, 0, None)
        return descriptors
