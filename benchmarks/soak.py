"""Whether `--last` stays flat: `python -m benchmarks.soak PATH/TO/llama-server MODEL`.

One client keeps the server busy over loopback. Each row gives the most that was seen in its share
of the run: the capture's disk, and the resident memory of `record` and of the server.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import typer

from benchmarks.report import print_table
from vktrace.capture.folder import CAPTURE_PREFIX, CaptureFolder

_ROWS = 10
_START_S = 300
_REQUEST = {"prompt": [5, 6, 7, 8, 9, 10], "n_predict": 10, "ignore_eos": True, "temperature": 0}


def main(llama_server: Path, model: Path, minutes: float = 30, last: str = "10s") -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "vktrace", "record", "--last", last]
        command += ["-o", f"{scratch}/run.pftrace", "--", str(llama_server), "-m", str(model)]
        command += ["--host", "127.0.0.1", "--port", str(port), "-t", "1", "--log-disable"]
        with subprocess.Popen(command, env=os.environ | {"TMPDIR": scratch}) as recorder:
            try:
                rows = _soak(recorder, Path(scratch), port, minutes * 60)
            finally:
                recorder.terminate()
    print_table(["minute", "tokens", "written, MB", "disk, MB", "record, MB", "server, MB"], rows)


def _soak(
    recorder: "subprocess.Popen[bytes]", scratch: Path, port: int, duration_s: float
) -> list[list[str]]:
    deadline_s = time.monotonic() + _START_S
    while not _generate(port):
        if recorder.poll() is not None or time.monotonic() > deadline_s:
            sys.exit("The server did not start.")
        time.sleep(0.5)
    capture = CaptureFolder(next(scratch.glob(f"{CAPTURE_PREFIX}*")))
    pids = recorder.pid, capture.control.program_pid
    rows, tokens, started_s = [], 0, time.monotonic()
    for row in range(1, _ROWS + 1):
        most_bytes, until_s = [0, 0, 0], row * duration_s / _ROWS
        while time.monotonic() - started_s < until_s:
            tokens += _generate(port) or sys.exit("The server stopped answering.")
            now_bytes = [disk_bytes(capture.path), *map(_resident_bytes, pids)]
            most_bytes = list(map(max, most_bytes, now_bytes))
        sizes = [f"{size / 1e6:.1f}" for size in (capture.control.used_bytes, *most_bytes)]
        rows.append([f"{until_s / 60:g}", f"{tokens:,}", *sizes])
        print(*rows[-1], file=sys.stderr)
    return rows


def _generate(port: int) -> int:
    """The tokens of one request, or 0 if the server is not ready."""
    url, body = f"http://127.0.0.1:{port}/completion", json.dumps(_REQUEST).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, body, timeout=600) as reply:
        return int(json.load(reply)["timings"]["predicted_n"])
    return 0


def disk_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def _resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


if __name__ == "__main__":
    typer.run(main)
