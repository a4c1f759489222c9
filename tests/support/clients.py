"""The programs in tests/clients/, which use real libraries, and vkcube."""

import sys

from tests.support.harness import (
    ROOT,
)

DISPATCHES = {"kp": 15, "wgpu": 16, "ncnn": 21}
CUBE = ["xvfb-run", "--auto-servernum", "vkcube", "--c", "30"]


def dispatch_count(stack, name):
    """On a discrete GPU, ncnn adds a conversion to each of its three inferences."""
    return DISPATCHES[name] + 3 * (stack.gpu and name == "ncnn")


def client(name, *options):
    return [sys.executable, str(ROOT / "tests" / "clients" / f"{name}_client.py"), *options]
