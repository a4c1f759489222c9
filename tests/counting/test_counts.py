"""What --inspect counts, against values that were worked out without it."""

from dataclasses import replace

import pytest

from tests.counting.generator import GROUPS, Shader
from tests.counting.kernels import CASES, TENSOR_PRODUCT, Case, matrix_product
from tests.counting.running import inspect
from tests.spirv_shaders import assemble

# Lanes with an odd index run a loop of three turns. Its header has 2 instructions, its body 2.
LOOP = """
    OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %index
    OpExecutionMode %main LocalSize 64 1 1
    OpDecorate %index BuiltIn LocalInvocationIndex
    %void = OpTypeVoid
    %bool = OpTypeBool
    %uint = OpTypeInt 32 0
    %function = OpTypeFunction %void
    %input = OpTypePointer Input %uint
    %index = OpVariable %input Input
    %zero = OpConstant %uint 0
    %one = OpConstant %uint 1
    %three = OpConstant %uint 3
    %main = OpFunction %void None %function
    %entry = OpLabel
    %lane = OpLoad %uint %index
    %bit = OpBitwiseAnd %uint %lane %one
    %turns = OpIMul %uint %bit %three
    OpBranch %header
    %header = OpLabel
    %done = OpPhi %uint %zero %entry %next %body
    %more = OpULessThan %bool %done %turns
    OpLoopMerge %exit %body None
    OpBranchConditional %more %body %exit
    %body = OpLabel
    %next = OpIAdd %uint %done %one
    OpBranch %header
    %exit = OpLabel
    OpReturn
    OpFunctionEnd
"""


def differences(inspected, cases):
    found = {}
    for name, case in cases.items():
        counts, bindings = inspected.counts(name), inspected.bindings(name)
        for key, expected in (case.counts | case.bindings).items():
            if (counted := (counts | bindings)[key]) != expected:
                found[name, key] = f"{counted} for {expected}"
    return found


@pytest.mark.gpu
def test_counts_equal_the_worked_out_values(stack, tmp_path):
    cases = {name: case for name, case in CASES.items() if not case.level}
    assert not differences(inspect(stack, tmp_path, cases), cases)


@pytest.mark.gpu
@pytest.mark.newest
def test_halves_dot_products_and_cooperative_matrices(stack, tmp_path):
    cases = {name: case for name, case in CASES.items() if case.level}
    subgroup_size = inspect(stack, tmp_path, cases).counts(*cases)["subgroup_size"]
    side = 16 if subgroup_size >= 32 else 8  # a GPU's matrices, or lavapipe's
    cases["matrices"] = matrix_product(side, max(32 // subgroup_size, 1))
    assert not differences(inspect(stack, tmp_path, cases), cases)


@pytest.mark.gpu_only
def test_tensors_and_their_decode_functions(stack, tmp_path):
    cases = {"tensors": TENSOR_PRODUCT}
    assert not differences(inspect(stack, tmp_path, cases), cases)


@pytest.mark.gpu
def test_instructions_and_the_lanes_that_ran_them(stack, tmp_path):
    (tmp_path / "loop").write_bytes(assemble(LOOP, "1.0"))
    counts = inspect(stack, tmp_path, {"loop": Case("", (5, 1))}).counts("loop")
    every_lane, odd_lanes = 4 + 2 + 1, 3 * (2 + 2)
    assert counts["instructions"] == 320 * every_lane + 160 * odd_lanes
    assert counts["lane_slots"] == 320 * (every_lane + odd_lanes)


@pytest.mark.gpu_only
def test_a_subgroups_sum_may_pass_32_bits(stack, tmp_path):
    turns = 150_000_000
    source = f"""SIZE(32, 1) void main() {{
        float x = a[I];
        for (uint left = {turns} + n[0]; left > 0; left--) x = x + 1;
        y[I] = x;
    }}"""
    assert inspect(stack, tmp_path, {"long": Case(source)}).counts("long")["flops"] == 32 * turns


@pytest.mark.gpu
def test_random_shaders_agree_with_their_model(stack, tmp_path):
    """A third each have OpLine, non-semantic lines, and the optimiser's control flow."""
    shaders = {f"seed{seed}": Shader(seed) for seed in range(12)}
    builds = ("-g", "-g" if stack.gpu else "-gV", "-O")  # a GPU machine may have only glslc
    flags = {name: [builds[number % 3]] for number, name in enumerate(shaders)}
    cases = {name: shader.case() for name, shader in shaders.items()}
    inspected = inspect(stack, tmp_path, cases, flags.get)
    for name, shader in shaders.items():
        work, counts, bindings = shader.work(), inspected.counts(name), inspected.bindings(name)
        assert counts["invocations"] == GROUPS * shader.size
        assert counts["bytes_written"] == 4 * len(work.writes)
        assert counts["instructions"] <= counts["lane_slots"]
        if flags[name] == ["-O"]:  # which drops reads and sums that nothing uses
            continue
        assert inspected.lines(name, "flops") == work.flops, name
        assert counts["flops"] == work.flops.total()
        if reads := work.reads:
            assert bindings[0] == (4 * len(reads), 0, 4 * min(reads), 4 * max(reads) + 4)


def test_a_dispatch_of_no_workgroups_counts_nothing(stack, tmp_path):
    counts = inspect(stack, tmp_path, {"none": replace(CASES["saxpy"], groups=(0, 1))}).counts(
        "none"
    )
    assert counts["instructions"] == counts["bytes_distinct"] == counts["invocations"] == 0
