"""Finds the memory that each instruction reads or writes, and the binding that it belongs to."""

from collections.abc import Iterator
from typing import NamedTuple

from vktrace.spirv.counting.code import Code, Step, callbacks
from vktrace.spirv.grammar import Decoration, Glsl, Op, Storage
from vktrace.spirv.module import Words, text_of

BUFFER, IMAGE, POINTER, SHARED = "buffer", "image", "pointer", "shared"

CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
ATOMICS = {
    *range(Op.AtomicLoad, Op.AtomicXor + 1),
    *(Op.AtomicFAddEXT, Op.AtomicFMinEXT, Op.AtomicFMaxEXT),
}
MATRIX_LOADS = (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixLoadNV)
MATRIX_STORES = (Op.CooperativeMatrixStoreKHR, Op.CooperativeMatrixStoreNV)
TENSOR_ACCESSES = (Op.CooperativeMatrixLoadTensorNV, Op.CooperativeMatrixStoreTensorNV)
GATHERS = (Op.ImageGather, Op.ImageDrefGather)

_KINDS: dict[int, str] = {
    Storage.Uniform: BUFFER,
    Storage.StorageBuffer: BUFFER,
    Storage.Image: IMAGE,
    Storage.PhysicalStorageBuffer: POINTER,
    Storage.Workgroup: SHARED,
}
_LOADS = {Op.Load, Op.AtomicLoad, Op.CooperativeMatrixLoadTensorNV, *MATRIX_LOADS}
_STORES = {Op.Store, Op.CooperativeMatrixStoreTensorNV, *MATRIX_STORES}
_IMAGE_READS = range(Op.ImageSampleImplicitLod, Op.ImageRead + 1)
# Each gives another view of its first argument's binding, or an address made from that argument.
_SAME_BINDING = {Op.Load, Op.CopyObject, Op.SampledImage, Op.Image, Op.ImageTexelPointer}
_SAME_ADDRESS = {
    *(*CHAINS, Op.PtrAccessChain, Op.CopyObject, Op.Bitcast, Op.ConvertUToPtr, Op.ConvertPtrToU),
    *(Op.IAdd, Op.ISub, Op.Phi, Op.Load),
}


class Binding(NamedTuple):
    """Variables that share a descriptor are one binding. Pointers are told apart by `origin`."""

    kind: str
    set: int | None = None  # None if the code could mean any
    binding: int | None = None
    element: int | None = 0  # None if the code computes it
    length: int | None = None  # the constant that gives its array's length, if that matters
    origin: Words = ()


class Access(NamedTuple):
    binding: Binding
    name: str
    target: int  # the pointer or the image
    type: int  # of the value that moves
    reads: bool
    writes: bool


def accesses(code: Code, step: Step) -> Iterator[Access]:
    """Those of buffers, images and shared memory."""
    for target, type_id, reads, writes in _moves(code, step):
        op, operands = code.type_of(target)
        if kind := _KINDS.get(operands[0]) if op == Op.TypePointer else IMAGE:
            yield Access(*_binding(code, kind, target), target, type_id, reads, writes)


def decoded_access(code: Code, step: Step) -> Access | None:
    """The access of a tensor load that leaves the reading to a decode function."""
    decodes = step.op == Op.CooperativeMatrixLoadTensorNV and callbacks(step)
    return next(accesses(code, step), None) if decodes else None


def chain_of(code: Code, pointer: int) -> tuple[int, Words]:
    """The value that a pointer is reached from, and the indexes that lead to it."""
    indexes: Words = ()
    for _ in code.values:
        op, operands = code.values[pointer]
        if op not in (*CHAINS, Op.CopyObject):
            return pointer, indexes
        pointer, indexes = operands[2], operands[3:] + indexes
    raise ValueError("a pointer is made from itself")


def _moves(code: Code, step: Step) -> Iterator[tuple[int, int, bool, bool]]:
    op, operands, _, _ = step
    if op in _LOADS or op in _IMAGE_READS:
        yield operands[2], operands[0], True, False
    elif op in _STORES:
        yield operands[0], code.type_id(operands[1]), False, True
    elif op in (Op.AtomicStore, Op.ImageWrite):
        yield operands[0], code.type_id(operands[3 if op == Op.AtomicStore else 2]), False, True
    elif op in ATOMICS:
        yield operands[2], operands[0], True, True
    elif op == Op.CopyMemory:
        target, source = operands[:2]
        yield source, code.type_of(source).operands[1], True, False
        yield target, code.type_of(target).operands[1], False, True
    elif code.glsl_instruction(step) in (Glsl.Modf, Glsl.Frexp):
        yield operands[5], code.type_of(operands[5]).operands[1], False, True


def _binding(code: Code, kind: str, target: int) -> tuple[Binding, str]:
    if kind == SHARED:
        return Binding(SHARED), ""
    if kind == POINTER:
        return _pointer_origin(code, target)
    found = {_descriptor(code, kind, *root) for root in _roots(code, target)}
    return found.pop() if len(found) == 1 else (Binding(kind), "")


def _roots(code: Code, target: int) -> Iterator[tuple[int, Words]]:
    """The variables that a pointer or an image may come from, or else where the trail ends."""
    pending: list[tuple[int, Words]] = [(target, ())]
    seen = {target}
    while pending:
        value, later_indexes = pending.pop()
        value, indexes = chain_of(code, value)
        op, operands = code.values[value]
        if op != Op.FunctionParameter and op not in _SAME_BINDING:
            yield value, indexes + later_indexes
            continue
        sources = code.sources[value] if op == Op.FunctionParameter else operands[2:3]
        pending += [(each, indexes + later_indexes) for each in sources if each not in seen]
        seen.update(sources)


def _descriptor(code: Code, kind: str, variable: int, indexes: Words) -> tuple[Binding, str]:
    decorations = code.module.decorations.get(variable, {})
    if Decoration.Binding not in decorations:
        return Binding(kind), ""
    (set_,), (number,) = decorations[Decoration.DescriptorSet], decorations[Decoration.Binding]
    binding = Binding(kind, set_, number)
    op, operands = code.types[code.module.pointee(variable)]
    if op in (Op.TypeArray, Op.TypeRuntimeArray):
        element = code.literal(indexes[0]) if indexes else None
        length = operands[1] if op == Op.TypeArray and element is None else None
        binding = binding._replace(element=element, length=length)
    own, block, first_member = code.resource_names[variable]
    return binding, own or first_member or block


def _pointer_origin(code: Code, pointer: int) -> tuple[Binding, str]:
    """Follows an address back to the member of a block that it was read from, as far as it can.

    A wrong guess only lumps or splits pointers, since ranges come from the real addresses.
    """
    value, seen = pointer, set()
    while value not in seen:
        seen.add(value)
        op, operands = code.values[value]
        root, indexes = chain_of(code, value)
        root_op, root_operands = code.values[root]
        if root_op == Op.Variable and root_operands[2] not in (Storage.Function, Storage.Private):
            path = tuple(code.literal(index) or 0 for index in indexes)
            member = (code.module.pointee(root), *path[:1])
            names = [text_of(m[2:]) for m in code.module.by_op[Op.MemberName] if m[:2] == member]
            return Binding(POINTER, origin=(root, *path)), "".join(names[:1])
        if op in _SAME_ADDRESS:
            value = operands[2]
        elif code.sources[value]:
            value = code.sources[value][0]
    return Binding(POINTER, origin=(value,)), ""
