"""Headless Chromium that can reach only the loopback ports that a test names."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.recording import eventually

_PATIENCE_S = 120
_FLAGS = """--headless --no-first-run --no-proxy-server
--disable-background-networking --disable-component-update --disable-sync --disable-quic
--disable-extensions --disable-breakpad --disable-dev-shm-usage --window-size=1400,900"""


class Browser:
    def __init__(self, process):
        self._process, self._numbers, self._unread = process, itertools.count(1), b""

    def send(self, method, session=None, **params):
        message = {"id": next(self._numbers), "method": method, "params": params}
        message |= {"sessionId": session} if session else {}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                chunk = self._process.stdout.read(1 << 16)
                assert chunk, "Chromium exited"
                self._unread += chunk
            text, self._unread = self._unread.split(b"\0", 1)
            if (reply := json.loads(text)).get("id") == message["id"]:
                return reply.get("result", {})

    def visit(self, url):
        return self._attach(self.send("Target.createTarget", url=url)["targetId"])

    def find_tab(self, prefix):
        def matching():
            tabs = self.send("Target.getTargets")["targetInfos"]
            return [tab for tab in tabs if tab["type"] == "page" and tab["url"].startswith(prefix)]

        return self._attach(eventually(matching, _PATIENCE_S)[0]["targetId"])

    def _attach(self, target):
        return self.send("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

    def evaluate(self, tab, expression):
        options = {"awaitPromise": True, "returnByValue": True, "userGesture": True}
        reply = self.send("Runtime.evaluate", tab, expression=expression, **options)
        return reply.get("result", {}).get("value")

    def wait_for(self, tab, expression):
        return eventually(lambda: self.evaluate(tab, expression), _PATIENCE_S)


def chromium_command(profile, *ports):
    rules = [*(f"MAP 127.0.0.1:{port} 127.0.0.1:{port}" for port in ports), "MAP * ^NOTFOUND"]
    return [
        os.environ.get("CHROMIUM") or shutil.which("chromium") or "google-chrome",
        *_FLAGS.split(),
        f"--user-data-dir={profile}",
        f"--host-resolver-rules={', '.join(rules)}",
        *(["--no-sandbox"] if os.getuid() == 0 else []),
    ]


@contextmanager
def chromium(*ports, public=()):
    """It takes the ports in `public` for sites on the internet."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"),
            *chromium_command(profile, *ports),
            *("--remote-debugging-pipe", "--disable-gpu"),
            "--ip-address-space-overrides=" + ",".join(f"127.0.0.1:{n}=public" for n in public),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
