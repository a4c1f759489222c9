"""Writes `vulkan.h` from the pinned registry, so that no Vulkan headers need be installed."""

from importlib.resources import files
from pathlib import Path

from vulkan_object.cgenerator import CGeneratorOptions, COutputGenerator
from vulkan_object.reg import Registry
from vulkan_object.vkconventions import VulkanConventions

_PLATFORM = """\
#pragma once
#include <stddef.h>
#include <stdint.h>
#define VK_ENABLE_BETA_EXTENSIONS
#define VKAPI_ATTR
#define VKAPI_CALL
#define VKAPI_PTR
"""

# The loader's interface to layers is not in the registry.
_LOADER = """
enum { LAYER_LINK_INFO = 0, LAYER_INTERFACE_VERSION = 2 };
typedef struct InstanceLink {
    struct InstanceLink *next;
    PFN_vkGetInstanceProcAddr get_instance_proc;
    PFN_vkGetInstanceProcAddr get_physical_device_proc;
} InstanceLink;
typedef struct DeviceLink {
    struct DeviceLink *next;
    PFN_vkGetInstanceProcAddr get_instance_proc;
    PFN_vkGetDeviceProcAddr get_device_proc;
} DeviceLink;
typedef struct LoaderInfo {
    VkStructureType sType;
    const void *pNext;
    int function;
    union {
        InstanceLink *instance_link;
        DeviceLink *device_link;
    };
} LoaderInfo;
typedef struct LayerInterface {
    int type;
    void *next;
    uint32_t version;
    PFN_vkGetInstanceProcAddr get_instance_proc;
    PFN_vkGetDeviceProcAddr get_device_proc;
    PFN_vkGetInstanceProcAddr get_physical_device_proc;
} LayerInterface;
"""

# Codecs need headers of their own, and platforms a window system's.
CODEC_EXTENSIONS = r"VK_\w+_video_((de|en)code_(?!queue)\w+|maintenance2)"


def write_vulkan_header(folder: Path) -> None:
    """Write the core header and the loader's structures. Tests and benchmarks use it too."""
    registry = Registry()
    registry.loadFile(str(files("vulkan_object") / "vk.xml"))
    portable = [
        extension.get("name")
        for extension in registry.tree.iterfind("extensions/extension")
        if extension.get("platform") in (None, "provisional")
    ]
    options = CGeneratorOptions(
        conventions=VulkanConventions(),
        filename="vulkan.h",
        directory=str(folder),
        apiname="vulkan",
        mergeApiNames=None,
        versions=".*",
        emitversions=".*",
        defaultExtensions="vulkan",
        removeExtensions=f"^{CODEC_EXTENSIONS}$",
        emitExtensions=f"^({'|'.join(portable)})$",
        prefixText=["#pragma once"],
        protectFile=False,
        protectFeature=False,
        protectProto="#ifndef",
        protectProtoStr="VK_NO_PROTOTYPES",
        apientry="VKAPI_CALL ",
        apientryp="VKAPI_PTR *",
        alignFuncParam=48,
    )
    registry = Registry(COutputGenerator(diagFile=None), options)
    registry.loadFile(str(files("vulkan_object") / "vk.xml"))
    registry.apiGen()
    (folder / "vk_platform.h").write_text(_PLATFORM)
    with (folder / "vulkan.h").open("a") as header:
        header.write(_LOADER)
