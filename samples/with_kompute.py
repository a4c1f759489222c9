"""Kompute: record a sequence once, name its shaders with spans, and trace some of its runs."""

import subprocess

import kp
import numpy as np

import vktrace

GLSL = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { uint i = gl_GlobalInvocationID.x; y[i] = %s; }
"""
COUNT = 1 << 16


def compile_glsl(expression: str) -> bytes:
    command = ["glslc", "-fshader-stage=compute", "-", "-o", "-"]
    return subprocess.check_output(command, input=(GLSL % expression).encode())


vktrace.enable()  # before the Manager, which creates the Vulkan instance
manager = kp.Manager()
values = np.arange(COUNT, dtype=np.float32)
x, doubled, root = (manager.tensor(values) for _ in range(3))

sequence = manager.sequence().record(kp.OpTensorSyncDevice([x]))
for name, y, expression in [("double", doubled, "2 * x[i]"), ("root", root, "sqrt(x[i])")]:
    algorithm = manager.algorithm([x, y], compile_glsl(expression), (COUNT // 64, 1, 1))
    with vktrace.span(name):  # a span around one dispatch names its kernel
        sequence.record(kp.OpAlgoDispatch(algorithm))
sequence.record(kp.OpTensorSyncLocal([doubled, root]))
sequence.eval()  # a warm-up, outside the trace

with vktrace.Tracer("kompute.pftrace") as tracer:
    for step in range(10):
        with vktrace.span("step", index=step):
            sequence.eval()

assert np.array_equal(doubled.data(), 2 * values)
print(tracer.timeline.summary())
