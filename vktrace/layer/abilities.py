"""What a device must offer for each Ability.

The build compiles this table into the layer, which enables the features, and `vktrace devices`
reads it to say what a device lacks.
"""

from dataclasses import dataclass

from vktrace.capture.enums import Ability


@dataclass(frozen=True)
class Feature:
    """With no extension, `member` is one of VkPhysicalDeviceFeatures."""

    extension: str = ""
    structure: str = ""  # its name after "VkPhysicalDevice"
    member: str = ""
    in_vulkan_1_2: bool = False

    def __str__(self) -> str:
        extension = "" if self.in_vulkan_1_2 else self.extension
        return " of ".join(filter(None, [self.member, extension]))


FEATURES = {
    Ability.HOST_RESET: Feature(
        "VK_EXT_host_query_reset", "HostQueryResetFeatures", "hostQueryReset", True
    ),
    Ability.PIPELINE_STATISTICS: Feature(member="pipelineStatisticsQuery"),
    Ability.COMPILER_STATISTICS: Feature(
        "VK_KHR_pipeline_executable_properties",
        "PipelineExecutablePropertiesFeaturesKHR",
        "pipelineExecutableInfo",
    ),
    Ability.MEMORY_BUDGET: Feature("VK_EXT_memory_budget"),
    Ability.SHADER_CLOCK: Feature(
        "VK_KHR_shader_clock", "ShaderClockFeaturesKHR", "shaderDeviceClock"
    ),
    Ability.BUFFER_ADDRESS: Feature(
        "VK_KHR_buffer_device_address", "BufferDeviceAddressFeatures", "bufferDeviceAddress", True
    ),
    Ability.INT64: Feature(member="shaderInt64"),
    Ability.INT64_ATOMICS: Feature(
        "VK_KHR_shader_atomic_int64", "ShaderAtomicInt64Features", "shaderBufferInt64Atomics", True
    ),
    Ability.DEVICE_SCOPE: Feature(
        "VK_KHR_vulkan_memory_model",
        "VulkanMemoryModelFeatures",
        "vulkanMemoryModelDeviceScope",
        True,
    ),
    Ability.HOST_MEMORY: Feature("VK_EXT_external_memory_host"),
    Ability.UNIT_ID: Feature(
        "VK_NV_shader_sm_builtins", "ShaderSMBuiltinsFeaturesNV", "shaderSMBuiltins"
    ),
}

SHADER_TIMING = (
    Ability.SHADER_CLOCK | Ability.BUFFER_ADDRESS | Ability.INT64 | Ability.INT64_ATOMICS
)
