"""ncnn: 3x3 convolution (heavy), sigmoid and max pooling, 3 inferences on Vulkan."""

import sys
import tempfile
from pathlib import Path

import ncnn
import numpy as np

C, S, RUNS = 32, 64, 3
PARAM = f"""7767517
4 4
Input in 0 1 in
Convolution my_conv 1 1 in c 0={C} 1=3 4=1 6={C * C * 9}
Sigmoid my_sigmoid 1 1 c s
Pooling my_pool 1 1 s out 0=0 1=2 2=2
"""
rng = np.random.default_rng(1)
w = (rng.standard_normal((C, C, 3, 3)) * 0.05).astype(np.float32)
x = rng.standard_normal((C, S, S)).astype(np.float32)
p = np.pad(x, ((0, 0), (1, 1), (1, 1)))
want = sum(
    np.einsum("oi,ihw->ohw", w[:, :, i, j], p[:, i : i + S, j : j + S])
    for i in range(3)
    for j in range(3)
)
want = (1 / (1 + np.exp(-want))).reshape(C, S // 2, 2, S // 2, 2).max(axis=(2, 4))

if ncnn.get_gpu_count() < 1:
    sys.exit("ncnn sees no Vulkan device")
net = ncnn.Net()
net.opt.use_vulkan_compute = True
net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
net.set_vulkan_device(0)
with tempfile.TemporaryDirectory() as tmp:
    path = Path(tmp, "net.bin")
    path.write_bytes(bytes(4) + w.tobytes())  # a zero tag means raw float32
    if net.load_param_mem(PARAM) or net.load_model(str(path)):
        sys.exit("could not load the net")
for _ in range(RUNS):
    with net.create_extractor() as ex:
        ex.input("in", ncnn.Mat(x).clone())
        rc, out = ex.extract("out")
        if rc or not np.allclose(np.array(out), want, atol=2e-3):
            sys.exit("wrong result")
print(f"dispatches>={3 * RUNS}")  # ncnn adds packing, padding and Winograd kernels
