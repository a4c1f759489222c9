"""One stack for each way of getting ticks back, for tests that need not try all four pairs."""

import pytest

from tests.support.harness import NEWEST, SYSTEM

COPY, HOST = SYSTEM.on("copy"), NEWEST.on("host")

either_route = pytest.mark.parametrize("route", [COPY, HOST], ids=["copy", "host"])
