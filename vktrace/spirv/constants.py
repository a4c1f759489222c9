"""The values of a module's constants under one specialisation."""

import operator
import struct
from collections.abc import Callable, Mapping

from vktrace.spirv.grammar import Decoration, Op
from vktrace.spirv.module import Module

_ARITHMETIC: dict[int, Callable[..., int]] = {
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.UDiv: operator.floordiv,
    Op.SDiv: operator.floordiv,
    Op.UMod: operator.mod,
    Op.SMod: operator.mod,
    Op.ShiftLeftLogical: lambda value, bits: value << min(bits, 64),
    Op.ShiftRightLogical: operator.rshift,
    Op.BitwiseOr: operator.or_,
    Op.BitwiseAnd: operator.and_,
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.UGreaterThan: operator.gt,
    Op.SGreaterThan: operator.gt,
    Op.ULessThan: operator.lt,
    Op.SLessThan: operator.lt,
    Op.UGreaterThanEqual: operator.ge,
    Op.SGreaterThanEqual: operator.ge,
    Op.ULessThanEqual: operator.le,
    Op.SLessThanEqual: operator.le,
    Op.LogicalAnd: operator.and_,
    Op.LogicalOr: operator.or_,
    Op.Select: lambda condition, chosen, other: chosen if condition else other,
}
_SIZES = range(1 << 31)  # here signed and unsigned arithmetic agree
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Sizes:
    """Works out the constants that give sizes. Any other raises one of DAMAGE."""

    def __init__(self, module: Module, specialised: Mapping[int, bytes]) -> None:
        self._module = module
        self._specialised = specialised
        self._known: dict[int, int] = {}

    def scalar(self, constant: int) -> int:
        if constant not in self._known:
            value = int(self._evaluate(constant))
            if value not in _SIZES:
                raise ValueError("not a size")
            self._known[constant] = value
        return self._known[constant]

    def parts(self, composite: int) -> tuple[int, ...]:
        op, operands = self._module.by_id[composite]
        if op not in (Op.ConstantComposite, Op.SpecConstantComposite):
            raise ValueError("not a composite")
        return operands[2:]

    def _evaluate(self, constant: int) -> int:
        op, (type_id, _, *operands) = self._module.by_id[constant]
        spec_id = self._module.decorations.get(constant, {}).get(Decoration.SpecId)
        if spec_id and spec_id[0] in self._specialised:
            raw = self._specialised[spec_id[0]]
            if len(raw) != _size_bytes(self._module, type_id):
                raise ValueError("a specialisation of the wrong size")
            return int.from_bytes(raw, "little")
        if op in (Op.Constant, Op.SpecConstant) and not any(operands[1:]):
            return operands[0]
        if op in (Op.ConstantTrue, Op.SpecConstantTrue):
            return 1
        if op in (Op.ConstantFalse, Op.SpecConstantFalse):
            return 0
        if op != Op.SpecConstantOp or _size_bytes(self._module, type_id) < 4:
            raise ValueError("not a size")
        operation, *inputs = operands
        if operation == Op.CompositeExtract:
            composite, index = inputs
            return self.scalar(self.parts(composite)[index])
        if len(inputs) != (3 if operation == Op.Select else 2):
            raise ValueError("not arithmetic")
        return _ARITHMETIC[operation](*map(self.scalar, inputs))


def _size_bytes(module: Module, type_id: int) -> int:
    op, operands = module.by_id[type_id]
    return 4 if op == Op.TypeBool else operands[1] // 8


def value_text(module: Module, constant: int, raw: bytes) -> str:
    """A specialisation as its constant's type reads it, or else as its bytes."""
    type_id = module.by_id[constant].operands[0]
    op, operands = module.by_id[type_id]
    if len(raw) == _size_bytes(module, type_id):
        if op == Op.TypeBool:
            return "true" if any(raw) else "false"
        if op == Op.TypeInt:
            return str(int.from_bytes(raw, "little", signed=bool(operands[2])))
        # A third operand names an encoding other than IEEE's.
        if op == Op.TypeFloat and len(operands) == 2:
            return _float_text(raw)
    return "0x" + raw[::-1].hex()


def _float_text(raw: bytes) -> str:
    """The fewest digits that give the same bits."""
    layout = _FLOAT_FORMATS[len(raw)]
    (value,) = struct.unpack(layout, raw)
    for digits in range(1, 17):
        short = float(f"{value:.{digits}g}")
        try:
            if struct.pack(layout, short) == raw:
                return repr(short)
        except OverflowError:
            continue
    return repr(value)
