"""wgpu: kernels take their names from their entry points."""

import numpy as np
import wgpu

import vktrace

WGSL = """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(64)
fn add_one(@builtin(global_invocation_id) id: vec3u) { data[id.x] += 1u; }
"""
COUNT = 1 << 16

vktrace.enable()  # before the first adapter
adapters = wgpu.gpu.enumerate_adapters_sync()
device = next(a for a in adapters if a.info["backend_type"] == "Vulkan").request_device_sync()
data = device.create_buffer_with_data(data=np.zeros(COUNT, np.uint32), usage="STORAGE|COPY_SRC")
stage = {"module": device.create_shader_module(code=WGSL), "entry_point": "add_one"}
pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
bindings = device.create_bind_group(
    layout=pipeline.get_bind_group_layout(0), entries=[{"binding": 0, "resource": {"buffer": data}}]
)


@vktrace.span("step")
def step() -> None:
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, bindings)
    compute.dispatch_workgroups(COUNT // 64)
    compute.end()
    device.queue.submit([encoder.finish()])


with vktrace.Tracer("wgpu.pftrace") as tracer:
    for _ in range(10):
        step()
    result = np.frombuffer(device.queue.read_buffer(data), np.uint32)  # waits for the steps

assert (result == 10).all()
print(tracer.timeline.summary())
