"""wgpu-py: 4 submits of (light, heavy, indirect light). --debug sets the instance's Debug flag."""

import sys

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

N, ITERS, ROUNDS = 65536, 500, 4
if "--debug" in sys.argv:
    set_instance_extras(backends=["Vulkan"], flags=["Debug"])
WGSL = (
    """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(64) fn add_one(@builtin(global_invocation_id) g: vec3u) {
  data[g.x] += 1u;
}
@compute @workgroup_size(64) fn heavy_hash(@builtin(global_invocation_id) g: vec3u) {
  var x = data[g.x];
  for (var k = 0; k < ITERS; k++) { x = x * 1664525u + 1013904223u; x ^= x >> 13u; }
  data[g.x] = x;
}"""
).replace("ITERS", str(ITERS))
adapter = next(a for a in wgpu.gpu.enumerate_adapters_sync() if a.info["backend_type"] == "Vulkan")
dev = adapter.request_device_sync()
want = np.arange(N, dtype=np.uint32)
buf = dev.create_buffer_with_data(label="data", data=want, usage="STORAGE|COPY_SRC")
args = dev.create_buffer_with_data(
    label="args", data=np.array([N // 64, 1, 1], np.uint32), usage="INDIRECT"
)
module = dev.create_shader_module(label="my module", code=WGSL)


def kernel(entry, label):
    p = dev.create_compute_pipeline(
        label=label, layout="auto", compute={"module": module, "entry_point": entry}
    )
    return p, dev.create_bind_group(
        layout=p.get_bind_group_layout(0), entries=[{"binding": 0, "resource": {"buffer": buf}}]
    )


light, heavy = kernel("add_one", ""), kernel("heavy_hash", "heavy pipeline")
for r in range(ROUNDS):
    enc = dev.create_command_encoder(label=f"round {r}")
    cp = enc.begin_compute_pass(label="my pass")
    for step, (pipeline, group) in enumerate((light, heavy, light)):
        cp.push_debug_group(f"step {step}")
        cp.set_pipeline(pipeline)
        cp.set_bind_group(0, group)
        cp.dispatch_workgroups_indirect(args, 0) if step == 2 else cp.dispatch_workgroups(N // 64)
        cp.pop_debug_group()
    cp.end()
    dev.queue.submit([enc.finish()])
    want = want + np.uint32(1)
    for _ in range(ITERS):
        want = want * np.uint32(1664525) + np.uint32(1013904223)
        want ^= want >> np.uint32(13)
    want += np.uint32(1)
if not np.array_equal(np.frombuffer(dev.queue.read_buffer(buf), np.uint32), want):
    sys.exit("wrong result")
print(f"dispatches>={3 * ROUNDS}")  # wgpu may add a validation dispatch before each indirect one
