"""Drivers other than lavapipe that run with no GPU. scripts/driver-check uses them."""

import os

from tests.support.harness import CACHE, NEWEST, SYNC_VALIDATION, Stack

SWIFTSHADER = Stack(
    "swiftshader",
    (1, 4),  # of the loader and the validation layer
    NEWEST.variables | {"VK_DRIVER_FILES": "/usr/lib/chromium/vk_swiftshader_icd.json"},
    NEWEST.validation,
    basic=True,
)

_SID = CACHE / "shims" / "usr"
_SID_LIBRARIES = _SID / "lib" / f"{os.uname().machine}-linux-gnu"


def shimmed(manifest, kernel_driver, **variables):
    """A Mesa driver over a shim that executes nothing, and the words that start a program on it.

    Sid's libraries need sid's libc, so the program starts through that one's dynamic loader.
    """
    variables |= SYNC_VALIDATION | {
        "VK_DRIVER_FILES": str(_SID / f"share/vulkan/icd.d/{manifest}_icd.json"),
        "NODEVICE_SELECT": "1",
        "RIG_NO_RESULTS": "1",
    }
    (loader,) = _SID_LIBRARIES.glob("ld-linux*.so*")
    shim = _SID_LIBRARIES / f"lib{kernel_driver}_noop_drm_shim.so"
    launcher = list(map(str, [loader, "--library-path", _SID_LIBRARIES, "--preload", shim]))
    return Stack(manifest, (1, 4), variables, _SID / "share/vulkan/explicit_layer.d"), launcher
