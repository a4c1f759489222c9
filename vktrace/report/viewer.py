"""Shows a trace in the Perfetto UI, through a page from a short-lived server on loopback.

A browser lets a public site fetch from loopback only with the user's consent. So the page fetches
the trace from its own origin, and posts it to the UI.
"""

import html
import os
import secrets
import shutil
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from vktrace.errors import VktraceError
from vktrace.formats.stored.read import open_trace_file
from vktrace.text import printable

PUBLIC_UI = "https://ui.perfetto.dev"
_HOST = "127.0.0.1"
_TIMEOUT_S = 600.0

_RELAY_PAGE = """<!doctype html><meta charset="utf-8"><title>vktrace</title>
<body style="font: 16px system-ui; margin: 3em">
<button autofocus style="font: inherit; padding: 1em" data-ui="{ui}" data-title="{title}"
 >Open {title} in Perfetto</button><p></p>
<script>
const button = document.querySelector("button"), {{ui, title}} = button.dataset;
const origin = new URL(ui).origin, say = (text) => document.querySelector("p").textContent = text;
button.onclick = () => {{
  const viewer = window.open(ui);
  if (!viewer) return say("The browser blocked the new tab. Allow pop-ups, and click again.");
  const timer = setInterval(() => viewer.postMessage("PING", origin), 100);
  window.onmessage = async (event) => {{
    if (event.source !== viewer || event.data !== "PONG") return;
    window.onmessage = null;
    clearInterval(timer);
    button.disabled = true;
    const buffer = await (await fetch("trace")).arrayBuffer();
    viewer.postMessage({{perfetto: {{buffer, title}}}}, origin, [buffer]);
    say("The trace is in the other tab. You can close this one.");
  }};
}};
</script>"""


class _Server(ThreadingHTTPServer):
    def __init__(self, trace: Path, ui: str) -> None:
        super().__init__((_HOST, 0), _Handler)
        self.trace, self.ui = trace, ui
        self.page_path = f"/{secrets.token_urlsafe(16)}/"
        self.link = f"http://{_HOST}:{self.server_port}{self.page_path}"
        self.delivered = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        server = self.server
        if self.path not in (server.page_path, f"{server.page_path}trace"):
            self.send_error(HTTPStatus.NOT_FOUND)
        # A page's request to its own origin names no origin.
        elif self.headers["Host"] != urlsplit(server.link).netloc or self.headers["Origin"]:
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path == server.page_path:
            self._send_page()
        else:
            self._send_trace()

    def _send_page(self) -> None:
        title = html.escape(printable(self.server.trace.name))
        page = _RELAY_PAGE.format(ui=html.escape(self.server.ui), title=title)
        body = page.encode(errors="replace")
        self._begin("text/html", len(body))
        self.wfile.write(body)

    def _send_trace(self) -> None:
        # If the tab is closed meanwhile, the link still works.
        with suppress(VktraceError), open_trace_file(self.server.trace) as file:
            self._begin("application/octet-stream", file.seek(0, os.SEEK_END))
            file.seek(0)
            shutil.copyfileobj(file, self.wfile)
            self.server.delivered.set()

    def _begin(self, content_type: str, length: int) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def _checked_address(ui: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(ui)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(fragment="", path=parts.path or "/").geturl()
    raise VktraceError(f"{ui!r} is not the address of a Perfetto UI; write one like {PUBLIC_UI}")


def _start_browser(link: str) -> None:
    # Some browsers return only when closed, and by then the trace must have been served.
    threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


def _has_browser() -> bool:
    if not os.environ.get("BROWSER"):
        display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        on_screen = display or sys.platform in ("darwin", "win32")
        if not on_screen or os.environ.get("SSH_CONNECTION"):
            return False
    try:
        webbrowser.get()
    except webbrowser.Error:
        return False
    return True


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def open_trace(
    path: Path | str,
    ui: str = PUBLIC_UI,
    *,
    timeout_s: float = _TIMEOUT_S,
    say: Callable[[str], None] = _to_stderr,
) -> None:
    """Show a trace in the Perfetto UI, and return once the browser has it. Nothing is uploaded."""
    trace, shown = Path(path), printable(str(path))
    ui = _checked_address(ui)
    with open_trace_file(trace):
        pass  # better to fail now than in the browser
    by_hand = f'open {ui} and give "Open trace file" the file {shown}'
    with _Server(trace, ui) as server:
        if _has_browser():
            say(f"To see {shown}, click the button in the new tab, or at\n  {server.link}")
            _start_browser(server.link)
        else:
            port = server.server_port
            say(
                f"There is no browser to start here. From another machine, first run there\n"
                f"  ssh -N -L {port}:{_HOST}:{port} THIS_MACHINE\n"
                f"then visit\n  {server.link}\n"
                f"Or {by_hand}."
            )
        say("Waiting for the browser; Ctrl-C gives up.")
        server.timeout = 0.05
        deadline = time.monotonic() + timeout_s
        while not server.delivered.is_set():
            if time.monotonic() > deadline:
                raise VktraceError(f"no browser fetched the trace in {timeout_s:g} s; {by_hand}")
            server.handle_request()
