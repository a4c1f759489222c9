"""What shader timing adds to creating a pipeline: `python -m benchmarks.rewrite`.

It asks the rewriter, as the layer does, for each shader that the three client programs create.
"""

import gc
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.report import print_table
from tests.support.clients import DISPATCHES, client
from tests.support.faults import capture
from tests.support.harness import SYSTEM
from tests.support.rewriter import request, send
from vktrace.capture import records
from vktrace.capture.reader import read_capture
from vktrace.spirv.service import RewriteService


def _requests(program: str, folder: Path) -> set[bytes]:
    (process,) = read_capture(capture(SYSTEM, client(program), folder)[1]).processes
    code = {id_: process.blob(blob) for blob, id_ in process[records.Module].tolist()}
    kernels = process[records.Kernel][["module", "entry_text"]].tolist()
    return {request(code[module], process.blob(entry)) for module, entry in kernels}


def _answer_ms(service: RewriteService, message: bytes) -> float:
    start = time.perf_counter()
    rewritten, answer = send(service.socket_path, message)
    assert rewritten, answer
    return (time.perf_counter() - start) * 1e3


def main() -> None:
    gc.freeze()  # the real rewriter has none of the test tools to collect
    rows = []
    with tempfile.TemporaryDirectory() as folder, RewriteService() as service:
        for program in DISPATCHES:
            messages = _requests(program, Path(folder))
            first, cached = ([_answer_ms(service, m) for m in messages] for _ in range(2))
            times_ms = (statistics.median(first), max(first), statistics.median(cached))
            largest = f"{max(map(len, messages)) / 1e3:.0f} kB"
            rows.append([program, str(len(messages)), largest, *(f"{t:.2f} ms" for t in times_ms)])
    print_table(["program", "shaders", "largest", "median", "slowest", "from the cache"], rows)


if __name__ == "__main__":
    main()
