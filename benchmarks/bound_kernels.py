"""Twelve kernels, each built to be bound by one cause. Run as a program, it dispatches them all."""

import subprocess
from dataclasses import dataclass

import numpy as np

from vktrace.compute import Device

_HEAD = """#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = {local_size}) in;
layout(binding = 0) readonly buffer X {{ vec4 x[]; }};
layout(binding = 1) buffer Y {{ vec4 y[]; }};
shared vec4 sums[{local_size}];
void main() {{
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x, group = gl_WorkGroupID.x;
    {body}
}}
"""
_VECTORS = 1 << 25  # 512 MiB, ten times the largest cache
_RUNS = 5
_CHAIN = "vec4 v = x[i]; for (uint k = 0; k < 20000; k++) v = v * v + 0.1; y[i] = v;"


@dataclass(frozen=True)
class Planted:
    bound: str
    body: str
    groups: int
    local_size: int = 256


KERNELS = {
    "copy": Planted("memory", "y[i] = x[i];", _VECTORS // 256),
    "stencil": Planted("memory", "y[i] = x[i] + 2 * x[i + 1] + x[i + 2];", _VECTORS // 256 - 1),
    "matrix_vector": Planted(
        "memory",
        """vec4 sum = vec4(0);
        for (uint k = lane; k < 2048; k += 256) sum += x[group * 2048 + k] * y[k];
        sums[lane] = sum;
        for (uint width = 128; width > 0; width /= 2) {
            barrier();
            if (lane < width) sums[lane] += sums[lane + width];
        }
        if (lane == 0) y[2048 + group] = sums[0];""",
        _VECTORS // 2048,
    ),
    "polynomial": Planted(
        "compute",
        """vec4 at = x[i], v = at;
        for (uint k = 0; k < 32; k++) [[unroll]] for (uint j = 0; j < 16; j++) v = v * at + 0.5;
        y[i] = v;""",
        8192,
    ),
    "exponentials": Planted(
        "compute", "vec4 v = x[i]; for (uint k = 0; k < 128; k++) v = exp2(-v); y[i] = v;", 8192
    ),
    "integer_hash": Planted(
        "compute",
        """uint v = i;
        for (uint k = 0; k < 1024; k++) v = (v ^ v >> 15) * 0x85EBCA77u + k;
        y[i].x = float(v);""",
        8192,
    ),
    "one_value": Planted("launch", "y[i] += 1;", 1, local_size=1),
    "small_sum": Planted("launch", "y[i] += x[i];", 256, local_size=64),
    "empty_workgroups": Planted("launch", "if (i == 0) y[0] += 1;", 1 << 20, local_size=32),
    "one_workgroup": Planted(
        "parallelism",
        """vec4 sum = vec4(0);
        for (uint k = lane; k < 1 << 20; k += 256) sum += x[k];
        y[lane] = sum;""",
        1,
    ),
    "eight_workgroups": Planted("parallelism", _CHAIN, 8, local_size=1024),
    "lone_invocations": Planted("parallelism", _CHAIN, 1024, local_size=1),
}


def main() -> None:
    with Device() as device:
        x = device.buffer(np.full(4 * _VECTORS, 0.25, np.float32))
        y = device.empty(4 * _VECTORS, np.float32)
        for name, planted in KERNELS.items():
            source = _HEAD.format(local_size=planted.local_size, body=planted.body)
            compiler = ["glslc", "-O", "-fshader-stage=compute", "-", "-o", "-"]
            kernel = device.kernel(
                subprocess.check_output(compiler, input=source.encode()), name=name
            )
            buffers = [x, y] if "x[" in planted.body else [y]
            sequence = device.sequence()
            for _ in range(_RUNS):
                sequence.dispatch(kernel, buffers, planted.groups)
            sequence.eval()


if __name__ == "__main__":
    main()
