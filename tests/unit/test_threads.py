"""Work on threads is done once and in order, whenever Python begins to refuse them."""

import threading
from concurrent.futures import thread

import pytest

from vktrace.threads import Workers, in_parallel


def test_jobs_keep_their_order_when_python_begins_to_exit(monkeypatch):
    done, refused = [], threading.Event()

    def slowly(number):
        refused.wait()
        done.append(number)

    with Workers(1) as pool:
        for number in range(3):
            pool.submit(slowly, number)
        monkeypatch.setattr(thread, "_shutdown", True)
        threading.Timer(0.05, refused.set).start()
        pool.submit(done.append, 3)
    assert done == [0, 1, 2, 3]


@pytest.mark.parametrize("allowed", [0, 1])
def test_each_job_runs_once_when_the_system_has_no_more_threads(monkeypatch, allowed):
    done, start, starts = [], threading.Thread.start, iter(range(8))
    refused = threading.Event()

    def start_few(self):
        if next(starts) < allowed:
            return start(self)
        refused.set()
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", start_few)
    with Workers(4) as pool:
        for number in range(8):
            pool.submit(lambda number: refused.wait() and done.append(number), number)
    assert done == list(range(8))


def test_a_jobs_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, [1, 0, 2])
