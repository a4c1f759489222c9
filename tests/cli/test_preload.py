"""What `vktrace record` imports while its program starts."""

import subprocess
import sys

import pytest

_RECORDER = """
import sys
from pathlib import Path
from vktrace.capture import records
from vktrace.capture.folder import HEADER_FILE, PROCESS_PREFIX, CaptureFolder
from vktrace.capture.options import Options
from vktrace.record.preload import MODULES, Preloader

folder = CaptureFolder.create(Path(sys.argv[1]), "capture-", Options())
(process := folder.path / f"{PROCESS_PREFIX}7").mkdir()
(process / HEADER_FILE).write_bytes(records.Process(open_devices=int(sys.argv[2])))
folder.control.program_pid = 7
Preloader(folder)._thread.join()
print(sum(name in sys.modules for name in MODULES) / len(MODULES))
"""


@pytest.mark.parametrize(("open_devices", "imported_share"), [(0, 1), (1, 0)])
def test_it_works_only_until_the_program_has_a_device(tmp_path, open_devices, imported_share):
    command = [sys.executable, "-c", _RECORDER, tmp_path, str(open_devices)]
    assert float(subprocess.check_output(command)) == imported_share
