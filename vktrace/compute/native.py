"""The `vulkan` package, its errors as vktrace's, and the lifetimes of its objects."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vktrace.errors import VktraceError, require_linux

_INSTALL = "On Debian or Ubuntu: sudo apt install libvulkan1 mesa-vulkan-drivers"
_NO_DRIVER = (
    f"Vulkan found no driver. Install your GPU's, or Mesa's, which needs no GPU. {_INSTALL}"
)

require_linux("Using a Vulkan device")
try:
    import vulkan as vk
except OSError:
    raise VktraceError(f"The Vulkan loader (libvulkan.so.1) is missing. {_INSTALL}") from None

__all__ = ["Handle", "c_string", "explain_failure", "open_instance", "vk"]

VULKAN_1_1, VULKAN_1_2, VULKAN_1_3 = (vk.VK_MAKE_VERSION(1, minor, 0) for minor in (1, 2, 3))

_REMEDIES = {
    vk.VkErrorOutOfDeviceMemory: " Use smaller buffers, or close some.",
    vk.VkErrorOutOfHostMemory: " Use smaller buffers, or close some.",
    vk.VkErrorDeviceLost: " A kernel may have run too long or past the end of a buffer.",
    vk.VkErrorLayerNotPresent: " Check the names in VK_INSTANCE_LAYERS.",
}


class Handle:
    """A Vulkan object, destroyed with its last reference and before everything it `needs`."""

    def __init__(self, raw: Any, destroy: Callable[[], object], *needs: object) -> None:
        self.raw = raw
        # Other exit handlers may still read mapped arrays, so what is left at exit stays.
        weakref.finalize(self, _destroy, destroy, needs).atexit = False


def _destroy(destroy: Callable[[], object], _kept_until_now: object) -> None:
    destroy()


@contextmanager
def explain_failure(action: str) -> Iterator[None]:
    try:
        yield
    except (vk.VkError, vk.VkException) as error:
        cause, remedy = type(error).__name__, _REMEDIES.get(type(error), "")
        raise VktraceError(f"Vulkan could not {action} ({cause}).{remedy}") from None


def c_string(text: str) -> bytes:
    # The explicit end keeps the `vulkan` package from passing an empty string as NULL.
    return text.encode(errors="replace") + b"\0"


def open_instance() -> tuple[Handle, list[Any]]:
    """A new instance and its physical devices, of which there is at least one."""
    application = vk.VkApplicationInfo(pEngineName="vktrace.compute", apiVersion=VULKAN_1_3)
    info = vk.VkInstanceCreateInfo(
        pApplicationInfo=application, ppEnabledExtensionNames=["VK_EXT_debug_utils"]
    )
    with explain_failure("start"):
        try:
            raw = vk.vkCreateInstance(info, None)
            instance = Handle(raw, lambda: vk.vkDestroyInstance(raw, None))
            physical_devices = list(vk.vkEnumeratePhysicalDevices(raw))
        except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
            physical_devices = []
    if not physical_devices:
        raise VktraceError(_NO_DRIVER)
    return instance, physical_devices
