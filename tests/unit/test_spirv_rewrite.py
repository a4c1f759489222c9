import re
from array import array

import pytest

from tests.spirv_shaders import (
    FOLDER,
    GLSL,
    VULKAN_FOR,
    assemble,
    build,
    compile_glsl,
    damaged,
    disassemble,
    validate,
)
from vktrace.capture.enums import Ability, Probe
from vktrace.spirv.describe import describe
from vktrace.spirv.rewrite import Declined, Room
from vktrace.spirv.rewrite import rewrite as rewrite_in


def rewrite(code, entry, offset, abilities, probe=Probe.WORKGROUPS):
    return rewrite_in(code, entry, Room(offset, offset + 8), probe, abilities).code


def pushing(members):
    return compile_glsl(
        f"""#version 450
        layout(constant_id = 0) const int length = 31;
        struct Padded {{ vec4 a; float b; }};
        layout(push_constant) uniform Push {{ float first; {members} }};
        layout(binding = 0) buffer Out {{ float result; }};
        void main() {{ result = first; }}"""
    )


@pytest.mark.parametrize("probe", [Probe.LEAN, Probe.WORKGROUPS])
@pytest.mark.parametrize("name", GLSL)
@pytest.mark.slow
def test_glsl_stays_valid_in_every_version(name, probe):
    abilities = {"1.0": Ability.UNIT_ID, "1.4": Ability.NARROW_CLOCK, "1.5": Ability.UNIT_ID}
    for version in ("1.0", "1.3", "1.4", "1.5", "1.6"):
        if name in ("subgroups.comp", "memory_model.comp") and version == "1.0":
            continue
        code = build(name, version)
        timed = rewrite(code, "main", 120, abilities.get(version, 0), probe)
        validate(timed, version)
        assert describe(timed, "main", {}).local_size == describe(code, "main", {}).local_size


@pytest.mark.parametrize("flag", ["-g", "-gV", "-gVS", "-Os"])
@pytest.mark.parametrize("name", ["barriers.comp", "push_layout.comp"])
def test_debug_and_optimised_builds_stay_valid(name, flag):
    validate(rewrite(build(name, "1.5", flag), "main", 248, 0), "1.5")


@pytest.mark.parametrize(
    ("name", "entry", "versions"),
    [
        ("shared_block.spvasm", "main", ["1.0", "1.1", "1.2", "1.3"]),
        ("many_entries.spvasm", "main", ["1.0"]),
        ("many_entries.spvasm", "twin", ["1.2"]),
        ("many_entries.spvasm", "other", ["1.3"]),
        ("size_by_id.spvasm", "main", ["1.6"]),
        ("reflected.spvasm", "main", VULKAN_FOR.keys() - {"1.6"}),
    ],
)
def test_unusual_modules_stay_valid(name, entry, versions):
    for version in versions:
        code = build(name, version)
        validate(code, version)
        timed = rewrite(code, entry, 120, Ability.UNIT_ID)
        validate(timed, version)
        assert describe(timed, entry, {}).local_size == describe(code, entry, {}).local_size != ()


def test_nothing_is_asked_of_the_device_beyond_what_the_layer_enables():
    def capabilities(code):
        return set(re.findall(r"OpCapability (\w+)", disassemble(code)))

    code = build("memory_model.comp", "1.5")
    timed = rewrite(code, "main", 120, 0)
    assert capabilities(timed) - capabilities(code) == {
        "GroupNonUniform",
        "Int64",
        "Int64Atomics",
        "PhysicalStorageBufferAddresses",
        "ShaderClockKHR",
    }
    assert "Barrier" not in disassemble(timed)


def test_a_built_in_is_not_declared_twice():
    assert disassemble(rewrite(build("built_ins.comp"), "main", 120, 0)).count("BuiltIn") == 4
    timed = rewrite(build("own_unit.comp"), "main", 120, Ability.UNIT_ID)
    assert disassemble(timed).count("BuiltIn SMIDNV") == 1


@pytest.mark.parametrize(
    ("members", "used_bytes"),
    [
        ("float rest[29];", 120),
        ("float rest[30];", 124),
        ("float rest[length];", 128),
        ("layout(offset = 96) Padded padded;", 128),
        ("layout(offset = 64) mat4x3 columns;", 128),
        ("layout(offset = 64, row_major) mat4x3 rows;", 112),
        ("layout(offset = 112) vec3 last;", 124),
    ],
)
def test_the_address_never_overlaps_the_shaders_push_constants(members, used_bytes):
    code = pushing(members)
    validate(rewrite(code, "main", used_bytes + -used_bytes % 8, 0))
    with pytest.raises(Declined, match=f"its {used_bytes} bytes"):
        rewrite(code, "main", (used_bytes - 1) // 8 * 8, 0)


def reading(members, expression):
    return compile_glsl(
        f"""#version 450
        layout(constant_id = 0) const int length = 2;
        layout(push_constant) uniform Push {{ {members} }};
        layout(binding = 0) buffer Out {{ float result; int index; }};
        void main() {{ result = float({expression}); }}"""
    )


@pytest.mark.parametrize(
    ("members", "expression", "offsets"),
    [
        ("uint few;", "few", (120, 124)),
        ("uint most[31];", "most[30] + most[29]", (112, 124)),
        ("uint all[32];", "all[31]", (116, 120)),
        ("float a; int b, c; uint rest[29];", "b + rest[index]", (0, 8)),
        ("uvec4 v[8];", "v[7].w + v[7].y + v[7].x + v[6][index]", (92, 120)),
        ("uint all[32];", "all[index]", None),
        ("uint spare, rest[31];", "rest[index]", None),
        ("mat4 m[2];", "m[0][0].x", None),
        ("uint grows[length];", "grows[index]", None),
    ],
)
def test_a_full_range_lends_only_words_that_the_shader_never_reads(members, expression, offsets):
    arguments = reading(members, expression), "main", Room(0, 128, added=False), Probe.LEAN, 0
    if offsets:
        timed = rewrite_in(*arguments)
        validate(timed.code)
        assert timed.address_offsets == offsets
    else:
        with pytest.raises(Declined, match=r"push.constant"):
            rewrite_in(*arguments)


def test_only_the_entrys_own_push_block_needs_room():
    with pytest.raises(Declined, match="its 124 bytes"):
        rewrite(build("many_entries.spvasm"), "full", 120, 0)


def test_a_pointer_to_the_whole_push_block_is_declined():
    text = (FOLDER / "shared_block.spvasm").read_text()
    copy = "%copy = OpCopyObject %push_Pair %push\n%whole = OpLoad %Pair %copy"
    with pytest.raises(Declined, match="whole push-constant block"):
        rewrite(assemble(text.replace("%whole = OpLoad %Pair %push", copy)), "main", 120, 0)


def test_what_cannot_be_handled_is_declined_with_a_reason():
    code = build("plain.comp")
    for arguments, reason in [
        ((code, "absent", 120), "no compute entry point"),
        ((code[:4] + bytes([0, 7, 1, 0]) + code[8:], "main", 120), "version"),
        ((rewrite(code, "main", 120, 0), "main", 120), "its 128 bytes"),
        ((b"", "main", 120), "damaged"),
        ((b"#version 450\nvoid main() {}\n", "main", 120), "damaged"),
    ]:
        with pytest.raises(Declined, match=reason):
            rewrite(*arguments, 0)


def test_byte_order_does_not_matter():
    code = build("push_layout.comp")
    swapped = array("I", code)
    swapped.byteswap()
    assert rewrite(swapped.tobytes(), "main", 120, 0) == rewrite(code, "main", 120, 0)


@pytest.mark.parametrize("name", ["push_layout.comp", "specialised.comp", "shared_block.spvasm"])
def test_damage_raises_nothing_but_declined(name):
    declined = 0
    for code in damaged(build(name), 300, seed=1):
        try:
            assert len(rewrite(code, "main", 120, Ability.UNIT_ID)) > len(code)
        except Declined:
            declined += 1
    assert 0 < declined < 300
