"""What is known of particular drivers. The build compiles this table into the layer."""

from dataclasses import dataclass
from enum import IntEnum

from vktrace.capture.enums import Quirk


class Driver(IntEnum):
    """Values of VkDriverId."""

    RADV = 3
    NVIDIA = 4
    ANV = 6
    POWERVR = 7
    ADRENO = 8
    MALI = 9
    BROADCOM = 12
    LAVAPIPE = 13
    MOLTENVK = 14
    TURNIP = 18
    V3DV = 19
    PANVK = 20
    VENUS = 22
    DOZEN = 23
    NVK = 24
    MESA_POWERVR = 25
    HONEYKRISP = 26
    KOSMICKRISP = 28


@dataclass(frozen=True)
class Rule:
    """A version is the first number in a driver's `driverInfo`, as in "Mesa 25.0.7"."""

    quirks: Quirk
    drivers: tuple[Driver, ...]
    from_version: int = 0
    before_version: int = 10_000


_MESA = (
    *(Driver.RADV, Driver.ANV, Driver.LAVAPIPE, Driver.TURNIP, Driver.V3DV, Driver.PANVK),
    *(Driver.VENUS, Driver.DOZEN, Driver.NVK, Driver.MESA_POWERVR, Driver.HONEYKRISP),
)
_TILERS = (
    *(Driver.ADRENO, Driver.TURNIP, Driver.MALI, Driver.PANVK, Driver.BROADCOM, Driver.V3DV),
    *(Driver.POWERVR, Driver.MESA_POWERVR, Driver.MOLTENVK, Driver.HONEYKRISP, Driver.KOSMICKRISP),
)

RULES = (
    Rule(Quirk.FRAGILE_LABELS, _MESA, before_version=26),
    Rule(Quirk.FRAGILE_QUERIES, (Driver.LAVAPIPE,), before_version=24),
    Rule(Quirk.FRAGILE_ARRAYS, (Driver.LAVAPIPE,), before_version=23),
    Rule(Quirk.COUNTS_DISCARDED, (Driver.NVIDIA, Driver.NVK)),  # seen on NVIDIA's 580
    Rule(Quirk.LATE_STAMPS, (Driver.LAVAPIPE,)),
    Rule(Quirk.MEMORY_IN_FILE, (Driver.LAVAPIPE,), from_version=24),
    Rule(Quirk.DEFERRED_DRAWS, (*_TILERS, Driver.LAVAPIPE)),
    Rule(Quirk.NARROW_CLOCK, (Driver.LAVAPIPE,)),
    Rule(Quirk.SIZED_BINARIES, (Driver.RADV,), before_version=27),  # mended by 26.1
)
