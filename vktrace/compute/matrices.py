"""The cooperative matrices that a device multiplies."""

from dataclasses import dataclass
from typing import Any

from vktrace.compute.native import vk

EXTENSION = "VK_KHR_cooperative_matrix"

# VkComponentTypeKHR, in its order.
_TYPE_NAMES = (
    *("float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
)


@dataclass(frozen=True)
class MatrixShape:
    """A subgroup can add the product of an m by k and a k by n matrix to an m by n one."""

    m: int
    n: int
    k: int
    factor_type: str
    sum_type: str

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k


def matrix_shapes(instance: Any, physical: Any) -> list[MatrixShape]:
    """Empty on a device without the extension."""
    extensions = vk.vkEnumerateDeviceExtensionProperties(physical, None)
    if all(each.extensionName != EXTENSION for each in extensions):
        return []
    # The `vulkan` package's own wrapper leaves each structure's type unset, which is invalid.
    name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    ask = vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(instance, name.encode()))
    count = vk.ffi.new("uint32_t *")
    ask(physical, count, vk.ffi.NULL)
    answers = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", count[0])
    for answer in answers:
        answer.sType = vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
    ask(physical, count, answers)
    return [
        MatrixShape(
            each.MSize, each.NSize, each.KSize, _TYPE_NAMES[each.AType], _TYPE_NAMES[each.CType]
        )
        for each in answers
        if each.scope == vk.VK_SCOPE_SUBGROUP_KHR
        and not each.saturatingAccumulation
        and (each.AType, each.CType) == (each.BType, each.ResultType)
        and max(each.AType, each.CType) < len(_TYPE_NAMES)
    ]
