import http.client
import queue
import re
import socket
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support import timelines
from tests.support.browser import chromium
from tests.support.perfetto_sql import TOOLS
from tests.support.recording import eventually
from vktrace.errors import VktraceError
from vktrace.formats.write import write_trace
from vktrace.report.viewer import open_trace

AWKWARD_NAME = 'a <b>"run" & 100% #1?é'
COUNT_SLICES = """window.app?.trace && !app.isLoadingTrace && app.trace.engine
    .query("select count(*) as n from slice where name = 'blur'")
    .then((rows) => rows.firstRow({n: 0}).n)"""

LIST_ROWS = """window.app?.trace && !app.isLoadingTrace &&
    app.trace.workspace.flatTracksOrdered.map((row) => row.name).filter(Boolean)"""


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION"):
        monkeypatch.delenv(name, raising=False)


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ui():
    find = ["node", "-p", "require(process.argv[1]).ensure().root", TOOLS / "perfetto-dist.cjs"]
    root = subprocess.check_output(find, text=True).strip()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=root)) as server:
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


def test_one_click_opens_it_with_local_network_access_denied(trace, ui):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), QuietFiles) as local,
        vktrace_open(trace, ui) as link,
    ):
        threading.Thread(target=local.serve_forever, daemon=True).start()
        site, own = urlsplit(ui).port, urlsplit(link).port
        with chromium(site, own, local.server_port, public=[site]) as browser:
            for name in ("local-network-access", "loopback-network"):
                browser.send("Browser.setPermission", permission={"name": name}, setting="denied")
            relay = browser.visit(link)
            browser.wait_for(relay, "document.querySelector('button')?.onclick != null")
            button = "document.querySelector('button')"
            assert AWKWARD_NAME in browser.evaluate(relay, f"{button}.innerText")
            browser.evaluate(relay, f"{button}.click()")
            viewer = browser.find_tab(ui)
            assert browser.wait_for(viewer, COUNT_SLICES) == 7

            fetch = f"""fetch("http://127.0.0.1:{local.server_port}/absent", {{mode: "no-cors"}})
                .then(() => "allowed", () => "denied")"""
            assert [browser.evaluate(tab, fetch) for tab in (relay, viewer)] == [
                "allowed",
                "denied",
            ]
        local.shutdown()


@pytest.mark.parametrize("name", ["run.pftrace", "run.json"])
def test_the_gpus_rows_come_before_every_thread(name, ui, tmp_path):
    timeline = timelines.workload(50, 1)  # the host has more slices, which Perfetto ranks first
    write_trace(timeline, tmp_path / name)
    with (
        vktrace_open(tmp_path / name, ui) as link,
        chromium(urlsplit(ui).port, urlsplit(link).port) as browser,
    ):
        relay = browser.visit(link)
        browser.wait_for(relay, "document.querySelector('button')?.onclick != null")
        browser.evaluate(relay, "document.querySelector('button').click()")
        rows = browser.wait_for(browser.find_tab(ui), LIST_ROWS)
    firsts = [row.split()[0] for row in rows]
    assert firsts.index("commands") < firsts.index("python") < firsts.index("main")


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
        link = re.search(r"  (http\S+)", advice)[1]
        port, folder, url = urlsplit(link).port, urlsplit(link).path, f"{link}trace"
        assert f"ssh -N -L {port}:127.0.0.1:{port}" in advice and len(folder) > 20
        for path in ("/", "/trace", f"{folder}../other.pftrace"):
            assert get(url, path)[:2] == (404, None)
        for headers in {"Origin": ui}, {"Origin": "null"}, {"Host": "localhost"}:
            assert get(url, **headers)[:2] == (403, None)
        assert get(url) == (200, None, trace.read_bytes())
        served.result(30)
    socket.create_server(("127.0.0.1", port)).close()


def test_a_trace_in_a_zip_is_served_unpacked(trace, ui, tmp_path):
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(trace, "traces/run.pftrace")
        archive.writestr("log.txt", "ran")
    with vktrace_open(tmp_path / "artifact.zip", ui) as link:
        assert get(f"{link}trace") == (200, None, trace.read_bytes())


def test_the_browser_is_given_the_link_and_waiting_ends(trace, ui, tmp_path, monkeypatch):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.link"\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    code = "import sys, vktrace.report.viewer as v; v.open_trace(*sys.argv[1:], timeout_s=2)"
    done = subprocess.run([sys.executable, "-c", code, trace, ui], capture_output=True, text=True)
    assert "no browser fetched the trace in 2 s" in done.stderr
    assert "click the button" in done.stderr and "Ctrl-C gives up" in done.stderr
    link = tmp_path / "browser.link"
    assert f"  {eventually(lambda: link.exists() and link.read_text())}" in done.stderr


def test_bad_arguments_are_refused_at_once(trace, ui):
    with pytest.raises(VktraceError, match="No such file"):
        open_trace(trace.with_name("gone"), ui)
    for address in ("perfetto", "file:///ui", "http://", "http://127.0.0.1:port"):
        with pytest.raises(VktraceError, match="not the address of a Perfetto UI"):
            open_trace(trace, address)
