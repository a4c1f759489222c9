"""The counting rewriter on its own: the flow that it solves, and the code that it writes."""

import random
from collections import Counter

import numpy as np
import pytest

from tests.spirv_shaders import GLSL, build, compile_glsl, damaged, disassemble, validate
from vktrace.capture.enums import Probe
from vktrace.columns import ABSENT
from vktrace.spirv.counting.code import Block, Function
from vktrace.spirv.counting.decode import decode
from vktrace.spirv.counting.flow import runs_of_blocks
from vktrace.spirv.counting.plan import Plan
from vktrace.spirv.module import Module
from vktrace.spirv.rewrite import Declined, Room, rewrite


def counting(code, entry="main"):
    return rewrite(code, entry, Room(248, 256), Probe.COUNTING, 0).code


@pytest.mark.parametrize("seed", range(40))
def test_the_counted_blocks_settle_every_other_in_any_graph(seed):
    rng = random.Random(seed)
    size = rng.randrange(1, 30)
    function = Function(0)
    for label in range(size):  # the first successor leads onwards, so that every walk ends
        onwards = [rng.randrange(label + 1, size)] if label + 1 < size else []
        anywhere = [rng.randrange(1, size) for _ in range(rng.randrange(3) * len(onwards))]
        function.blocks[label] = Block(successors=(*onwards, *anywhere) * (rng.random() < 0.9))
    visits = Counter()
    for _ in range(50):
        successors = (0,)
        while successors:
            label = rng.choice(successors)
            visits[label] += 1
            successors = function.blocks[label].successors
    runs = runs_of_blocks(function)
    solved = {label: sum(sign * visits[each] for each, sign in runs[label]) for label in runs}
    assert +Counter(solved) == visits
    decisions = sum(max(len(function.blocks[label].successors) - 1, 0) for label in runs)
    assert len({each for terms in runs.values() for each, _ in terms}) <= decisions + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", GLSL)
def test_glsl_stays_valid(name):
    for version, *flags in ("1.3",), ("1.4", "-Os"), ("1.6", "-g"):
        validate(counting(build(name, version, *flags)), version)


@pytest.mark.parametrize("name", ["barriers.comp", "push_layout.comp"])
def test_non_semantic_debug_information_stays_valid(name):
    validate(counting(build(name, "1.5", "-gVS")), "1.5")


def test_a_module_of_the_first_version_stays_valid_and_asks_for_no_clock():
    code = counting(build("many_entries.spvasm", "1.0"))
    validate(code)
    assert "clock" not in disassemble(code).lower()


def test_an_instruction_of_unknown_cost_declines_the_kernel():
    source = """#version 460
        #extension GL_EXT_ray_query : require
        layout(binding = 0) buffer Out { uint hit; };
        void main() { rayQueryEXT ray; hit = uint(rayQueryProceedEXT(ray)); }"""
    with pytest.raises(Declined, match="cannot be counted"):
        counting(compile_glsl(source, "--target-env=vulkan1.2"))


@pytest.mark.parametrize(
    ("call", "texels"),
    [("textureLod(picture, vec2(0), 0)", 1), ("textureGather(picture, vec2(0))", 4)],
)
def test_a_sampled_image_has_bytes_but_no_distinct_ones(call, texels):
    code = compile_glsl(f"""#version 460
        layout(binding = 0) uniform sampler2D picture;
        shared vec4 kept;
        void main() {{ kept = {call}; }}""")
    module = Module(code)
    plan = Plan(module, module.entry_points[0].function)
    slots = np.zeros((1, plan.row_words), np.uint64)
    slots[0, list(plan.counter_words.values())] = 10
    totals = decode(code, "main", {}, slots).totals
    assert totals["bytes_read"] == 10 * texels * 16 and totals["bytes_distinct"] == ABSENT


@pytest.mark.parametrize("name", ["barriers.comp", "push_layout.comp"])
def test_damage_raises_nothing_but_declined(name):
    declined = 0
    for code in damaged(build(name, "1.5", "-gV"), 150, seed=1):
        try:
            assert len(counting(code)) > len(code)
        except Declined:
            declined += 1
    assert 0 < declined < 150
