"""What an inspected device writes to its journal for each Vulkan call, and for its aliases.

A watch wraps the call's hook, or the layer below. Only inspected devices are offered the watches,
so other runs pay nothing for them. Each is C over the call's parameters, and `device`.
"""

import re
from typing import Any

_SELF = "KEY(commandBuffer)"
_IS_COMPUTE = "pipelineBindPoint == VK_PIPELINE_BIND_POINT_COMPUTE"
_FOR_COMPUTE = "stageFlags & VK_SHADER_STAGE_COMPUTE_BIT"


def _typed(kind: str, handle: str) -> str:
    return f"VK_OBJECT_TYPE_{kind}, KEY({handle})"


def _bind(kind: str, of: str = "") -> str:
    resource = _typed(kind, of + kind.lower())
    return f"JOURNAL(BIND_MEMORY, {resource}, KEY({of}memory), {of}memoryOffset)"


def _bytes(touch: str, buffer: str, offset: str, size: str) -> str:
    return f"JOURNAL(TOUCH_BUFFER, {_SELF}, TOUCH_{touch}, KEY({buffer}), {offset}, {size})"


def _image(touch: str, image: str) -> str:
    return f"JOURNAL(TOUCH_IMAGE, {_SELF}, TOUCH_{touch}, KEY({image}))"


def _each_region(of: str, *statements: str) -> str:
    return f"FOR(region, {of}regionCount, {of}pRegions) {{ {'; '.join(statements)}; }}"


def _copies(suffix: str) -> dict[str, str]:
    """The second version of a copy has its parameters in a structure."""
    buffers, images, upload, download = (
        f"p{name}Info->" if suffix else ""
        for name in ("CopyBuffer", "CopyImage", "CopyBufferToImage", "CopyImageToBuffer")
    )
    texels = "region->bufferOffset", "TEXELS_FROM_HERE"
    return {
        f"CmdCopyBuffer{suffix}": _each_region(
            buffers,
            _bytes("COPY_FROM", f"{buffers}srcBuffer", "region->srcOffset", "region->size"),
            _bytes("COPY_TO", f"{buffers}dstBuffer", "region->dstOffset", "region->size"),
        ),
        f"CmdCopyImage{suffix}": _image("COPY_FROM", f"{images}srcImage")
        + f"; {_image('COPY_TO', f'{images}dstImage')}",
        f"CmdCopyBufferToImage{suffix}": _each_region(
            upload, _bytes("COPY_FROM", f"{upload}srcBuffer", *texels)
        )
        + f" {_image('COPY_TO', f'{upload}dstImage')}",
        f"CmdCopyImageToBuffer{suffix}": _image("COPY_FROM", f"{download}srcImage")
        + f"; {_each_region(download, _bytes('COPY_TO', f'{download}dstBuffer', *texels))}",
    }


def _members(info: str, statement: str) -> str:
    """The statement for a call's second version. `@` marks what has moved into its structure."""
    return statement.replace("@", info and f"{info}->")


_SETS = (
    "journal_sets(device, commandBuffer, @firstSet, @descriptorSetCount, @pDescriptorSets, "
    "@dynamicOffsetCount, @pDynamicOffsets)"
)
_PUSH = (
    "journal_push(device, commandBuffer, @layout, @set, @descriptorWriteCount, @pDescriptorWrites)"
)
_PUSH_TEMPLATE = (
    "journal_template_push(device, commandBuffer, @layout, @set, @descriptorUpdateTemplate, @pData)"
)
_CONSTANTS = (
    f"if (@{_FOR_COMPUTE}) JOURNAL_WITH(PUSH_CONSTANTS, @pValues, @size, {_SELF}, @offset, @size)"
)

# Once the call has succeeded.
AFTER = {
    "AllocateMemory": "journal_memory(device, pAllocateInfo, *pMemory)",
    "CreateBuffer": "journal_buffer(device, pCreateInfo, *pBuffer)",
    "CreateImage": "journal_image(device, pCreateInfo, *pImage)",
    "BindBufferMemory": _bind("BUFFER"),
    "BindImageMemory": _bind("IMAGE"),
    "BindBufferMemory2": f"FOR(each, bindInfoCount, pBindInfos) {_bind('BUFFER', 'each->')}",
    "BindImageMemory2": f"FOR(each, bindInfoCount, pBindInfos) {_bind('IMAGE', 'each->')}",
    "CreateBufferView": "JOURNAL(BUFFER_VIEW, KEY(*pView), KEY(pCreateInfo->buffer), "
    "pCreateInfo->offset, pCreateInfo->range)",
    "CreateImageView": "JOURNAL(IMAGE_VIEW, KEY(*pView), KEY(pCreateInfo->image))",
    "CreateDescriptorSetLayout": "journal_set_layout(device, pCreateInfo, *pSetLayout)",
    "CreatePipelineLayout": "JOURNAL_WITH(PIPELINE_LAYOUT, pCreateInfo->pSetLayouts, "
    "pCreateInfo->setLayoutCount * sizeof(VkDescriptorSetLayout), KEY(*pPipelineLayout))",
    "AllocateDescriptorSets": "for (uint32_t i = 0; i < pAllocateInfo->descriptorSetCount; i++) "
    "JOURNAL(SET, KEY(pDescriptorSets[i]), KEY(pAllocateInfo->pSetLayouts[i]))",
    "CreateDescriptorUpdateTemplate": "keep_template(device, pCreateInfo, "
    "*pDescriptorUpdateTemplate)",
}

# Before it, since another thread may be given a handle as soon as it is destroyed.
BEFORE = {
    "FreeMemory": f"JOURNAL(DESTROY, {_typed('DEVICE_MEMORY', 'memory')}, now_ns())",
    "DestroyBuffer": f"JOURNAL(DESTROY, {_typed('BUFFER', 'buffer')}, now_ns())",
    "DestroyImage": f"JOURNAL(DESTROY, {_typed('IMAGE', 'image')}, now_ns())",
    "DestroyDescriptorUpdateTemplate": "DROP_STATE(device, DESCRIPTOR_UPDATE_TEMPLATE, "
    "descriptorUpdateTemplate)",
    "UpdateDescriptorSets": "FOR(write, descriptorWriteCount, pDescriptorWrites) "
    "journal_write(device, ENTRY_WRITE_DESCRIPTOR, KEY(write->dstSet), write); "
    "FOR(copy, descriptorCopyCount, pDescriptorCopies) JOURNAL(COPY_DESCRIPTORS, "
    "KEY(copy->srcSet), copy->srcBinding, copy->srcArrayElement, "
    "KEY(copy->dstSet), copy->dstBinding, copy->dstArrayElement, copy->descriptorCount)",
    "UpdateDescriptorSetWithTemplate": "journal_template(device, ENTRY_WRITE_DESCRIPTOR, "
    "KEY(descriptorSet), descriptorUpdateTemplate, pData)",
    "BeginCommandBuffer": f"JOURNAL(BEGIN, {_SELF})",
    "CmdBindDescriptorSets": f"if ({_IS_COMPUTE}) {_members('', _SETS)}",
    "CmdBindDescriptorSets2": _members("pBindDescriptorSetsInfo", f"if (@{_FOR_COMPUTE}) {_SETS}"),
    "CmdPushDescriptorSet": f"if ({_IS_COMPUTE}) {_members('', _PUSH)}",
    "CmdPushDescriptorSet2": _members("pPushDescriptorSetInfo", f"if (@{_FOR_COMPUTE}) {_PUSH}"),
    "CmdPushDescriptorSetWithTemplate": _members("", _PUSH_TEMPLATE),
    "CmdPushDescriptorSetWithTemplate2": _members(
        "pPushDescriptorSetWithTemplateInfo", _PUSH_TEMPLATE
    ),
    "CmdPushConstants": _members("", _CONSTANTS),
    "CmdPushConstants2": _members("pPushConstantsInfo", _CONSTANTS),
    "CmdExecuteCommands": "FOR(each, commandBufferCount, pCommandBuffers) "
    f"JOURNAL(EXECUTE, {_SELF}, KEY(*each))",
    "CmdPipelineBarrier": "journal_barrier(device, commandBuffer, srcStageMask, dstStageMask, "
    "memoryBarrierCount, pMemoryBarriers, bufferMemoryBarrierCount, pBufferMemoryBarriers, "
    "imageMemoryBarrierCount, pImageMemoryBarriers)",
    "CmdPipelineBarrier2": "journal_dependency(device, commandBuffer, pDependencyInfo)",
    "CmdDispatchIndirect": _bytes("INDIRECT", "buffer", "offset", "3 * sizeof(uint32_t)"),
    "CmdFillBuffer": _bytes("CLEAR", "dstBuffer", "dstOffset", "size"),
    "CmdUpdateBuffer": _bytes("CLEAR", "dstBuffer", "dstOffset", "dataSize"),
    "CmdClearColorImage": _image("CLEAR", "image"),
    **_copies(""),
    **_copies("2"),
}

# After one of these, dispatches may reach memory in ways that the journal does not follow.
_HIDING = re.compile(
    r"Cmd(\w*DescriptorBuffer|Bind\w+Heap|PushData|BeginConditional|SetDeviceMask|BindTile)\w*"
)
# These touch no memory but through descriptors.
_HARMLESS = re.compile(r"Cmd(Dispatch(Base)?|(Begin|End)Query|ResetQueryPool|WriteTimestamp2?)")
_EFFECTS = {"action", "synchronization", "indirection"}


def watch(name: str, command: Any) -> tuple[str, str] | None:
    """The statements to run before and after a call, if it is watched.

    Any command that has an effect and is not listed here makes the barriers around it unknown.
    """
    if name in BEFORE or name in AFTER:
        return BEFORE.get(name, ""), AFTER.get(name, "")
    if _HIDING.fullmatch(name):
        return f"JOURNAL(HIDE, {_SELF})", ""
    if name.startswith("Cmd") and _EFFECTS & set(command.tasks) and not _HARMLESS.fullmatch(name):
        return f"JOURNAL(OPAQUE, {_SELF})", ""
    return None
