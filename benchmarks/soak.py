"""Whether `--last` stays flat: `python -m benchmarks.soak PATH/TO/llama-server MODEL`.

One client keeps the server busy over loopback. Each row gives the most that was seen in its share
of the run: the capture's disk, and the resident memory of `record` and of the server. First
the server runs untraced for one such share, to show its own memory.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from benchmarks.report import print_table
from benchmarks.rounds import under_vktrace
from vktrace.capture.folder import CaptureFolder
from vktrace.record.running import find_running

_ROWS = 10
_START_S = 300
_REQUEST = {"prompt": [5, 6, 7, 8, 9, 10], "n_predict": 10, "ignore_eos": True, "temperature": 0}


def main(llama_server: Path, model: Path, minutes: float = 30, last: str = "10s") -> None:
    server = [str(llama_server), "-m", str(model), "-t", "1", "--log-disable"]
    row_s = minutes * 60 / _ROWS
    with _serving(server) as (process, port):
        tokens, (own_bytes,) = _keep_busy(port, row_s, lambda: [_resident_bytes(process.pid)])
    print(f"Untraced: {tokens:,} tokens in {row_s / 60:g} minutes, and {own_bytes / 1e6:.1f} MB.")
    with tempfile.TemporaryDirectory() as scratch:
        recorder = under_vktrace(f"--last {last} -o {scratch}/run.pftrace").before
        with _serving([*recorder, *server], TMPDIR=scratch) as (process, port):
            rows = _soak(process.pid, port, row_s)
    print_table(["minute", "tokens", "written, MB", "disk, MB", "record, MB", "server, MB"], rows)


@contextmanager
def _serving(
    command: list[str], **variables: str
) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """Gives the process and its port, once it has answered."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            deadline_s = time.monotonic() + _START_S
            while not _generate(port):
                if process.poll() is not None or time.monotonic() > deadline_s:
                    sys.exit("The server did not start.")
                time.sleep(0.5)
            yield process, port
        finally:
            process.terminate()


def _soak(recorder_pid: int, port: int, row_s: float) -> list[list[str]]:
    capture = CaptureFolder(find_running(recorder_pid).capture)
    pids = recorder_pid, capture.control.program_pid
    rows = []
    for row in range(1, _ROWS + 1):
        tokens, most_bytes = _keep_busy(
            port, row_s, lambda: [disk_bytes(capture.path), *map(_resident_bytes, pids)]
        )
        sizes = [f"{size / 1e6:.1f}" for size in (capture.control.used_bytes, *most_bytes)]
        rows.append([f"{row * row_s / 60:g}", f"{tokens:,}", *sizes])
        print(*rows[-1], file=sys.stderr)
    return rows


def _keep_busy(port: int, time_s: float, sample: Callable[[], list[int]]) -> tuple[int, list[int]]:
    """The tokens made, and the most of each figure, which is sampled after every request."""
    tokens, most, until_s = 0, sample(), time.monotonic() + time_s
    while time.monotonic() < until_s:
        tokens += _generate(port) or sys.exit("The server stopped answering.")
        most = list(map(max, most, sample()))
    return tokens, most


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
