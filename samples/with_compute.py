"""vktrace.compute: which workgroup size suits a kernel best?"""

import subprocess

import numpy as np

import vktrace
from vktrace.compute import Device

GLSL = b"""#version 450
layout(local_size_x_id = 0) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Push { float factor; };
void main() { y[gl_GlobalInvocationID.x] = factor * x[gl_GlobalInvocationID.x]; }
"""
COUNT = 1 << 16

spirv = subprocess.check_output(["glslc", "-fshader-stage=compute", "-", "-o", "-"], input=GLSL)
with vktrace.Tracer("compute.pftrace") as tracer, Device() as device:
    x, y = device.buffer(np.ones(COUNT, np.float32)), device.empty(COUNT)
    sweep = device.sequence("sweep")
    with sweep.label("sizes"):
        for size in (16, 64, 128):
            kernel = device.kernel(spirv, name=f"scale by {size}s", constants={0: size})
            sweep.dispatch(kernel, [x, y], groups=COUNT // size, push=[3])
    sweep.download(y)
    for _ in range(10):
        sweep.eval()
    assert (y.array == 3).all()

for row in tracer.timeline.select(label="sizes").summary().kernels:
    print(f"{row.name}: median {row.median_ns / 1000:.1f} µs over {row.count} runs")
