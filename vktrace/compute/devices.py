"""Each Vulkan device as a plain dict, with what vktrace can do on it."""

import math
from collections.abc import Collection
from typing import Any

from vktrace.capture.enums import Ability
from vktrace.compute.native import VULKAN_1_1, VULKAN_1_2, explain_failure, open_instance, vk
from vktrace.layer.abilities import FEATURES, SHADER_TIMING, Feature

_TYPES = {1: "integrated", 2: "discrete", 3: "virtual", 4: "cpu"}
_QUEUE_FLAGS = {
    0x1: "graphics",
    0x2: "compute",
    0x4: "transfer",
    0x8: "sparse_binding",
    0x10: "protected",
    0x20: "video_decode",
    0x40: "video_encode",
    0x100: "optical_flow",
}
_TIME_DOMAINS = {0: "device", 1: "clock_monotonic", 2: "clock_monotonic_raw"}
_WARP_SIZE = 32

_TIMESTAMPS = "a queue family with valid timestamp bits"
_CALIBRATION = "VK_KHR_calibrated_timestamps or VK_EXT_calibrated_timestamps"
_DEVICE_DOMAIN = "the device time domain"


def _needs(wanted: Ability) -> list[str]:
    return [str(feature) for ability, feature in FEATURES.items() if ability & wanted]


NEEDS = {
    "timestamps": [_TIMESTAMPS],
    "calibrated_clock": [_TIMESTAMPS, _CALIBRATION, _DEVICE_DOMAIN],
    "invocations": _needs(Ability.PIPELINE_STATISTICS),
    "compiler_statistics": _needs(Ability.COMPILER_STATISTICS),
    "memory_budget": _needs(Ability.MEMORY_BUDGET),
    "shader_timing": ["Vulkan 1.1", *_needs(SHADER_TIMING)],
    "compute_units": _needs(Ability.UNIT_ID),
}


def devices() -> list[dict[str, Any]]:
    """Describe every Vulkan device, in values that JSON can hold."""
    instance, physical_devices = open_instance()
    return [describe(instance.raw, each, index) for index, each in enumerate(physical_devices)]


@explain_failure("describe a device")
def describe(instance: Any, physical: Any, index: int) -> dict[str, Any]:
    properties = vk.vkGetPhysicalDeviceProperties(physical)
    limits, version = properties.limits, properties.apiVersion
    extensions = {
        each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(physical, None)
    }
    families = _queue_families(physical)
    valid_bits = max(family["timestamp_valid_bits"] for family in families)
    domains = _time_domains(instance, physical, extensions)
    facts = {
        _TIMESTAMPS: valid_bits > 0,
        _CALIBRATION: bool(domains),
        _DEVICE_DOMAIN: "device" in domains,
        "Vulkan 1.1": version >= VULKAN_1_1,
        **{str(each): _offers(physical, version, extensions, each) for each in FEATURES.values()},
    }
    period_ns = limits.timestampPeriod
    return {
        "index": index,
        "device_name": properties.deviceName,
        "device_type": _TYPES.get(properties.deviceType, "other"),
        "vendor_id": properties.vendorID,
        "device_id": properties.deviceID,
        "api_version": f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        **_driver(physical, version, extensions),
        "device_memory_bytes": _device_memory_bytes(physical),
        "max_work_group_count": list(limits.maxComputeWorkGroupCount),
        "max_work_group_size": list(limits.maxComputeWorkGroupSize),
        "max_work_group_invocations": limits.maxComputeWorkGroupInvocations,
        "invocations_per_unit": _invocations_per_unit(physical, extensions),
        "queue_families": families,
        "timestamps_supported": valid_bits > 0,
        "timestamp_period_ns": period_ns if math.isfinite(period_ns) else None,
        "timestamp_valid_bits": valid_bits,
        "time_domains": domains,
        **abilities({fact for fact, holds in facts.items() if holds}),
    }


def abilities(has: Collection[str]) -> dict[str, Any]:
    """What vktrace can do on a device that `has` these things, and why not the rest."""
    lacks = {name: [need for need in needs if need not in has] for name, needs in NEEDS.items()}
    clock = "bounds" if lacks["calibrated_clock"] else "calibrated"
    return {
        "clock": None if lacks["timestamps"] else clock,
        "abilities": {name: not needs for name, needs in lacks.items()},
        "missing": {name: f"needs {', '.join(needs)}" for name, needs in lacks.items() if needs},
    }


def _queue_families(physical: Any) -> list[dict[str, Any]]:
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
    return [
        {
            "index": index,
            "count": family.queueCount,
            "flags": [name for bit, name in _QUEUE_FLAGS.items() if family.queueFlags & bit],
            "timestamp_valid_bits": family.timestampValidBits,
        }
        for index, family in enumerate(families)
    ]


def _time_domains(instance: Any, physical: Any, extensions: Collection[str]) -> list[str]:
    for suffix in ("KHR", "EXT"):
        if f"VK_{suffix}_calibrated_timestamps" in extensions:
            name = f"vkGetPhysicalDeviceCalibrateableTimeDomains{suffix}"
            domains = vk.vkGetInstanceProcAddr(instance, name)(physical)
            return [_TIME_DOMAINS.get(domain, str(domain)) for domain in domains]
    return []


def _offers(physical: Any, version: int, extensions: Collection[str], feature: Feature) -> bool:
    if not feature.extension:
        return bool(getattr(vk.vkGetPhysicalDeviceFeatures(physical), feature.member))
    exists = feature.extension in extensions or (feature.in_vulkan_1_2 and version >= VULKAN_1_2)
    if not exists or not feature.structure:
        return exists
    answer = getattr(vk, f"VkPhysicalDevice{feature.structure}")()
    if version >= VULKAN_1_1:
        vk.vkGetPhysicalDeviceFeatures2(physical, vk.VkPhysicalDeviceFeatures2(pNext=answer))
    return bool(getattr(answer, feature.member))


def _driver(physical: Any, version: int, extensions: Collection[str]) -> dict[str, str | None]:
    if version < (VULKAN_1_1 if "VK_KHR_driver_properties" in extensions else VULKAN_1_2):
        return {"driver_name": None, "driver_info": None}
    answer = vk.VkPhysicalDeviceDriverProperties()
    vk.vkGetPhysicalDeviceProperties2(physical, vk.VkPhysicalDeviceProperties2(pNext=answer))
    driver = vk.StrWrap(answer)
    return {"driver_name": driver.driverName, "driver_info": driver.driverInfo}


def _invocations_per_unit(physical: Any, extensions: Collection[str]) -> int | None:
    if FEATURES[Ability.UNIT_ID].extension not in extensions:
        return None
    answer = vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV()
    vk.vkGetPhysicalDeviceProperties2(physical, vk.VkPhysicalDeviceProperties2(pNext=answer))
    return int(answer.shaderWarpsPerSM) * _WARP_SIZE


def _device_memory_bytes(physical: Any) -> int:
    """The largest device-local heap. A sum would count a window onto that heap twice."""
    memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
    heaps = memory.memoryHeaps[0 : memory.memoryHeapCount]
    return int(max(heap.size for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
