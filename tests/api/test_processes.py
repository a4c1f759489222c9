"""Daemons, pools and devices that are older than the Tracer."""

import pytest

from tests.support.recording import eventually
from tests.support.scripts import host, kernel_runs

CLOSES_ALL = """
    step = span("step")(lambda: None)
    for _ in range(600):
        step()
    os.closerange(3, 256)
    files = [open(f"{number}.txt", "w", buffering=1) for number in range(16)]
    for number in range(2000):
        step()
        for file in files:
            print(number, file=file)
"""


def test_a_daemon_keeps_the_files_that_it_opens_after_closing_all(scripts):
    device = """
    subprocess.run([sys.executable, "-c", "import vktrace; vktrace.compute.Device()"])"""
    timeline = scripts.record(device + CLOSES_ALL, "--python")
    assert len(host(timeline)) == 2600
    lines = [len(path.read_text().split()) for path in scripts.folder.glob("*.txt")]
    assert lines == [2000] * 16


def test_vktrace_holds_no_descriptor_in_a_process_that_traces_itself(scripts):
    scripts.run("""
        from pathlib import Path
        def descriptors():
            targets = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
            return [target for target in targets if "pipe:" in target or "vktrace" in target]
        before = descriptors()
        with Tracer(timing="shader", python=True) as tracer:
            sequence = Rig().sequence(0)
            for _ in range(3000):
                with span("step"):
                    vktrace.counter("loss", 1)
            sequence.eval()
            assert descriptors() == before
        assert descriptors() == before and len(tracer.timeline.commands) == 1
    """)
    assert not scripts.captures()


def test_tracers_go_on_after_the_program_closes_all_descriptors(scripts):
    scripts.run("""
        vktrace.enable(timing="shader")
        os.closerange(3, 256)
        files = [open(f"{number}.txt", "w") for number in range(16)]
        other = [sys.executable, "-c", "import vktrace; vktrace.enable()"]
        subprocess.run(other, env={"TMPDIR": os.environ["TMPDIR"]}, check=True)  # tidies up
        with Tracer() as tracer:
            Rig().sequence(0).eval()
        assert tracer.timeline.commands.measure.tolist() == [vktrace.Measure.SHADER_CLOCK]
    """)
    assert [path.read_text() for path in scripts.folder.glob("*.txt")] == [""] * 16
    assert not scripts.captures()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_tracers_in_workers_leave_no_capture(scripts, method):
    scripts.run(f"""
        import multiprocessing
        def work(name):
            with Tracer(name):
                Rig().sequence(0).eval()

        def stay_busy():
            open("cue", "w").close()
            time.sleep(600)

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            worker = context.Process(target=work, args=["joined.pftrace"])
            worker.start(), worker.join()
            assert not [name for name in os.listdir(os.environ["TMPDIR"]) if "capture" in name]
            pool = context.Pool(1)
            pool.apply(work, ["killed.pftrace"])
            os.mkfifo("cue")
            pool.apply_async(stay_busy)  # so that it ends by a signal
            open("cue").read()
            pool.terminate()
    """)
    eventually(lambda: not scripts.captures())
    for name in "joined.pftrace", "killed.pftrace":
        assert len(kernel_runs(scripts.load(name))) == 1


def test_a_pool_older_than_the_tracer_is_named_if_it_uses_vulkan(scripts):
    scripts.run("""
        import multiprocessing, pytest
        rigs = []
        def work():
            rigs.append(Rig())
            rigs[-1].sequence(0).eval()
            return os.getpid()
        busy, idle = (multiprocessing.get_context("fork").Pool(1) for _ in range(2))
        with pytest.raises(vktrace.VktraceError, match="No Vulkan device.*pool.*older"), Tracer():
            pid = busy.apply(work)
        with pytest.warns(vktrace.VktraceWarning, match=rf"\\(pid {pid}\\) is older"):
            with Tracer("run.pftrace"):
                busy.apply(work), work()
                busy.terminate(), busy.join()
        assert notice_kinds(vktrace.load("run.pftrace")) == {"older_processes"}
        with Tracer() as later:
            work()
        assert not notice_kinds(later.timeline)
    """)


def test_a_driver_that_stays_mapped_is_no_older_device(scripts, stack):
    """As Debian 13's lavapipe does by itself."""
    source = """
        import ctypes
        old = vktrace.compute.Device()
        driver = next(line for line in open("/proc/self/maps") if "libvulkan_lvp" in line)
        ctypes.CDLL(driver.split()[-1])
        old.close()
        with Tracer() as tracer:
            new = vktrace.compute.Device()
            new.sequence().upload(new.empty(64)).eval()
        assert "older_device" not in {each.kind for each in tracer.timeline.notices}
    """
    scripts.run(source, stack=stack)


@pytest.mark.gpu
@pytest.mark.parametrize("keeps_it", [True, False])
def test_a_device_older_than_the_tracer_is_named(scripts, stack, keeps_it):
    source = f"""
        vktrace.devices()
        old = vktrace.compute.Device()
        if not {keeps_it}:
            old.close()
        with warnings.catch_warnings(record=True) as warned, Tracer() as tracer:
            warnings.simplefilter("always")
            new = vktrace.compute.Device()
            new.sequence().upload(new.empty(64)).eval()
        told = [each.message for each in tracer.timeline.notices if each.kind == "older_device"]
        assert len(told) == {int(keeps_it)}
        assert set(told) <= {{str(each.message) for each in warned}}
    """
    scripts.run(source, stack=stack)
