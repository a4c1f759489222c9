"""What every probe is made of. A probe is assembly text that is woven into an entry point.

It leaves times in its dispatch's slot, whose words are zero until then. Each is written by an
atomic maximum whose result is unused, so that no workgroup waits for one. Names that the text does
not define are given by `rewrite`.
"""

from vktrace.capture.slot_sizes import SLOT_TAG_MASK
from vktrace.spirv.grammar import Scope
from vktrace.spirv.weave import ProbeCode

WORD_BYTES = 8
ALL_ONES = (1 << 64) - 1

NARROW_BITS = 32

# A GPU begins a grid at its origin, so only the workgroups this near to it need note a start.
_FIRST_GROUPS = 8


def probe_code(slot: str, prepare: str, start: str, end: str, before_end: str = "") -> ProbeCode:
    """What stands before the shader's own code, and before each of its returns.

    `slot` comes from `read_slot`. Every invocation runs `prepare`, which says in %may_start whether
    its workgroup's first invocation runs `start`. Every one runs `before_end`, and then one of each
    subgroup runs `end`. With an address of zero, none runs `start` or `end`.
    """
    head = f"""
        Branch %begin
        %begin = Label
        {slot}
        {prepare}

        {load_built_in("invocation", "%u32")}
        %leads = IEqual %bool %invocation u32:0
        %leads_start = LogicalAnd %bool %leads %may_start
        %starts = LogicalAnd %bool %has_slot %leads_start
        SelectionMerge %run 0
        BranchConditional %starts %start %run
        %start = Label
        {start}
        Branch %run
        %run = Label
    """
    tail = f"""
        {before_end}
        ; Invocations that leave the shader together elect one. If they leave apart, each set does.
        %elected = GroupNonUniformElect %bool u32:{Scope.Subgroup:d}
        %ends = LogicalAnd %bool %has_slot %elected
        SelectionMerge %done 0
        BranchConditional %ends %end %done
        %end = Label
        {end}
        Branch %done
        %done = Label
    """
    return ProbeCode(head, tail)


def read_slot(load_address: str, tag_mask: int = SLOT_TAG_MASK) -> str:
    """Defines the address %slot, %slot_tag from its low bits, and whether the kernel %has_slot.

    `load_address` defines the 32-bit %address_low and %address_high.
    """
    return f"""
        {load_address}
        %slot_tag = BitwiseAnd %u32 %address_low u32:{tag_mask}
        %slot_low = BitwiseXor %u32 %address_low %slot_tag
        %slot_halves = CompositeConstruct %u32x2 %slot_low %address_high
        %slot = Bitcast %u64 %slot_halves
        %address_bits = BitwiseOr %u32 %address_low %address_high
        %has_slot = INotEqual %bool %address_bits u32:0
    """


def may_be_first(any_order: bool) -> str:
    """Defines %group_x, %group_y and %group_z, and whether this workgroup %may_be_first."""
    near_origin = f"""
        %group_xy = BitwiseOr %u32 %group_x %group_y
        %group_xyz = BitwiseOr %u32 %group_xy %group_z
        %may_be_first = ULessThan %bool %group_xyz u32:{_FIRST_GROUPS}
    """
    return f"""
        {load_built_in("group", "%u32x3")}
        %group_x = CompositeExtract %u32 %group 0
        %group_y = CompositeExtract %u32 %group 1
        %group_z = CompositeExtract %u32 %group 2
        {"%may_be_first = CopyObject %bool %true" if any_order else near_origin}
    """


def read_clock(name: str, latest_word: int | None) -> str:
    """Defines %<name>_time. A narrow clock needs a word of the slot for its latest reading.

    A narrow reading is counted on from that one, so that it does not wrap. The first is lifted
    above 2**32, so that it is never zero. If the clock wraps between two readings that both came
    first, they end up too far apart to fit their timestamps, and are not believed.
    """
    if latest_word is None:
        return f"%{name}_time = ReadClockKHR %u64 u32:{Scope.Device:d}"
    return f"""
        {_point_at("@_latest", "%slot", latest_word)}
        %@_seen = AtomicLoad %u64 %@_latest_pointer %scope u32:0
        %@_tick = ReadClockKHR %u64 u32:{Scope.Device:d}
        %@_is_first = IEqual %bool %@_seen u64:0
        %@_known = Select %u64 %@_is_first u64:{1 << NARROW_BITS} %@_seen
        %@_ahead = ISub %u64 %@_tick %@_known
        %@_step = BitwiseAnd %u64 %@_ahead u64:{(1 << NARROW_BITS) - 1}
        %@_time = IAdd %u64 %@_known %@_step
        %@_before = AtomicUMax %u64 %@_latest_pointer %scope u32:0 %@_time
    """.replace("@", name)


def load_built_in(name: str, unsigned_type: str) -> str:
    """The shader's own variable may be signed. An OR takes either; a cast must change the type."""
    return f"""
        %{name}_value = Load %{name}_type %{name}_variable
        %{name} = BitwiseOr {unsigned_type} %{name}_value %{name}_value
    """


def raise_word(name: str, address: str, word: int, value: str) -> str:
    return f"""
        {_point_at(name, address, word)}
        %{name}_old = AtomicUMax %u64 %{name}_pointer %scope u32:0 {value}
    """


def _point_at(name: str, address: str, word: int) -> str:
    return f"""
        %{name}_address = IAdd %u64 {address} u64:{word * WORD_BYTES}
        %{name}_pointer = ConvertUToPtr %device_u64 %{name}_address
    """
