"""Which reads of host memory are a finding, and how much it could gain."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.inspected import Dispatch, run_of
from vktrace.analysis.explain.explanation import explain
from vktrace.analysis.explain.join import join_runs
from vktrace.timeline import model

MIB = 1 << 20
TIME_NS = 10_000_000


def findings(host_bytes, all_bytes, *, use=model.Use.READ, discrete=True, other_device=False):
    """Of one dispatch that has a buffer in host memory."""
    dispatches = [Dispatch(time_ns=TIME_NS, work={"bytes_distinct": all_bytes})]
    timed, inspected = run_of(dispatches), run_of(dispatches, inspected=True)
    timed.devices = [replace(timed.devices[0], discrete=discrete)]
    inspected.devices = [replace(timed.devices[0], name="other")] if other_device else timed.devices
    made = {"created_ns": 1, "bytes": host_bytes}
    inspected.allocations = model.Allocations.of(1, device=0, heap=1, properties=6, **made)
    inspected.resources = model.Resources.of(1, usage=0x20, allocation=0, offset=0, **made)
    inspected.footprints = model.Footprints.of(1)
    inspected.accesses = model.Accesses.of(
        1, footprint=0, resource=0, use=use, set=0, binding=0, start_byte=0, end_byte=host_bytes
    )
    inspected.commands.footprint = np.zeros(1, np.int32)
    return explain(join_runs(timed, inspected).timeline, None).findings


@pytest.mark.parametrize(
    ("host_bytes", "all_bytes", "gain_ns"),
    [
        pytest.param(200 * MIB, 200 * MIB, TIME_NS, id="all of its data"),
        pytest.param(200 * MIB, 4000 * MIB, TIME_NS, id="little of its data, most of its time"),
        pytest.param(MIB, MIB, MIB, id="mostly arithmetic"),
        pytest.param(MIB // 8, MIB // 8, None, id="nearly all arithmetic"),
        pytest.param(8 * MIB, 4000 * MIB, None, id="a small table"),
    ],
)
def test_the_gain_is_what_the_bus_could_have_cost(host_bytes, all_bytes, gain_ns):
    gains_ns = [finding.gain_ns for finding in findings(host_bytes, all_bytes)]
    assert gains_ns == ([pytest.approx(gain_ns, rel=0.001)] if gain_ns else [])


@pytest.mark.parametrize(
    "how", [{"use": model.Use.WRITE}, {"discrete": False}, {"other_device": True}]
)
def test_only_reads_across_the_timed_devices_bus_count(how):
    assert findings(200 * MIB, 200 * MIB, **how) == []
