"""Uploads on a transfer queue, while a compute queue works on the chunk before.

A device with one queue, such as lavapipe, runs the same program with no overlap.
"""

import subprocess

import numpy as np

import vktrace
from vktrace.compute import Device

GLSL = b"""#version 450
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Chunk { float chunk[]; };
layout(binding = 1) buffer Total { float total[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    float value = chunk[i];
    for (int round = 0; round < 256; round++) value = sqrt(value * value);
    total[i] += value;
}
"""
CHUNKS = 8

spirv = subprocess.check_output(["glslc", "-fshader-stage=compute", "-", "-o", "-"], input=GLSL)
vktrace.enable()
with Device() as device:
    count = 1 << (15 if device.info["device_type"] == "cpu" else 22)
    add = device.kernel(spirv, name="add")
    total = device.buffer(np.zeros(count, np.float32))
    chunks = [device.empty(count) for _ in range(CHUNKS)]
    for number, chunk in enumerate(chunks):
        chunk.array[:] = number
    uploads = [device.sequence("upload", queue="transfer").upload(chunk) for chunk in chunks]
    sums = [device.sequence("sum").dispatch(add, [chunk, total], count // 128) for chunk in chunks]

    for sequence in [*uploads, *sums]:
        sequence.eval()  # a warm-up, outside the trace

    with vktrace.Tracer("two_queues.pftrace") as tracer:
        for number, (upload, add_up) in enumerate(zip(uploads, sums, strict=True)):
            with vktrace.span("chunk", number=number):
                upload.eval_async()
                add_up.eval_async()  # waits on the device for its own chunk, and no other
        device.sequence("result").download(total).eval()
    assert np.allclose(total.array, 2 * sum(range(CHUNKS)))

print(tracer.timeline.summary(by="queue"))
