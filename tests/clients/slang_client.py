"""SlangPy: three rounds of a differentiable function and its derivative. Prints a checksum."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import slangpy as spy

COUNT, ROUNDS = 4096, 3
SOURCE = """import slangpy;
[Differentiable]
float power(float x) {
    float y = x;
    [MaxIters(40)] for (int i = 0; i < 40; i++)
        y = y * x + sin(y) * 0.125; // hot
    return y;
}
"""

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "power.slang").write_text(SOURCE)
    options = {
        "include_paths": [folder, spy.SHADER_PATH],
        "debug_info": spy.SlangDebugInfoLevel.standard,
    }
    device = spy.Device(type=spy.DeviceType.vulkan, compiler_options=options)
    power = spy.Module.load_from_file(device, "power.slang").power
    values = np.linspace(0.5, 0.875, COUNT, dtype=np.float32)
    x = spy.Tensor.from_numpy(device, values).with_grads(zero=True)
    y = spy.Tensor.empty(device, (COUNT,), float).with_grads()
    y.grad.copy_from_numpy(np.ones(COUNT, np.float32))
    for _ in range(ROUNDS):
        power(x, _result=y)
        power.bwds(x, _result=y)
        results, slopes = y.to_numpy(), x.grad.to_numpy()

expected = values
for _ in range(40):
    expected = expected * values + np.sin(expected) * 0.125
np.testing.assert_allclose(results, expected, atol=1e-4)
print(hashlib.sha256(results.tobytes() + slopes.tobytes()).hexdigest())
