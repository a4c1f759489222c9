"""Which Vulkan calls the layer times, and what it notes of each. Aliases follow by themselves."""

import re
from dataclasses import dataclass

from vktrace.capture.enums import OperationKind as Kind


@dataclass(frozen=True)
class Family:
    """A family of commands that do work on the device. The first match counts."""

    pattern: str
    kind: Kind
    stage: str
    kernel: str = "NONE"
    counted: bool = False  # pipeline statistics may be gathered around it


FAMILIES = (
    Family(r"Dispatch(Base|Indirect|Indirect2KHR)?", Kind.DISPATCH, "COMPUTE", "COMPUTE", True),
    Family(r"DispatchTileQCOM", Kind.DISPATCH, "COMPUTE", "COMPUTE"),
    Family(r"Draw(Mesh|Cluster).*", Kind.DRAW, "GRAPHICS", "GRAPHICS"),
    Family(r"Draw.*", Kind.DRAW, "GRAPHICS", "GRAPHICS", True),
    Family(r"(Copy|Build).*(AccelerationStructure|Micromap).*", Kind.DISPATCH, "OTHER"),
    Family(r"(Copy(?!Query|Gpa)|Fill|Clear|Blit|Resolve|Update).*", Kind.TRANSFER, "TRANSFER"),
    Family(r"(Decompress|InitializeGraph).*", Kind.TRANSFER, "OTHER"),
    Family(r"TraceRays.*", Kind.DISPATCH, "OTHER", "RAYS"),
    Family(r"(Dispatch|Cu(da)?Launch|Convert|SubpassShading).*", Kind.DISPATCH, "OTHER"),
    Family(r"(\w+Generated|(De|En)codeVideo|OpticalFlow).*", Kind.DISPATCH, "OTHER"),
)

# The commands that conditional rendering applies to.
DISCARDABLE = re.compile(r"Cmd(Draw|Dispatch|ClearAttachments|ExecuteGenerated).*")

_GROUPS = "groups(groupCountX, groupCountY, groupCountZ)"
_TEXELS_2 = "TEXEL_REGIONS({0}->{1}, {0}->regionCount, {0}->pRegions)"

# C expressions for the Size of a command, over its parameters.
SIZES = {
    "CmdDispatch": _GROUPS,
    "CmdDispatchBase": _GROUPS,
    "CmdDrawMeshTasksEXT": _GROUPS,
    "CmdTraceRaysKHR": "groups(width, height, depth)",
    "CmdTraceRaysNV": "groups(width, height, depth)",
    "CmdDraw": "vertices(vertexCount, instanceCount)",
    "CmdDrawIndexed": "vertices(indexCount, instanceCount)",
    "CmdDrawMultiEXT": "multi_draw(drawCount, pVertexInfo, stride, instanceCount)",
    "CmdDrawMultiIndexedEXT": "multi_draw(drawCount, pIndexInfo, stride, instanceCount)",
    "CmdUpdateBuffer": "bytes(dataSize)",
    "CmdFillBuffer": "fill_size(self->device, dstBuffer, dstOffset, size)",
    "CmdCopyBuffer": "BUFFER_REGIONS(regionCount, pRegions)",
    "CmdCopyBuffer2": "BUFFER_REGIONS(pCopyBufferInfo->regionCount, pCopyBufferInfo->pRegions)",
    "CmdCopyImage": "IMAGE_REGIONS(srcImage, regionCount, pRegions, srcSubresource, extent)",
    "CmdCopyImage2": "IMAGE_REGIONS(pCopyImageInfo->srcImage, pCopyImageInfo->regionCount, "
    "pCopyImageInfo->pRegions, srcSubresource, extent)",
    "CmdResolveImage": "IMAGE_REGIONS(dstImage, regionCount, pRegions, dstSubresource, extent)",
    "CmdResolveImage2": "IMAGE_REGIONS(pResolveImageInfo->dstImage, "
    "pResolveImageInfo->regionCount, pResolveImageInfo->pRegions, dstSubresource, extent)",
    "CmdBlitImage": "BLIT_REGIONS(dstImage, regionCount, pRegions)",
    "CmdBlitImage2": "BLIT_REGIONS(pBlitImageInfo->dstImage, pBlitImageInfo->regionCount, "
    "pBlitImageInfo->pRegions)",
    "CmdClearColorImage": "IMAGE_RANGES(image, rangeCount, pRanges)",
    "CmdClearDepthStencilImage": "IMAGE_RANGES(image, rangeCount, pRanges)",
    "CmdCopyBufferToImage": "TEXEL_REGIONS(dstImage, regionCount, pRegions)",
    "CmdCopyImageToBuffer": "TEXEL_REGIONS(srcImage, regionCount, pRegions)",
    "CmdCopyBufferToImage2": _TEXELS_2.format("pCopyBufferToImageInfo", "dstImage"),
    "CmdCopyImageToBuffer2": _TEXELS_2.format("pCopyImageToBufferInfo", "srcImage"),
}

# C statements to run before and after passing a command on. `self` is the layer's Buffer.
_PASS = "begin_pass(self, OPERATION_{}, pRenderPassBegin)"
_ENTER = "enter_pass(self)"
_END_PASS = ("leave_pass(self)", "end_pass(self)")
_BIND_SETS = (
    "self->state.graphics_touched |= pipelineBindPoint == VK_PIPELINE_BIND_POINT_GRAPHICS",
    "",
)
AROUND = {
    "CmdBeginRenderPass": (_PASS.format("CmdBeginRenderPass"), _ENTER),
    "CmdBeginRenderPass2": (_PASS.format("CmdBeginRenderPass2"), _ENTER),
    "CmdBeginRendering": ("begin_rendering(self, pRenderingInfo)", _ENTER),
    "CmdNextSubpass": ("", "next_subpass(self)"),
    "CmdNextSubpass2": ("", "next_subpass(self)"),
    "CmdEndRenderPass": _END_PASS,
    "CmdEndRenderPass2": _END_PASS,
    "CmdEndRendering": _END_PASS,
    "CmdEndRendering2KHR": _END_PASS,
    "CmdBeginPerTileExecutionQCOM": ("", "self->state.per_tile = true"),
    "CmdEndPerTileExecutionQCOM": ("", "self->state.per_tile = false"),
    "CmdBeginConditionalRenderingEXT": ("", "self->state.conditional = true"),
    "CmdBeginConditionalRendering2EXT": ("", "self->state.conditional = true"),
    "CmdEndConditionalRenderingEXT": ("", "self->state.conditional = false"),
    "CmdPipelineBarrier": (
        "note_barrier(self, srcStageMask, dstStageMask, imageMemoryBarrierCount, "
        "pImageMemoryBarriers)",
        "add_barrier(self, srcStageMask, dstStageMask)",
    ),
    "CmdPipelineBarrier2": (
        "note_dependency(self, pDependencyInfo)",
        "add_dependency(self, pDependencyInfo)",
    ),
    "CmdSetEvent2": ("note_transitions(self, pDependencyInfo)", ""),
    "CmdBeginQuery": ("self->state.active_queries++", ""),
    "CmdBeginQueryIndexedEXT": ("self->state.active_queries++", ""),
    "CmdEndQuery": ("end_own_query(self)", ""),
    "CmdEndQueryIndexedEXT": ("end_own_query(self)", ""),
    "CmdBindPipeline": ("bind_pipeline(self, pipelineBindPoint, pipeline)", ""),
    "CmdBindDescriptorSets": _BIND_SETS,
    "CmdPushDescriptorSet": _BIND_SETS,
    "CmdBindShadersEXT": ("", "bind_shaders(self, stageCount, pStages, pShaders)"),
    "CmdPushConstants": ("note_push(self, layout, stageFlags, offset, size, pValues)", ""),
    "CmdPushConstants2": ("note_push2(self, pPushConstantsInfo)", ""),
}

# Commands that wait or take time, which must not count towards a neighbour's batch.
BREAKS = re.compile(
    r"Cmd(WaitEvents|CopyQueryPoolResults|ResetQueryPool|\w+VideoCoding|Write\w+Properties).*"
)

# Calls whose hooks need only record their host time.
PLAIN_CALLS = {
    "QueuePresentKHR": Kind.PRESENT,
    "AcquireNextImageKHR": Kind.PRESENT,
    "AcquireNextImage2KHR": Kind.PRESENT,
    "WaitForPresentKHR": Kind.PRESENT,
    "WaitForPresent2KHR": Kind.PRESENT,
    "CreateRayTracingPipelinesNV": Kind.COMPILE,
    "CopyMemoryToImage": Kind.COPY,
    "CopyImageToMemory": Kind.COPY,
    "CopyImageToImage": Kind.COPY,
}

# Operations that hand-written C records.
OTHERS = {
    Kind.PASS: ("CmdBeginRenderPass", "CmdBeginRenderPass2", "CmdBeginRendering"),
    Kind.LABEL_BEGIN: ("CmdBeginDebugUtilsLabelEXT",),
    Kind.LABEL_END: ("CmdEndDebugUtilsLabelEXT",),
    Kind.SUBMIT: ("QueueSubmit", "QueueSubmit2"),
    Kind.WAIT: (
        *("WaitForFences", "GetFenceStatus", "WaitSemaphores", "GetSemaphoreCounterValue"),
        *("GetQueryPoolResults", "GetEventStatus", "QueueWaitIdle", "DeviceWaitIdle"),
    ),
    Kind.RECORD: ("BeginCommandBuffer",),
    Kind.COMPILE: (
        *("CreateShaderModule", "CreateComputePipelines", "CreateGraphicsPipelines"),
        *("CreateShadersEXT", "CreateRayTracingPipelinesKHR", "DeferredOperationJoinKHR"),
    ),
    Kind.ALLOCATE: ("AllocateMemory", "FreeMemory"),
    Kind.REWRITE: ("Rewrite",),  # the layer's own
}
