"""Default timing on devices whose shaders have no clock, or one that is not the timestamps'."""

import json

import numpy as np
import pytest

from tests.support.drivers import SWIFTSHADER
from tests.support.faults import assert_told, faulty, notices
from tests.support.harness import NEWEST, VKTRACE, case, check_accounts, measures, record, rows, run
from vktrace.analysis.totals.kernels import kernel_rows
from vktrace.timeline.model import Category, Measure, Trait
from vktrace.timeline.notices import is_loss
from vktrace.units import format_time

MISSING = {"hide": "shader_clock"}
UNRELATED = "is not its timestamps'"
CLOCKS = {
    "missing": (MISSING, "lacks what shader timing needs"),
    "a cycle counter": ({"bits": 64, "epoch_ms": 0, "period": 1.7}, UNRELATED),
    "a later epoch": ({"bits": 64, "epoch_ms": 1500}, UNRELATED),
    "an earlier epoch": ({"bits": 64, "epoch_ms": -700}, UNRELATED),
}


@pytest.mark.parametrize("route", ["copy", "host"])
@pytest.mark.parametrize(("settings", "reason"), CLOCKS.values(), ids=list(CLOCKS))
def test_no_kernel_loses_its_time_to_an_unusable_clock(route, settings, reason):
    result = record(NEWEST.on(route), case("faults", "steady", 4), **faulty(**settings))
    check_accounts(result.timeline, 12)
    assert measures(result.timeline) == {Measure.TIMESTAMPS: 12}
    assert_told(result, "timestamps", reason, count=12)
    assert not any(map(is_loss, result.timeline.notices))


def test_a_clock_that_agrees_passes_under_the_same_layer():
    result = record(NEWEST, case("faults", "steady", 4), **faulty(bits=64, epoch_ms=0))
    assert measures(result.timeline) == {Measure.SHADER_CLOCK: 12}


@pytest.mark.parametrize(
    ("settings", "way", "reason"),
    [
        (MISSING, "timestamps", "needs shaderDeviceClock"),
        (CLOCKS["a cycle counter"][0], "timestamps", UNRELATED),
        ({"bits": 0}, "none", "valid timestamp bits"),
    ],
)
def test_devices_says_which_way_and_why(settings, way, reason):
    result = run(NEWEST, [*VKTRACE, "devices", "--json"], validate=False, **faulty(**settings))
    (device,) = json.loads(result.stdout)
    assert device["default_timing"] == way and reason in device["default_timing_reason"]
    assert way == "none" or not device["abilities"]["shader_timing"]


@pytest.mark.parametrize(
    ("driver", "one_time"),
    [(NEWEST, 1), (NEWEST, 0), (SWIFTSHADER, 1)],
    ids=["one-time", "recorded often", "SwiftShader"],
)
def test_a_small_share_of_recordings_gives_overlapping_kernels_their_figures(driver, one_time):
    how = faulty(**MISSING) if driver is NEWEST else {}
    result = record(driver, case("faults", "overlapping", 96, one_time), **how)
    timeline, dispatches = result.timeline, rows(result.timeline)
    check_accounts(timeline, 3 * 96)
    alone = (dispatches.traits & Trait.TIMED_ALONE != 0).reshape(96, 3)
    chosen = int(alone[:, 0].sum())
    assert 4 <= chosen <= 7 and (alone == alone[:, :1]).all()
    assert (dispatches.timed.reshape(96, 3) == alone | [True, False, False]).all()
    assert measures(timeline, Category.GPU_BATCH) == {Measure.TIMESTAMPS: 96 - chosen}

    kernels = {kernel.name: kernel for kernel in kernel_rows(timeline)}
    heavy = kernels["heavy"]
    assert (heavy.count, heavy.enclosed, heavy.first_ns) == (96, 96 - chosen, None)
    assert heavy.median_ns == np.median(dispatches.duration_ns.reshape(96, 3)[alone[:, 1], 1])
    assert heavy.median_ns > kernels["light"].median_ns
    assert_told(result, "timed_alone", count=3 * chosen)
    assert "No run of" not in notices(timeline)["enclosed"].message
    assert "serialised" not in notices(timeline)


def test_a_buffer_that_is_recorded_once_is_never_slowed_and_says_what_it_shares():
    result = record(NEWEST, case("faults", "overlapping", -40), **faulty(**MISSING))
    timeline = result.timeline
    assert measures(timeline) == {Measure.TIMESTAMPS: 40, Measure.ENCLOSED: 80}
    shared_ns = rows(timeline, Category.GPU_BATCH).duration_ns.sum()
    words = f"{format_time(shared_ns)}, or", "No run of heavy was", "--timing commands"
    assert_told(result, "enclosed", *words, count=80)


def test_a_device_with_a_clock_times_no_recording_alone():
    timeline = record(NEWEST, case("faults", "overlapping", 40, 1)).timeline
    assert measures(timeline) == {Measure.SHADER_CLOCK: 120} and not timeline.notices
