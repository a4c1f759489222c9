"""`record --save-shaders`, and the way from its files to names."""

import hashlib
import json

from tests.support.harness import VKTRACE
from tests.support.scripts import Scripts

PROGRAM = """
    rig = Rig()
    open("own.bin", "wb").write(rig.spirv)
    rig.sequence(0).eval()
"""


def test_saved_modules_are_the_programs_own_and_keep_the_users_changes(tmp_path):
    scripts, folder = Scripts(tmp_path), tmp_path / "new" / "spv"

    def record(*options):
        timeline = scripts.record(PROGRAM, "--save-shaders", folder, *options)
        return timeline.kernels[timeline.commands.kernel.max()]

    def files():
        return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.spv")}

    assert record("--timing", "shader").named_by == "hash"
    code = (tmp_path / "own.bin").read_bytes()
    name = f"{hashlib.sha256(code).hexdigest()[:12]}.spv"
    assert files() == {name: code} and "saved 1 shader module in" in scripts.last.stderr

    summary = scripts.command(
        *VKTRACE, "summary", "recorded.pftrace", "--shaders", folder, "--json"
    )
    told = json.loads(summary.stdout)
    assert [(k["module"], k["named_by"]) for k in told["kernels"] if k["hash"]] == [(name, "hash")]
    assert "shaders" not in {notice["kind"] for notice in told["notices"]}

    (folder / "mine").mkdir()
    (folder / name).rename(folder / "mine" / "increment.spv")
    assert record("--shaders", folder).name == "increment"
    assert files() == {"mine/increment.spv": code} and "held 1 already" in scripts.last.stderr

    (folder / "mine" / "increment.spv").unlink()
    (folder / name).write_bytes(b"edited")
    record()
    assert files() == {name: b"edited"}
