"""A device's peaks: measured without a validation message, plausible, and kept."""

import json
import subprocess
import sys

import pytest

from tests.support.harness import ROOT, run
from vktrace.peaks.measure import SHADERS

MEASURE = """
import dataclasses, json, sys, msgspec, vktrace
from vktrace.peaks import cache
with vktrace.compute.Device() as device:
    info = device.info
name, driver = info["device_name"], f"{info['driver_name']} {info['driver_info']}"
first = cache.peaks_of(name, driver, print)
assert cache.peaks_of(name, "another driver", print) is None

def kept_after(factor):
    rate = factor * first.operations_per_second["float32"]
    scaled = dataclasses.replace(first, operations_per_second={"float32": rate})
    cache.measure_peaks = lambda device: scaled
    cache.peaks_of(name, driver, print, measure_anew=True)
    cache.measure_peaks = lambda device: first
    return cache.peaks_of(name, driver, print) == scaled

assert kept_after(100) and not kept_after(0.01)
print(msgspec.json.encode(first).decode())
"""


@pytest.mark.gpu
@pytest.mark.newest
def test_peaks_are_kept_for_a_device_and_driver_until_it_outdoes_them(stack, tmp_path):
    result = run(stack, [sys.executable, "-c", MEASURE], env={"XDG_CACHE_HOME": str(tmp_path)})
    peaks = json.loads(result.stdout.splitlines()[-1])
    rates = peaks["operations_per_second"]
    assert {
        "float16",
        "float32",
        "float64",
        "dot_int8",
        "special",
        "matrix_float16",
    } <= rates.keys()
    # A compiler that dropped a kernel's work would give a rate that no device has.
    most_operations, most_bytes = (3e15, 3e13) if stack.gpu else (1e12, 1e12)
    assert all(0 < rate < most_operations for rate in rates.values()), rates
    assert 0 < peaks["memory_bytes_per_second"] <= peaks["cache_bytes_per_second"] < most_bytes
    for close_by in "unit_cache", "shared":
        assert 0 < peaks[f"{close_by}_bytes_per_second"] < 3 * most_bytes
    assert peaks["launch_ns"] > 100


def test_the_packaged_kernels_are_built_from_their_sources(tmp_path):
    subprocess.run([ROOT / "scripts" / "shaders", tmp_path], check=True)
    rebuilt = {path.name: path.read_bytes() for path in (tmp_path / "peaks" / "shaders").iterdir()}
    assert rebuilt == {path.name: path.read_bytes() for path in SHADERS.iterdir()}
