"""Kompute: one sequence (3 dispatches, 2 kernels) recorded once, evaluated 5 times. Needs glslc.
Options: --timestamps (Kompute's own queries too),
--rerecord (two seq.eval(op) calls, which begin the same buffer again)."""

import subprocess
import sys

import kp
import numpy as np

N, ITERS, EVALS = 65536, 2000, 5
HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Src { uint src[]; };
layout(binding = 1) buffer Dst { uint dst[]; };
"""
LIGHT = HEAD + "void main() { uint i = gl_GlobalInvocationID.x; dst[i] = src[i] + 1u; }"
HEAVY = (
    HEAD
    + """uint lcg(uint x) { return x * 1664525u + 1013904223u; }
void main() { uint i = gl_GlobalInvocationID.x, x = src[i];
  for (int k = 0; k < ITERS; k++) { x = lcg(x); x ^= x >> 13; } dst[i] = x; }"""
).replace("ITERS", str(ITERS))


def spirv(source):
    return subprocess.run(
        ["glslc", "-fshader-stage=comp", "-", "-o", "-"],
        input=source.encode(),
        stdout=subprocess.PIPE,
        check=True,
    ).stdout


mgr = kp.Manager()
x = np.arange(N, dtype=np.uint32)
a, b, c, d = (mgr.tensor_t(x) for _ in range(4))
groups = (N // 64, 1, 1)
light, heavy = spirv(LIGHT), spirv(HEAVY)
# The three are independent: kp 0.9.0 records only transfer->compute barriers,
# so chaining them would race on a GPU.
algos = [
    mgr.algorithm([a, b], light, groups),
    mgr.algorithm([a, c], heavy, groups),
    mgr.algorithm([a, d], light, groups),
]
seq = mgr.sequence(total_timestamps=5 if "--timestamps" in sys.argv else 0)
seq.record(kp.OpTensorSyncDevice([a]))
for algo in algos:
    seq.record(kp.OpAlgoDispatch(algo))
seq.record(kp.OpTensorSyncLocal([b, c, d]))

want = x
for _ in range(ITERS):
    want = want * np.uint32(1664525) + np.uint32(1013904223)
    want ^= want >> np.uint32(13)
for i in range(EVALS):
    a.data()[:] = np.roll(x, i)  # new input each time, so each eval has to run
    seq.eval()
    if not all(
        np.array_equal(t.data(), np.roll(w, i)) for t, w in ((b, x + 1), (c, want), (d, x + 1))
    ):
        sys.exit(f"wrong result in eval {i}")
    if "--timestamps" in sys.argv:
        print("ticks per op:", np.diff(seq.get_timestamps()))
extra = 0
if "--rerecord" in sys.argv:
    extra = 2
    for _ in range(extra):
        seq.eval(kp.OpAlgoDispatch(algos[0]))
print(f"dispatches={3 * EVALS + extra}")
