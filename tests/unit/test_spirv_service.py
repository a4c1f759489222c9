import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.spirv_shaders import build
from tests.support.recording import eventually
from tests.support.rewriter import connect, request, send
from vktrace.capture.enums import Probe
from vktrace.capture.messages import RewriteRequest
from vktrace.spirv import service as service_module
from vktrace.spirv.rewrite import Rewritten, Room, rewrite
from vktrace.spirv.service import RewriteService, SpawnedService


def expected(code, push_offset=120):
    return 1, rewrite(code, "main", Room(push_offset, push_offset + 8), Probe.LEAN, 0).code


@pytest.fixture
def code():
    return build("plain.comp")


@pytest.fixture
def path():
    with RewriteService() as service:
        yield service.socket_path


def test_requests_from_many_threads_each_get_their_own_answer(path, code):
    offsets = [120, 248] * 20
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda offset: send(path, request(code, push_offset=offset)), offsets)
        assert list(replies) == [expected(code, offset) for offset in offsets]


def test_bad_requests_do_not_stop_the_service(path, code):
    assert send(path, request(b"junk")) == (0, b"its SPIR-V is damaged")
    assert b"no compute entry point" in send(path, request(code, entry=b"\xff"))[1]
    assert (
        b"over 64 MiB" in send(path, bytes(RewriteRequest(entry_bytes=4, code_bytes=0xFFFFFFFF)))[1]
    )
    for length in (0, 3, 40, None):
        with connect(path) as hasty:
            hasty.sendall(request(code)[:length])
    with connect(path):  # and says nothing
        assert send(path, request(code)) == expected(code)


def test_the_cache_keeps_what_was_used_last(path, code, monkeypatch):
    made = []

    def count(code, entry, room, probe, abilities):
        made.append(room.offset)
        return Rewritten(code, (0, 4), 0)

    monkeypatch.setattr(service_module, "rewrite", count)
    monkeypatch.setattr(service_module, "CACHE_BYTES", 5 * len(code))
    for offset in (8, 16, 8, 24, 8, 16):
        send(path, request(code, push_offset=offset))
    assert made == [8, 16, 24, 16]


def test_the_socket_is_secret_short_and_removed(tmp_path, monkeypatch, code):
    deep = tmp_path / ("x" * 120)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with RewriteService() as service:
        folder = Path(service.socket_path).parent
        assert len(service.socket_path) < 108
        assert folder.stat().st_mode & 0o777 == 0o711
        assert Path(service.socket_path).name not in Path("/proc/net/unix").read_text()
        assert send(service.socket_path, request(code)) == expected(code)
    assert not folder.exists()


def test_a_spawned_service_answers_until_closed(code):
    service = SpawnedService()
    assert send(service.socket_path, request(code)) == expected(code)
    service.close()
    service.close()
    assert not Path(service.socket_path).parent.exists()


def test_a_spawned_service_ends_with_its_parent_though_a_fork_lives_on():
    program = """if True:
        import os, sys
        from vktrace.spirv.service import SpawnedService
        service = SpawnedService()
        if os.fork() == 0:
            service.close()
            print(service.socket_path, "numpy" in sys.modules, flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        path, imported_numpy = parent.stdout.readline().split()
        assert imported_numpy == "False"
        assert send(path, request(b""))[0] == 0
        parent.kill()
        eventually(lambda: not Path(path).parent.exists())
