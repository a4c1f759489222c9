"""`pytest --vktrace DIR` and the `vktrace_timeline` fixture. Each loads vktrace only if used."""

from __future__ import annotations  # every pytest loads this module, however old

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

import vktrace

if TYPE_CHECKING:
    from vktrace.api.timeline import Timeline


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vktrace")
    group.addoption(
        "--vktrace",
        metavar="DIR",
        help="keep a trace of each test that uses Vulkan in DIR, ready for `vktrace diff`",
    )
    group.addoption(
        "--vktrace-inspect",
        action="store_true",
        help="count each kernel's work, for `vktrace diff --fail-on-more instructions`",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may create a device as it is imported."""
    _enable_for_option(vars(early_config.known_args_namespace))


def pytest_configure(config: pytest.Config) -> None:
    _enable_for_option(vars(config.option))
    if folder := config.getoption("vktrace"):
        from vktrace.api.keeper import Keeper

        config.pluginmanager.register(Keeper(config.invocation_params.dir / folder))


def _enable_for_option(options: dict[str, object]) -> None:
    # The workers of xdist would all join their controller's capture.
    inspect = bool(options.get("vktrace_inspect"))
    if (options.get("vktrace") or inspect) and (
        not options.get("numprocesses") or "PYTEST_XDIST_WORKER" in os.environ
    ):
        try:
            vktrace.enable(inspect=inspect or None)
        except vktrace.VktraceError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_collection_finish(session: pytest.Session) -> None:
    """The fixture must not come after a wider one that creates the device."""
    if any("vktrace_timeline" in getattr(item, "fixturenames", ()) for item in session.items):
        vktrace.enable()


@pytest.fixture
def vktrace_timeline() -> Iterator[Callable[[], Timeline]]:
    """A function that gives the timeline of the test so far."""
    from vktrace.api.losses import NO_DEVICE
    from vktrace.api.window import Window

    window = Window({})

    def timeline() -> Timeline:
        capture = window.read()
        if not capture.reached_vulkan:
            raise vktrace.VktraceError(NO_DEVICE)
        return window.build(capture)

    yield timeline
    window.stop()
    window.close()
