"""What one run of an instruction adds to each count, under one specialisation."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from vktrace.spirv.constants import Sizes
from vktrace.spirv.counting.code import Code, Step
from vktrace.spirv.counting.memory import ATOMICS, GATHERS, IMAGE, Access
from vktrace.spirv.grammar import Glsl, Op, Scope
from vktrace.spirv.module import DAMAGE

_MATRICES = (Op.TypeCooperativeMatrixKHR, Op.TypeCooperativeMatrixNV)
_FLOPS_BY_BITS = {8: "float16_flops", 16: "float16_flops", 32: "float32_flops", 64: "float64_flops"}
FLOP_COUNTS = ("float16_flops", "float32_flops", "float64_flops", "matrix_flops")

# For each component of the result.
_FLOPS: dict[int, int] = {
    **dict.fromkeys((Op.FAdd, Op.FSub, Op.FMul, Op.AtomicFAddEXT), 1),
    **dict.fromkeys((Op.VectorTimesScalar, Op.MatrixTimesScalar, Op.OuterProduct), 1),
    **dict.fromkeys((Op.GroupFAdd, Op.GroupNonUniformFAdd, Op.GroupNonUniformFMul), 1),
    Op.FmaKHR: 2,
}
_DIVISIONS = (Op.FDiv, Op.FRem, Op.FMod)
# The operand whose length is that of each dot product.
_DOT_OPERANDS: dict[int, int] = {
    Op.VectorTimesMatrix: 2,
    Op.MatrixTimesVector: 3,
    Op.MatrixTimesMatrix: 2,
    Op.Dot: 2,
}
_PACKED_DOT_LENGTH = 4

# Flops and special operations by GLSL's own formulas, given the first argument's length.
_GLSL_COSTS: dict[int, Callable[[int], tuple[int | None, int]]] = {
    **dict.fromkeys((Glsl.Radians, Glsl.Degrees), lambda n: (n, 0)),
    **dict.fromkeys(range(Glsl.Sin, Glsl.InverseSqrt + 1), lambda n: (0, n)),
    **dict.fromkeys((Glsl.Determinant, Glsl.MatrixInverse, Glsl.Refract), lambda n: (None, 1)),
    Glsl.FMix: lambda n: (3 * n, 0),
    Glsl.SmoothStep: lambda n: (6 * n, n),
    Glsl.Fma: lambda n: (2 * n, 0),
    Glsl.Length: lambda n: (2 * n - 1, 1),
    Glsl.Distance: lambda n: (3 * n - 1, 1),
    Glsl.Cross: lambda n: (9, 0),
    Glsl.Normalize: lambda n: (3 * n - 1, 1),
    Glsl.FaceForward: lambda n: (2 * n - 1, 0),
    Glsl.Reflect: lambda n: (4 * n, 0),
}

# By the number of SPIR-V's image format. The first is Unknown.
_TEXEL_BYTES = (
    *(0, 16, 8, 4, 4, 4, 8, 4, 4, 2, 8, 4, 4, 2, 2, 1, 8, 4, 2, 2, 1),  # floating and normalised
    *(16, 8, 4, 4, 8, 4, 2, 2, 1),  # signed
    *(16, 8, 4, 4, 4, 8, 4, 2, 2, 1),  # unsigned
    *(8, 8),
)
_GATHERED_TEXELS = 4
_ADDRESS_BYTES = 8


class Amount(NamedTuple):
    """So much for each invocation, subgroup or workgroup that runs an instruction."""

    size: int | None  # None if it is not known
    scope: int = Scope.Invocation

    def times(self, factor: int | None) -> "Amount":
        size = None if self.size is None or factor is None else self.size * factor
        return Amount(size, self.scope)


class Costs:
    def __init__(self, code: Code, sizes: Sizes) -> None:
        self._code, self._sizes = code, sizes

    def size(self, constant: int) -> int | None:
        try:
            return self._sizes.scalar(constant)
        except DAMAGE:
            return None

    def of_step(self, step: Step) -> Iterator[tuple[str, Amount]]:
        """All but instructions and bytes, by the name of the count."""
        code, op, operands = self._code, step.op, step.operands
        if op in ATOMICS:
            yield "atomics", Amount(1)
        if op in _FLOPS:
            yield self._flops_count(operands[0]), self._components(operands[0]).times(_FLOPS[op])
        elif op in _DIVISIONS:
            yield "special_ops", self._components(operands[0])
        elif op in _DOT_OPERANDS:
            length = code.type_of(operands[_DOT_OPERANDS[op]]).operands[1]
            flops = self._components(operands[0]).times(2 * length - 1)
            yield self._flops_count(operands[0]), flops
        elif Op.SDot <= op <= Op.SUDotAccSat:
            shape = code.type_of(operands[2])
            length = shape.operands[1] if shape.op == Op.TypeVector else _PACKED_DOT_LENGTH
            yield "dot_integer_ops", Amount(2 * length)
        elif op in (Op.CooperativeMatrixMulAddKHR, Op.CooperativeMatrixMulAddNV):
            component, _, _, depth, *_ = code.type_of(operands[2]).operands
            floating = code.types[component].op == Op.TypeFloat
            products = self._components(operands[0]).times(self.size(depth))
            yield "matrix_flops" if floating else "matrix_integer_ops", products.times(2)
        elif op == Op.ControlBarrier and self.size(operands[0]) != Scope.Subgroup:
            yield "workgroup_barriers", Amount(1, Scope.Workgroup)
        elif cost := _GLSL_COSTS.get(code.glsl_instruction(step) or 0):
            glsl_flops, special = cost(self._components(code.type_id(operands[4])).size or 1)
            yield self._flops_count(operands[0]), Amount(glsl_flops)
            yield "special_ops", Amount(special)

    def bytes_of(self, step: Step, access: Access) -> Amount:
        texels = _GATHERED_TEXELS if step.op in GATHERS else 1
        if access.binding.kind == IMAGE and (texel_bytes := self._texel_bytes(access.target)):
            return Amount(texels * texel_bytes)
        return self._bytes(access.type).times(texels)

    def _texel_bytes(self, image: int) -> int:
        """0 unless the shader declares its format."""
        op, operands = self._code.type_of(image)
        if op == Op.TypeSampledImage:
            op, operands = self._code.types[operands[0]]
        return _TEXEL_BYTES[operands[6]] if op == Op.TypeImage else 0

    def _flops_count(self, type_id: int) -> str:
        op, operands = self._code.types[type_id]
        return _FLOPS_BY_BITS[operands[0]] if op == Op.TypeFloat else self._flops_count(operands[0])

    def _components(self, type_id: int) -> Amount:
        return self._measure(type_id, lambda _: 1)

    def _bytes(self, type_id: int) -> Amount:
        return self._measure(type_id, lambda scalar_bytes: scalar_bytes)

    def _measure(self, type_id: int, of_scalar: Callable[[int], int]) -> Amount:
        """A sum over a type's scalars, which leaves its padding out."""
        op, operands = self._code.types[type_id]
        if op in (Op.TypeInt, Op.TypeFloat):
            return Amount(of_scalar(operands[0] // 8))
        if op in (Op.TypeBool, Op.TypePointer):  # only shared memory holds booleans, as words
            return Amount(of_scalar(_ADDRESS_BYTES if op == Op.TypePointer else 4))
        if op == Op.TypeStruct:
            sizes = [self._measure(member, of_scalar).size for member in operands]
            return Amount(None if None in sizes else sum(filter(None, sizes)))
        element = self._measure(operands[0], of_scalar)
        if op in _MATRICES:
            scope, rows, columns = map(self.size, operands[1:4])
            whole = element.times(rows).times(columns)
            return Amount(whole.size, scope) if scope else Amount(None)
        return element.times(self.size(operands[1]) if op == Op.TypeArray else operands[1])
