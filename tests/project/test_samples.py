"""Every sample runs, and leaves the trace that it should."""

import sys
from collections import Counter

import nbformat
import pytest

from tests.support.harness import ROOT, check_order, rows
from tests.support.scripts import kernel_runs

SAMPLES = ROOT / "samples"
EXPECTED = {
    "with_kompute.py": {"double": 10, "root": 10},
    "with_wgpu.py": {"add_one": 10},
    "with_vulkan.py": {},
    "with_compute.py": {"scale by 16s": 10, "scale by 64s": 10, "scale by 128s": 10},
    "two_queues.py": {"add": 8},
    "workgroups.py": {"long": 3, "medium": 3, "short": 3, "uneven": 3},
}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.glob("*.py")))
def test_sample(scripts, stack, name):
    result = scripts.command(sys.executable, SAMPLES / name, stack=stack)
    assert result.stdout and "VktraceWarning" not in result.stderr
    (trace,) = scripts.folder.glob("*.pftrace")
    timeline = scripts.load(trace)
    assert Counter(kernel_runs(timeline)) == EXPECTED[name]
    assert len(timeline.commands) and not timeline.commands.lost.any()
    assert rows(timeline).timed.all()
    check_order(timeline)


def test_a_blocked_submission_has_its_submit_time_at_once(scripts, stack):
    source = f"""
        import runpy
        globals().update(runpy.run_path({str(SAMPLES / "with_vulkan.py")!r}))
        assert (blocked.state, blocked.start_ns, blocked.end_ns) == ("unfinished", None, None)
        assert before_ns <= blocked.submit_ns == finished.submit_ns < opened_ns - 50e6
        assert finished.submit_ns <= finished.start_ns <= finished.end_ns <= time.monotonic_ns()
        assert finished.start_ns >= opened_ns - tracer.timeline.devices[0].clock_error_ns
    """
    scripts.run(source, stack=stack)


def test_notebook(scripts):
    source = f"""
        import nbclient, nbformat
        notebook = nbformat.read({str(SAMPLES / "notebook.ipynb")!r}, 4)
        nbformat.write(nbclient.execute(notebook), "done.ipynb")
    """
    homes = dict.fromkeys(["IPYTHONDIR", "JUPYTER_DATA_DIR"], str(scripts.temporary))
    scripts.command(sys.executable, scripts.write(source, prelude=""), **homes)
    cells = nbformat.read(scripts.folder / "done.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ()) if "data" in output]
    timeline, frame = (output.data["text/html"] for output in outputs)
    assert "cosine" in timeline and "<table" in timeline and "<img" in timeline
    assert "cosine" in frame
    submissions = scripts.load("notebook.pftrace").list_submissions()
    assert [each.span for each in submissions] == ["iterate"] * 20
