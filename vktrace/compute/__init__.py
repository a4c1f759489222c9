"""Runs SPIR-V compute kernels on NumPy arrays. The layer times them like any other program's."""

from vktrace.compute.buffer import Buffer
from vktrace.compute.device import Device
from vktrace.compute.kernel import Kernel
from vktrace.compute.sequence import Sequence

__all__ = ["Buffer", "Device", "Kernel", "Sequence"]
