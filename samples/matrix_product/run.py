"""A matrix product in three versions: `vktrace explain -- python run.py naive tiled blocked`."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from vktrace.compute import Device

# The columns and rows of the product that one workgroup works out.
TILES = {"naive": (32, 8), "tiled": (16, 16), "blocked": (128, 128)}
RUNS = 3

with Device() as device:
    size = 128 if device.info["device_type"] == "cpu" else 4096
    random = np.random.default_rng(0)
    a, b = (device.buffer(random.random((size, size), np.float32)) for _ in range(2))
    for name in sys.argv[1:] or TILES:
        source = Path(__file__).with_name(f"{name}.comp")
        # With -g, the SPIR-V says which line each instruction came from.
        spirv = subprocess.check_output(["glslc", "-g", "-O", source, "-o", "-"])
        kernel = device.kernel(spirv, name=name, constants={0: size})
        c, (columns, rows) = device.empty((size, size), np.float32), TILES[name]
        step = device.sequence(name).dispatch(kernel, [a, b, c], (size // columns, size // rows))
        for _ in range(RUNS):
            step.eval()
        device.sequence().download(c).eval()
        assert np.allclose(c.array[::61], a.array[::61] @ b.array, rtol=1e-3)
        print(f"{name}: right, at {size} × {size}")
