"""Shader timing: three independent kernels overlap, and then one slow workgroup idles the GPU."""

import subprocess

import numpy as np

import vktrace
from vktrace.compute import Device

GLSL = b"""#version 450
layout(local_size_x = 128) in;
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Push { uint rounds; uint slow_workgroup; };
void main() {
    float value = values[gl_GlobalInvocationID.x];
    uint own_rounds = gl_WorkGroupID.x == slow_workgroup ? 4 * rounds : rounds;
    for (uint round = 0; round < own_rounds; round++) value = cos(value);
    values[gl_GlobalInvocationID.x] = value;
}
"""
GROUPS = 100

spirv = subprocess.check_output(["glslc", "-fshader-stage=compute", "-", "-o", "-"], input=GLSL)
with vktrace.Tracer("workgroups.pftrace", timing="shader") as tracer, Device() as device:
    step = device.sequence("step")
    for name, rounds in {"long": 3000, "medium": 2000, "short": 1000}.items():
        values = device.buffer(np.zeros(4 * GROUPS * 128, np.float32))
        step.dispatch(device.kernel(spirv, name=name), [values], GROUPS, push=[rounds, GROUPS])
    step.dispatch(device.kernel(spirv, name="uneven"), [values], 4 * GROUPS, push=[1000, 7])
    for _ in range(3):
        step.eval()

print(tracer.timeline.summary())
