"""A compute pipeline made from SPIR-V."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from vktrace.compute.buffer import in_whole_words
from vktrace.compute.context import Context, Resource
from vktrace.compute.interface import Interface, pack, read_interface
from vktrace.compute.native import VULKAN_1_3, Handle, c_string, explain_failure, vk
from vktrace.errors import VktraceError

STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
STORAGE_BUFFER = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER


@dataclass(eq=False)
class Pipeline:
    interface: Interface
    set_layout: Handle
    layout: Handle
    handle: Handle


class Kernel(Resource[Pipeline]):
    def __init__(
        self,
        context: Context,
        code: bytes,
        name: str | None,
        entry: str | None,
        constants: Mapping[int, float],
    ) -> None:
        interface = read_interface(code, entry, constants)
        _check_limits(context, interface)
        with explain_failure("compile the kernel"):
            pipeline = _create_pipeline(context, code, interface)
            context.set_name(pipeline.handle.raw, vk.VK_OBJECT_TYPE_PIPELINE, name)
        super().__init__(context, name, pipeline)

    def _pack_push(self, values: Sequence[float] | bytes) -> bytes:
        interface = self._open()[1].interface
        fields, size = interface.push_fields, interface.push_bytes
        if len(values) != (size if isinstance(values, bytes) else len(fields)):
            raise VktraceError(
                f"{self} takes {len(fields)} push constants ({size} bytes), not {len(values)}."
            )
        block = bytearray(in_whole_words(size))
        if isinstance(values, bytes):
            block[:size] = values
        else:
            for index, (_, offset, code) in enumerate(fields):
                packed = pack(code, values[index], f"Push constant {index}")
                block[offset : offset + len(packed)] = packed
        return bytes(block)


def _check_limits(context: Context, interface: Interface) -> None:
    limits, sizes = context.properties.limits, interface.local_size
    newest_spirv = 6 if context.version >= VULKAN_1_3 else 5
    local_limits = zip("xyz", sizes, limits.maxComputeWorkGroupSize, strict=False)
    for what, value, limit in [
        ("SPIR-V minor version", interface.minor_version, newest_spirv),
        *((f"local size in {axis}", size, most) for axis, size, most in local_limits),
        ("invocations per workgroup", math.prod(sizes), limits.maxComputeWorkGroupInvocations),
        ("bytes of push constants", interface.push_bytes, limits.maxPushConstantsSize),
        ("buffers", len(interface.writes), limits.maxPerStageDescriptorStorageBuffers),
    ]:
        if value > limit:
            raise VktraceError(
                f"The kernel is past this device's limit on {what}: {value}, where {limit} is "
                "the most. Change the kernel, or choose another device."
            )


def _create_pipeline(context: Context, code: bytes, interface: Interface) -> Pipeline:
    bindings = [
        vk.VkDescriptorSetLayoutBinding(
            binding=binding, descriptorType=STORAGE_BUFFER, descriptorCount=1, stageFlags=STAGE
        )
        for binding in interface.writes
    ]
    set_layout = context.create(
        "DescriptorSetLayout", vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
    )
    push = vk.VkPushConstantRange(stageFlags=STAGE, size=in_whole_words(interface.push_bytes))
    layout = context.create(
        "PipelineLayout",
        vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=[set_layout.raw], pPushConstantRanges=[push] if push.size else []
        ),
    )
    module = context.create(
        "ShaderModule", vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
    )
    stage = vk.VkPipelineShaderStageCreateInfo(
        stage=STAGE,
        module=module.raw,
        pName=c_string(interface.entry),
        pSpecializationInfo=_specialisation(interface.constants),
    )
    info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout.raw, basePipelineIndex=-1)
    device = context.raw
    raw = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, info, None)[0]
    handle = Handle(raw, lambda: vk.vkDestroyPipeline(device, raw, None), layout, set_layout)
    return Pipeline(interface, set_layout, layout, handle)


def _specialisation(constants: Mapping[int, bytes]) -> Any:
    if not constants:
        return None
    offsets = accumulate(map(len, constants.values()), initial=0)
    entries = [
        vk.VkSpecializationMapEntry(constantID=number, offset=offset, size=len(value))
        for (number, value), offset in zip(constants.items(), offsets, strict=False)
    ]
    values = vk.ffi.from_buffer(b"".join(constants.values()))
    return vk.VkSpecializationInfo(pMapEntries=entries, pData=values)
