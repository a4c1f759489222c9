import struct

import pytest

from tests.spirv_shaders import FOLDER, assemble, build, compile_glsl, damaged
from vktrace.spirv.describe import MAX_IDENTIFIERS, Description, describe


def u32(value):
    return struct.pack("<I", value)


@pytest.mark.parametrize("version", ["1.0", "1.6"])
def test_local_size_follows_the_specialisation(version):
    code = build("specialised.comp", version)
    assert describe(code, "main", {}).local_size == (1, 2, 1)
    assert describe(code, "main", {0: u32(64), 7: u32(3)}).local_size == (64, 2, 3)
    assert describe(code, "main", {0: b"\x40"}).local_size == ()
    assert describe(code, "main", {0: u32(0)}).local_size == ()


def test_local_size_is_worked_out_or_left_empty():
    assert describe(build("size_by_id.spvasm", "1.6"), "main", {3: u32(32)}).local_size == (
        32,
        9,
        1,
    )
    text = (FOLDER / "size_by_id.spvasm").read_text()
    for height in ("SRem %quarter %one", "IAdd %height %one", "ISub %one %four"):
        code = assemble(text.replace("IAdd %quarter %one", height), "1.6")
        assert describe(code, "main", {}).local_size == ()


def test_each_entry_point_has_its_own_local_size():
    code = build("many_entries.spvasm")
    sizes = [describe(code, entry, {}).local_size for entry in ("main", "other", "absent")]
    assert sizes == [(2, 1, 1), (9, 2, 1), ()]


def test_constants_read_as_their_types():
    given = {0: u32(64), 1: struct.pack("<f", 0.1), 2: struct.pack("<i", -5), 3: u32(1), 99: u32(1)}
    assert describe(build("specialised.comp"), "main", given).constants == {
        "0": "64",
        "gain": "0.1",
        "bias": "-5",
        "doubled": "true",
    }


@pytest.mark.parametrize("flag", ["-g", "-gV", "-gVS"])
def test_source_file_comes_from_debug_information(flag):
    code = build(str(FOLDER / "plain.comp"), "1.3", flag)
    assert describe(code, "main", {}).source_file == "plain.comp"


def test_source_file_may_be_a_lone_string_but_never_a_placeholder():
    assert describe(build("reflected.spvasm"), "main", {}).source_file == "reduce.cl"
    assert describe(build("plain.comp"), "main", {}).source_file == ""
    from_stdin = compile_glsl((FOLDER / "plain.comp").read_text(), "-g")
    assert describe(from_stdin, "main", {}).source_file == ""


def test_identifiers_are_functions_and_resources():
    assert describe(build("plain.comp"), "main", {}).identifiers == ("scramble", "Data")
    assert describe(build("barriers.comp"), "main", {}).identifiers == ("partial", "Data")


def test_many_functions_leave_room_for_buffers():
    functions = "".join(f"void step{n}() {{ heights[{n}] = 1; }}" for n in range(20))
    calls = "".join(f"step{n}();" for n in range(20))
    head = "#version 450\nlayout(binding = 0) buffer Terrain { int heights[]; };"
    code = compile_glsl(f"{head}{functions}void main() {{ {calls} }}")
    identifiers = describe(code, "main", {}).identifiers
    assert len(identifiers) == MAX_IDENTIFIERS
    assert "Terrain" in identifiers


@pytest.mark.parametrize(
    "recipe",
    [("specialised.comp", "1.3", "-gVS"), ("specialised.comp",), ("size_by_id.spvasm", "1.6")],
)
def test_damage_never_raises(recipe):
    given = {spec_id: u32(4) for spec_id in range(8)}
    sizes = {len(describe(c, "main", given).local_size) for c in damaged(build(*recipe), 800, 2)}
    assert sizes == {0, 3}


@pytest.mark.parametrize("code", [b"", b"abc", bytes(400), u32(0x07230203) + bytes(400)])
def test_what_is_not_spirv_has_an_empty_description(code):
    assert describe(code, "main", {0: u32(1)}) == Description()
