"""`pytest --vktrace DIR` and the `vktrace_timeline` fixture, on a small suite of a user's."""

import json
import re
import sys

import pytest

import vktrace
from tests.support.harness import ROOT, VKTRACE
from tests.support.scripts import kernel_runs

CONFTEST = """
    import pytest
    RIG = Rig()  # before collection
    @pytest.fixture
    def rig():
        RIG.sequence(3).eval()
        return RIG
"""
SUITE = """
    import pytest

    @pytest.mark.parametrize("name", ["a/b", "a b", "x" * 300])
    def test_work(rig, name):
        rig.sequence(0, 1).eval().eval()

    def test_no_vulkan():
        pass

    def test_skips(rig):
        rig.sequence(0).eval()
        pytest.skip()
"""


def run_pytest(scripts, *options, status=0):
    """Loads the plugin by the name in pyproject.toml, so that it needs no installing."""
    plugin = re.search(r'pytest11\]\nvktrace = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
    command = [sys.executable, "-m", "pytest", "-p", plugin, *options]
    return scripts.command(*command, status=status, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout


def test_each_run_adds_one_trace_a_test_ready_for_diff(scripts):
    scripts.write(CONFTEST, "conftest.py")
    scripts.write(SUITE, "test_suite.py", prelude="")
    assert "wrote 3 traces" in run_pytest(scripts, "--vktrace", "base")
    assert "wrote 3 traces" in run_pytest(scripts, "--vktrace=base")
    assert "wrote 3 traces" in run_pytest(scripts, "-p", "xdist", "-n2", "--vktrace", "new")
    cases = sorted((scripts.folder / "base").iterdir())
    assert [len(list(case.iterdir())) for case in cases] == [2, 2, 2]
    for trace in scripts.folder.glob("*/*/*.pftrace"):
        assert len(kernel_runs(vktrace.load(trace))) == 4
    report = json.loads(scripts.command(*VKTRACE, "diff", "base", "new", "--json").stdout)
    assert sorted(report["cases"]) == [case.name for case in cases]
    assert not scripts.captures()


def test_a_test_keeps_its_subfolder_once_the_folder_exists(scripts, tmp_path_factory):
    scripts.write("def test_work():\n    Rig().sequence(0).eval()", "test_suite.py")
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "traces"
    for _ in range(2):
        run_pytest(scripts, "--vktrace", elsewhere)
    assert [len(list(case.iterdir())) for case in elsewhere.iterdir()] == [2]


def test_a_test_that_mocks_open_still_passes_and_is_traced(scripts):
    source = """
        from unittest.mock import mock_open
        def test_work(monkeypatch):
            Rig().sequence(0).eval()
            monkeypatch.setattr("builtins.open", mock_open(read_data="text"))
    """
    scripts.write(source, "test_suite.py")
    assert "wrote 1 trace" in run_pytest(scripts, "--vktrace", "out")


def test_a_failure_is_the_tests_own_and_its_trace_is_partial(scripts):
    scripts.write("def test_fails():\n    Rig().sequence(0).eval()\n    1 / 0", "test_suite.py")
    assert "ZeroDivisionError" in run_pytest(scripts, "--vktrace", "out", status=1)
    (trace,) = scripts.folder.glob("out/*/*")
    assert vktrace.load(trace).partial


def test_a_failed_unittest_case_or_subtest_leaves_a_partial_trace(scripts):
    source = """
        import pytest, unittest
        RIG = Rig()

        class Cases(unittest.TestCase):
            def setUp(self):
                RIG.sequence(0).eval()
            def test_bad_assertion(self):
                self.assertEqual(1, 2)
            def test_bad_error(self):
                1 / 0
            def test_bad_subtest(self):
                for number in range(3):
                    with self.subTest(number):
                        self.assertNotEqual(number, 1)
            @unittest.expectedFailure
            def test_bad_as_expected(self):
                1 / 0
            def test_good_subtests(self):
                for number in range(3):
                    with self.subTest(number):
                        self.assertLess(number, 3)
            def test_skipped(self):
                self.skipTest("all of it")

        def test_bad_fixture(subtests):
            RIG.sequence(0).eval()
            with subtests.test():
                1 / 0

        def test_good_after():
            RIG.sequence(0).eval()
    """
    scripts.write(source, "test_suite.py")
    run_pytest(scripts, "--vktrace", "out", status=1)
    partial = {
        re.search(r"test_(bad|good|skipped)\w*", trace.parent.name)[0]: vktrace.load(trace).partial
        for trace in scripts.folder.glob("out/*/*")
    }
    bad = ["assertion", "error", "subtest", "as_expected", "fixture"]
    good = {"test_good_subtests": False, "test_good_after": False}
    assert partial == {f"test_bad_{name}": True for name in bad} | good


@pytest.mark.parametrize("options", [[], ["--vktrace", "out"]])
def test_the_fixture_gives_a_test_its_own_timeline(scripts, options):
    source = """
        import pytest
        @pytest.fixture(scope="session")
        def sequence():
            return Rig().sequence(0).eval()

        def test_earlier(sequence):
            sequence.eval()

        def test_counts(sequence, vktrace_timeline):
            for count in 1, 2:
                sequence.eval()
                assert vktrace_timeline().summary().kernels[0].count == count
    """
    scripts.write(source, "test_suite.py")
    assert "2 passed" in run_pytest(scripts, *options)


def test_unused_it_loads_and_changes_nothing(scripts):
    source = """
        import os, sys
        def test_untouched():
            loaded = {name for name in sys.modules if "vktrace" in name}
            assert loaded == {"vktrace", "vktrace.api", "vktrace.api.pytest_plugin"}
            assert "VKTRACE_CAPTURE" not in os.environ
    """
    scripts.write(source, "test_suite.py", prelude="")
    assert "vktrace: " not in run_pytest(scripts)
    run_pytest(scripts, "--vktrace=test_suite.py", status=pytest.ExitCode.USAGE_ERROR)
