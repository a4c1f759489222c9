"""Runs tiny dispatches, each of which reads the last one's result: `chain_program.py COUNT`."""

import sys
from pathlib import Path

import numpy as np

from vktrace.compute import Device

_IN_A_SUBMISSION = 100

with Device() as device:
    kernel = device.kernel(Path(__file__).with_name("gate.spv"))
    values, sequence = device.empty(512, np.uint32), device.sequence()
    for _ in range(_IN_A_SUBMISSION):
        sequence.dispatch(kernel, [values], groups=1, push=[0])
    for _ in range(int(sys.argv[1]) // _IN_A_SUBMISSION):
        sequence.eval()
