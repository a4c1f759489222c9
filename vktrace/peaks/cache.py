"""Keeps each device's peaks, so that they are measured again only if they prove too low."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import msgspec
import platformdirs

from vktrace import compute
from vktrace.compute.devices import devices
from vktrace.peaks.measure import SHADERS, is_outdone, measure_peaks
from vktrace.timeline.peaks import Peaks


def peaks_of(
    device_name: str, driver: str, say: Callable[[str], None], *, measure_anew: bool = False
) -> Peaks | None:
    """The peaks of a device and driver as a trace names them; None if this machine has no such."""
    path = platformdirs.user_cache_path("vktrace") / "peaks" / f"{_key(device_name, driver)}.json"
    kept = None
    if not measure_anew:
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.json.decode(path.read_bytes(), type=Peaks)
    for info in devices():
        its_driver = f"{info['driver_name'] or ''} {info['driver_info'] or ''}"
        if (info["device_name"], its_driver.strip()) == (device_name, driver.strip()):
            with compute.Device(info["index"]) as device:
                if kept and not is_outdone(kept, device):
                    return kept
                say(f"measuring the peaks of {device_name}, which are kept for later runs")
                peaks = measure_peaks(device)
            with suppress(OSError):  # without a cache, the next run measures again
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(msgspec.json.encode(peaks))
            return peaks
    return kept


def _key(device_name: str, driver: str) -> str:
    """Other kernels may reach other peaks, so their code is part of the key."""
    kernels = [path.read_bytes() for path in sorted(SHADERS.iterdir())]
    return hashlib.sha256(msgspec.msgpack.encode([device_name, driver, kernels])).hexdigest()[:32]
