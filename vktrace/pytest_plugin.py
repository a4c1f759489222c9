"""`pytest --vktrace DIR` and the `vktrace_timeline` fixture. Each loads vktrace only if used."""

import hashlib
import os
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import vktrace

if TYPE_CHECKING:
    from vktrace.results import Timeline
    from vktrace.tracing.window import Window

_LONGEST_NAME = 150
_WRITTEN = "vktrace_trace"  # an attribute of a report, which reaches xdist's controller


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("vktrace").addoption(
        "--vktrace",
        metavar="DIR",
        help="keep a trace of each test that uses Vulkan in DIR, ready for `vktrace diff`",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may create a device as it is imported."""
    _enable_for_option(vars(early_config.known_args_namespace))


def pytest_configure(config: pytest.Config) -> None:
    _enable_for_option(vars(config.option))
    if folder := config.getoption("vktrace"):
        config.pluginmanager.register(_Keeper(config.invocation_params.dir / folder))


def _enable_for_option(options: dict[str, object]) -> None:
    # The workers of xdist would all join their controller's capture.
    if options.get("vktrace") and (
        not options.get("numprocesses") or "PYTEST_XDIST_WORKER" in os.environ
    ):
        try:
            vktrace.enable()
        except vktrace.VktraceError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_collection_finish(session: pytest.Session) -> None:
    """The fixture must not come after a wider one that creates the device."""
    if any("vktrace_timeline" in getattr(item, "fixturenames", ()) for item in session.items):
        vktrace.enable()


@pytest.fixture
def vktrace_timeline() -> Iterator[Callable[[], "Timeline"]]:
    """A function that gives the timeline of the test so far."""
    from vktrace.tracer import NO_DEVICE
    from vktrace.tracing.window import Window

    window = Window({})

    def timeline() -> "Timeline":
        capture = window.read()
        if not capture.reached_vulkan:
            raise vktrace.VktraceError(NO_DEVICE)
        return window.build(capture)

    yield timeline
    window.stop()
    window.close()


class _Keeper:
    """Each test has a subfolder, which gains a trace with each run."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"--vktrace cannot use {folder}: {error.strerror}. Name a folder."
            raise pytest.UsageError(message) from error
        self._folder = folder
        self._wrote = False
        self._count = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        from vktrace.tracing.window import Window

        window, failed, skipped = Window({}), True, False
        try:
            yield
            failed = False
        except pytest.skip.Exception:
            skipped = True
            raise
        finally:
            if not window.inherited:
                try:
                    window.stop()
                    if not skipped:
                        self._keep(item, window, failed)
                except (vktrace.VktraceError, OSError):
                    if not failed:
                        raise
                finally:
                    window.close()

    def _keep(self, item: pytest.Item, window: "Window", failed: bool) -> None:
        from vktrace.export.target import claim_unused_name
        from vktrace.tracer import losses_of
        from vktrace.tracing.window import has_work

        capture = window.read()
        if not has_work(capture):
            return
        timeline = window.build(capture, "The test failed." if failed else "")
        case = self._folder / _folder_name(item.nodeid)
        case.mkdir(exist_ok=True)
        path = claim_unused_name(str(case / "run"))
        try:
            timeline.save(path)
        except BaseException:
            path.unlink()
            raise
        self._wrote = True
        for loss in [] if failed else losses_of(timeline):
            item.warn(vktrace.VktraceWarning(loss))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        setattr(report, _WRITTEN, self._wrote)
        self._wrote = False
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._count += getattr(report, _WRITTEN, False)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        traces = f"{self._count} trace{'s' * (self._count != 1)}"
        terminalreporter.write_line(f"vktrace: wrote {traces} to {self._folder}")


def _folder_name(test_id: str) -> str:
    """Readable, the same on every run, and distinct for each test."""
    name = test_id.replace(".py::", "--", 1).replace("::", "--").replace("/", ".")
    plain = re.sub(r"^\.|[^A-Za-z0-9_.,=+\[\]-]", "_", name)[:_LONGEST_NAME]
    return f"{plain}-{hashlib.sha256(os.fsencode(test_id)).hexdigest()[:8]}"
