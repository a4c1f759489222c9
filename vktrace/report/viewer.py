"""Shows a trace in the Perfetto UI, which fetches it from a short-lived server on loopback."""

import html
import os
import secrets
import shutil
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, urlsplit

from vktrace.errors import VktraceError
from vktrace.text import printable

PUBLIC_UI = "https://ui.perfetto.dev"
_HOST = "127.0.0.1"
_PORT = 9001  # the only local port from which Perfetto's content security policy lets it fetch
_TIMEOUT_S = 600.0

# From any other port, a page of our own fetches the trace and posts it to the UI.
_RELAY_PAGE = """<!doctype html><meta charset="utf-8"><title>vktrace</title>
<body style="font: 16px system-ui; margin: 3em">
<button style="font: inherit; padding: 1em" data-ui="{ui}" data-title="{title}"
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
    def __init__(self, port: int, trace: Path, ui: str) -> None:
        super().__init__((_HOST, port), _Handler)
        self.trace, self.ui = trace, ui
        self.host = f"{_HOST}:{self.server_port}"
        self.folder = f"/{secrets.token_urlsafe(16)}/"
        self.delivered = threading.Event()
        if port:
            self.trace_path = self.folder + quote(trace.name, safe="", errors="replace")
            fetched = quote(f"http://{self.host}{self.trace_path}", safe=":/")
            self.link = f"{ui}#!/?url={fetched}"
        else:
            self.trace_path = f"{self.folder}trace"
            self.link = f"http://{self.host}{self.folder}"
        self.relays = not port


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        server = self.server
        if not self._admitted():
            return
        if self.path == server.trace_path:
            try:
                with server.trace.open("rb") as file:
                    self._begin("application/octet-stream", os.fstat(file.fileno()).st_size)
                    shutil.copyfileobj(file, self.wfile)
            except OSError:
                return  # the tab was closed; the link still works
            server.delivered.set()
        elif server.relays and self.path == server.folder:
            title = html.escape(printable(server.trace.name))
            page = _RELAY_PAGE.format(ui=html.escape(server.ui), title=title)
            body = page.encode(errors="replace")
            self._begin("text/html", len(body))
            self.wfile.write(body)

    def do_OPTIONS(self) -> None:
        if self._admitted():
            self._begin("text/plain", 0)

    def _admitted(self) -> bool:
        server = self.server
        paths = (server.trace_path, server.folder) if server.relays else (server.trace_path,)
        # A page's request to its own origin, as the relay's is, names no origin.
        origin = None if server.relays else _origin(server.ui)
        if self.path not in paths:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif self.headers["Host"] != server.host or self.headers["Origin"] != origin:
            self.send_error(HTTPStatus.FORBIDDEN)
        else:
            return True
        return False

    def _begin(self, content_type: str, length: int) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        if not self.server.relays:
            self.send_header("Access-Control-Allow-Origin", _origin(self.server.ui))
            self.send_header("Access-Control-Allow-Private-Network", "true")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def _origin(ui: str) -> str:
    """As a browser writes it."""
    try:
        parts = urlsplit(ui)
        default_port = {"http": 80, "https": 443}.get(parts.scheme)
        if default_port and parts.hostname and parts.port != 0:
            host = parts.netloc.rpartition("@")[2].lower().removesuffix(f":{default_port}")
            return f"{parts.scheme}://{host}"
    except ValueError:
        pass
    raise VktraceError(f"{ui!r} is not the address of a Perfetto UI; write one like {PUBLIC_UI}")


def _start_browser(link: str) -> None:
    # Some browsers return only when closed, and by then the trace must have been served.
    threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


def _has_browser() -> bool:
    if not os.environ.get("BROWSER"):
        on_screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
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
    _origin(ui)
    ui = urlsplit(ui)._replace(fragment="", path=urlsplit(ui).path or "/").geturl()
    try:
        trace.open("rb").close()
    except OSError as error:
        raise VktraceError(f"cannot read {shown}: {error.strerror}") from error
    try:
        server = _Server(_PORT, trace, ui)
    except OSError:
        server = _Server(0, trace, ui)
        say(f"Port {_PORT} is taken, so opening the trace takes one click.")
    by_hand = f'open {ui} and give "Open trace file" the file {shown}'
    with server:
        if _has_browser():
            say(f"Opening {shown}. If no tab appears, visit\n  {server.link}")
            _start_browser(server.link)
        else:
            port = server.server_port
            say(
                f"There is no browser to start here. From another machine, first run there\n"
                f"  ssh -N -L {port}:{_HOST}:{port} THIS_MACHINE\n"
                f"then visit\n  {server.link}\n"
                f"Or {by_hand}.\nWaiting for the browser; Ctrl-C gives up."
            )
        server.timeout = 0.05
        deadline = time.monotonic() + timeout_s
        while not server.delivered.is_set():
            if time.monotonic() > deadline:
                raise VktraceError(f"no browser fetched the trace in {timeout_s:g} s; {by_hand}")
            server.handle_request()
