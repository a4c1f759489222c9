"""The part of the pytest plugin that keeps a trace of each test."""

import hashlib
import os
import re
from collections.abc import Generator
from pathlib import Path

import pytest

from vktrace.api.losses import VktraceWarning, losses_of
from vktrace.api.window import Window, has_work
from vktrace.errors import VktraceError
from vktrace.formats.target import claim_unused_name
from vktrace.units import plural

_LONGEST_NAME = 150
_WRITTEN = "vktrace_trace"  # an attribute of a report, which reaches xdist's controller


class Keeper:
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
        self._subtest_failed = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        window, failed, skipped = Window({}), True, False
        self._subtest_failed = False
        try:
            yield
            # A unittest case raises nothing: pytest's item gathers what it would have raised.
            raised = [each.type for each in getattr(item, "_excinfo", None) or ()]
            failed = self._subtest_failed or any(k is not pytest.skip.Exception for k in raised)
            skipped = bool(raised) and not failed
        except pytest.skip.Exception:
            skipped = not self._subtest_failed
            raise
        finally:
            if not window.inherited:
                try:
                    window.stop(wait=not failed)
                    if not skipped:
                        self._keep(item, window, failed)
                except (VktraceError, OSError):
                    if not failed:
                        raise
                finally:
                    window.close()

    def _keep(self, item: pytest.Item, window: Window, failed: bool) -> None:
        capture = window.read()
        if not has_work(capture):
            return
        timeline = window.build(capture, "The test failed." if failed else "")
        case = self._folder / _folder_name(_test_id(item))
        case.mkdir(exist_ok=True)
        with claim_unused_name(str(case / "run")) as path:
            timeline.save(path)
        self._wrote = True
        for loss in [] if failed else losses_of(timeline):
            item.warn(VktraceWarning(loss))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        setattr(report, _WRITTEN, self._wrote)
        self._wrote = False
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A report that comes while a test is running is a subtest's."""
        self._subtest_failed |= report.failed or hasattr(report, "wasxfail")
        self._count += getattr(report, _WRITTEN, False)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        traces = plural(self._count, "trace")
        terminalreporter.write_line(f"vktrace: wrote {traces} to {self._folder}")


def _test_id(item: pytest.Item) -> str:
    """pytest takes the DIR of `--vktrace DIR` for a test path once it exists, and may then choose
    another root. So without a configuration file, a test goes by its path from where pytest ran."""
    config = item.config
    home = config.invocation_params.dir
    if config.inipath or not item.path.is_relative_to(home):
        return item.nodeid
    return f"{item.path.relative_to(home)}::{item.nodeid.partition('::')[2]}"


def _folder_name(test_id: str) -> str:
    """Readable, the same on every run, and distinct for each test."""
    name = test_id.replace(".py::", "--", 1).replace("::", "--").replace("/", ".")
    plain = re.sub(r"^\.|[^A-Za-z0-9_.,=+\[\]-]", "_", name)[:_LONGEST_NAME]
    return f"{plain}-{hashlib.sha256(os.fsencode(test_id)).hexdigest()[:8]}"
