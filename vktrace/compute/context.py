"""An open Vulkan device, and the base of everything that is made on one."""

import threading
import weakref
from contextlib import suppress
from typing import Any, Generic, TypeVar

from vktrace.compute import matrices
from vktrace.compute.choice import choose_device, choose_queues
from vktrace.compute.devices import describe
from vktrace.compute.native import VULKAN_1_3, Handle, c_string, explain_failure, open_instance, vk
from vktrace.compute.queue import Queue
from vktrace.errors import VktraceError

State = TypeVar("State")
Self = TypeVar("Self", bound="Resource[Any]")

# Switched on wherever the device has them, so that kernels may use every numeric type.
_FEATURES = {
    "cooperativeMatrix",
    "maintenance4",
    "scalarBlockLayout",
    "shaderBufferInt64Atomics",
    "shaderFloat16",
    "shaderFloat64",
    "shaderInt8",
    "shaderInt16",
    "shaderInt64",
    "shaderIntegerDotProduct",
    "shaderSubgroupExtendedTypes",
    "storageBuffer8BitAccess",
    "storageBuffer16BitAccess",
    "storagePushConstant8",
    "storagePushConstant16",
    "timelineSemaphore",
    "uniformAndStorageBuffer8BitAccess",
    "uniformAndStorageBuffer16BitAccess",
    "vulkanMemoryModel",
    "vulkanMemoryModelDeviceScope",
}


class Context:
    @explain_failure("open the device")
    def __init__(self, wanted: int | str | None) -> None:
        instance, physical_devices = open_instance()
        found = [describe(instance.raw, each, at) for at, each in enumerate(physical_devices)]
        self.info = choose_device(found, wanted)
        physical = physical_devices[self.info["index"]]
        self.properties = vk.vkGetPhysicalDeviceProperties(physical)
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self.version = min(self.properties.apiVersion, VULKAN_1_3)

        places = choose_queues(self.info["queue_families"])
        self.families = sorted({family for family, _ in places.values()})
        self.matrix_shapes = matrices.matrix_shapes(instance.raw, physical)
        raw, self.features = _create_device(
            physical, self.version, set(places.values()), bool(self.matrix_shapes)
        )
        self.raw = raw
        self.device = Handle(raw, lambda: vk.vkDestroyDevice(raw, None), instance)
        self._set_name, self.begin_label, self.end_label = (
            vk.vkGetInstanceProcAddr(instance.raw, f"vk{name}EXT")
            for name in (
                "SetDebugUtilsObjectName",
                "CmdBeginDebugUtilsLabel",
                "CmdEndDebugUtilsLabel",
            )
        )

        opened: dict[tuple[int, int], Queue] = {}
        for name, (family, index) in places.items():
            if (family, index) not in opened:
                computes = "compute" in self.info["queue_families"][family]["flags"]
                opened[family, index] = queue = Queue(self.device, family, index, computes)
                self.set_name(queue.raw, vk.VK_OBJECT_TYPE_QUEUE, name)
        self.queues = {name: opened[place] for name, place in places.items()}
        self.finish = weakref.finalize(self, _finish, list(opened.values()))
        self.submit_lock = threading.Lock()
        self.resources: weakref.WeakSet[Resource[Any]] = weakref.WeakSet()

    def create(self, kind: str, info: Any, *needs: object) -> Handle:
        """Call vkCreate<kind>, and vkDestroy<kind> once the result is dropped."""
        device, destroy = self.raw, getattr(vk, f"vkDestroy{kind}")
        raw = getattr(vk, f"vkCreate{kind}")(device, info, None)
        return Handle(raw, lambda: destroy(device, raw, None), self.device, *needs)

    def set_name(self, raw: Any, object_type: int, name: str | None) -> None:
        if name:
            info = vk.VkDebugUtilsObjectNameInfoEXT(
                objectType=object_type,
                objectHandle=int(vk.ffi.cast("uint64_t", raw)),
                pObjectName=c_string(name),
            )
            self._set_name(self.raw, info)


class Resource(Generic[State]):
    """Closing only lets go: a Vulkan object lives as long as any work or array still needs it."""

    def __init__(self, context: Context, name: str | None, state: State) -> None:
        self.name = name
        self._held: tuple[Context, State] | None = (context, state)
        context.resources.add(self)

    def close(self) -> None:
        self._held = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"{kind} {self.name!r}" if self.name else f"Unnamed {kind.lower()}"

    def _open(self) -> tuple[Context, State]:
        if self._held is None:
            raise VktraceError(f"{self} is closed. Use it before closing it or its device.")
        return self._held

    @classmethod
    def _state_of(cls, resource: "Resource[State]", context: Context) -> State:
        """The state of an argument, which must be of this class, open, and on that device."""
        if not isinstance(resource, cls):
            raise VktraceError(
                f"Expected a {cls.__name__} made by the device, not {type(resource).__name__}."
            )
        owner, state = resource._open()
        if owner is not context:
            raise VktraceError(f"{resource} belongs to another Device. Make it on this one.")
        return state


def _finish(queues: list[Queue]) -> None:
    """Wait for all runs. On a lost device there is nothing left to wait for."""
    for queue in queues:
        with suppress(VktraceError):
            queue.wait(queue.submitted)


def _create_device(
    physical: Any, version: int, places: set[tuple[int, int]], has_matrices: bool
) -> tuple[Any, frozenset[str]]:
    """The new device, and the features that are on in it."""
    matrix = vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR() if has_matrices else None
    newest = vk.VkPhysicalDeviceVulkan13Features(pNext=matrix) if version >= VULKAN_1_3 else None
    newer = vk.VkPhysicalDeviceVulkan12Features(pNext=newest or matrix)
    older = vk.VkPhysicalDeviceVulkan11Features(pNext=newer)
    features = vk.VkPhysicalDeviceFeatures2(pNext=older)
    vk.vkGetPhysicalDeviceFeatures2(physical, features)
    enabled: set[str] = set()
    for structure in filter(None, (features.features, older, newer, newest, matrix)):
        enabled |= {name for name in _FEATURES if getattr(structure, name, False)}
        for name in set(dir(structure)) - _FEATURES - {"sType", "pNext"}:
            setattr(structure, name, False)

    counts = {family: index + 1 for family, index in sorted(places)}
    queues = [
        vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0] * count)
        for family, count in counts.items()
    ]
    info = vk.VkDeviceCreateInfo(
        pNext=features,
        pQueueCreateInfos=queues,
        ppEnabledExtensionNames=[matrices.EXTENSION] if has_matrices else [],
    )
    return vk.vkCreateDevice(physical, info, None), frozenset(enabled)
