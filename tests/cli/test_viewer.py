import fcntl
import http.client
import queue
import re
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.support import timelines
from tests.support.browser import chromium
from tests.support.perfetto_sql import TOOLS
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.report.viewer import open_trace

AWKWARD_NAME = 'a <b>"run" & 100% #1?é'
COUNT_SLICES = """window.app?.trace && !app.isLoadingTrace && app.trace.engine
    .query("select count(*) as n from slice where name = 'blur'")
    .then((rows) => rows.firstRow({n: 0}).n)"""


@pytest.fixture(autouse=True)
def port_9001_to_ourselves(monkeypatch):
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION"):
        monkeypatch.delenv(name, raising=False)
    with (Path(tempfile.gettempdir()) / "vktrace-test-viewer.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class PerfettoFiles(SimpleHTTPRequestHandler):
    def end_headers(self):
        # The public site's rule, which this build of the UI lacks.
        allowed = "connect-src 'self' blob: data: http://127.0.0.1:9001"
        self.send_header("Content-Security-Policy", allowed)
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ui():
    find = ["node", "-p", "require(process.argv[1]).ensure().root", TOOLS / "perfetto-dist.cjs"]
    root = subprocess.check_output(find, text=True).strip()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PerfettoFiles, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / f"{AWKWARD_NAME}.pftrace"
    write_trace(timelines.showcase(), path)
    return path


@contextmanager
def vktrace_open(trace, ui):
    command = [sys.executable, "-m", "vktrace", "open", trace, "--ui", ui]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.strip() for line in process.stderr if line.startswith("  http"))
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_ui_fetches_the_trace_with_no_click(trace, ui):
    with vktrace_open(trace, ui) as link:
        assert link.startswith(f"{ui}/#!/?url=http://127.0.0.1:9001/"), "is port 9001 in use?"
        with chromium(urlsplit(ui).port, 9001) as browser:
            assert browser.wait_for(browser.visit(link), COUNT_SLICES) == 7


def test_with_port_9001_taken_one_click_opens_it(trace, ui):
    with (
        socket.create_server(("127.0.0.1", 9001)),
        vktrace_open(trace, ui) as link,
        chromium(urlsplit(ui).port, urlsplit(link).port) as browser,
    ):
        relay = browser.visit(link)
        browser.wait_for(relay, "document.querySelector('button')?.onclick != null")
        assert AWKWARD_NAME in browser.evaluate(relay, "document.querySelector('button').innerText")
        browser.evaluate(relay, "document.querySelector('button').click()")
        assert browser.wait_for(browser.find_tab(ui), COUNT_SLICES) == 7


def get(url, path=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request("GET", path or parts.path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()
    finally:
        connection.close()


def test_one_file_goes_to_one_origin_and_then_the_server_ends(trace, ui):
    said = queue.Queue()
    with ThreadPoolExecutor() as pool:
        served = pool.submit(open_trace, trace, ui, timeout_s=30, say=said.put)
        advice = said.get(timeout=30)
        assert "ssh -N -L 9001:127.0.0.1:9001" in advice
        url = unquote(re.search(r"url=(\S+)", advice)[1])
        folder = urlsplit(url).path.rpartition("/")[0]
        assert len(folder) > 20
        for path in ("/", f"{folder}/", f"{folder}/../other.pftrace"):
            assert get(url, path, Origin=ui)[:2] == (404, None)
        assert get(url)[:2] == (403, None)
        assert get(url, Origin="null")[:2] == (403, None)
        assert get(url, Origin=ui, Host="localhost")[:2] == (403, None)
        assert get(url, Origin=ui) == (200, ui, trace.read_bytes())
        served.result(30)
    socket.create_server(("127.0.0.1", 9001)).close()


def test_the_browser_is_given_the_link_and_waiting_ends(trace, ui, tmp_path, monkeypatch):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.link"\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    code = "import sys, vktrace.report.viewer as v; v.open_trace(*sys.argv[1:], timeout_s=2)"
    done = subprocess.run([sys.executable, "-c", code, trace, ui], capture_output=True, text=True)
    assert "no browser fetched the trace in 2 s" in done.stderr
    assert (tmp_path / "browser.link").read_text().startswith(f"{ui}/#!/?url=")


def test_bad_arguments_are_refused_at_once(trace, ui):
    with pytest.raises(VktraceError, match="No such file"):
        open_trace(trace.with_name("gone"), ui)
    for address in ("perfetto", "file:///ui", "http://", "http://127.0.0.1:port"):
        with pytest.raises(VktraceError, match="not the address of a Perfetto UI"):
            open_trace(trace, address)
