"""Compiles cases, and runs them under --inspect."""

from dataclasses import dataclass

from tests.counting.kernels import PRELUDE
from tests.spirv_shaders import run as run_tool
from tests.support import harness
from vktrace.api.timeline import Timeline, as_timeline

_TOOLS = harness.CACHE / "shader-tools" / "bin"  # Debian's are too old for cooperative matrices


def compile_case(case, path, *flags):
    source = path.with_suffix(".comp")
    source.write_text(PRELUDE + case.source + "\n")
    target = "vulkan1.3" if case.level else "vulkan1.2"
    tool = [_TOOLS / "glslc", f"--target-env={target}"]
    if "-gV" in flags:
        tool = [_TOOLS / "glslang", "-V", "--target-env", target]
    run_tool(*tool, *["-DTENSORS"] * (case.level == 2), *flags, source, "-o", path)
    return path.read_bytes()


@dataclass
class Inspected:
    timeline: Timeline

    def tally(self, name):
        commands = harness.rows(self.timeline)
        (tally,) = commands.tally[commands.name == self.timeline.strings.index(name)]
        assert tally >= 0, self.timeline.notices
        return tally

    def counts(self, name):
        tally = self.tally(name)
        return {count: int(v[tally]) for count, v in self.timeline.tallies.columns().items()}

    def bindings(self, name):
        table = self.timeline.tally_bindings
        table = table.take(table.tally == self.tally(name))
        figures = (table.bytes_read, table.bytes_written, table.start_byte, table.end_byte)
        return {int(b): tuple(int(f[row]) for f in figures) for row, b in enumerate(table.binding)}

    def lines(self, name, count):
        table = self.timeline.tally_lines
        table = table.take(table.tally == self.tally(name))
        pairs = zip(table.line.tolist(), getattr(table, count).tolist(), strict=True)
        return {line: amount for line, amount in pairs if amount}


def inspect(stack, folder, cases, flags_of=lambda name: ["-g"], **how):
    """Also checks that each kernel's results are those of an untraced run."""
    for name, case in cases.items():
        if not (folder / name).exists():
            compile_case(case, folder / name, *flags_of(name))
    listing = (f"{folder / n} {c.groups[0]} {c.groups[1]} {c.constant}\n" for n, c in cases.items())
    (folder / "list").write_text("".join(listing))
    command = harness.case("counted", "listed", max(case.level for case in cases.values()))
    env = {"KERNELS": str(folder / "list")}
    result = harness.record(stack, command, "--inspect", env=env, **how)
    assert result.facts == harness.run(stack, command, env=env, validate=False).facts
    return Inspected(as_timeline(result.timeline))
