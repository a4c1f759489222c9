"""Installs conda-forge's Vulkan 1.4 driver, loader and validation layer into the given folder."""

import asyncio
import sys

import rattler

PACKAGES = [
    "libvulkan-loader==1.4.357.0",
    "mesa-lavapipe==26.2.3",
    "vulkan-validation-layers==1.4.341.0",
]


async def install(prefix: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
