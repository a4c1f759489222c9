"""The code that is wrapped around an entry point, and so the meaning of a slot's words.

A slot's header is followed by entries of two words, a start and an end. All are zero until written,
and all are written by an atomic maximum whose result is unused, so that no workgroup waits for one.

A dispatch that fits gives each workgroup an entry of its own. A larger one is cut into equal runs
of workgroups. One of each run gets an entry in the lower half; the others share those of the upper
half, which keep only the earliest start and the latest end.
"""

from vktrace.capture.records import SLOT_HEADER_WORDS, SLOT_SAMPLE_WORDS
from vktrace.spirv.grammar import FIND_U_MSB, Scope

GROUPS_WORD = 0  # the workgroup count if they do not all fit, or else 0
LATEST_WORD = 1  # the latest time seen if the clock read under 2**32, or else 0

# An entry of one workgroup starts with `time << UNIT_BITS | unit + FIRST_UNIT`; a shared one with
# `~time`, so that the maximum is the earliest.
UNIT_BITS = 16
FIRST_UNIT = 2  # 1 stands for an unknown unit, and keeps the word from being zero

NARROW_BITS = 32
LATE_TICKS = 1 << 24  # how far a narrow reading may lie before one that another workgroup made

_WORD_BYTES = 8
_ALL_ONES = (1 << 64) - 1
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 / phi, whose multiples fall evenly (Knuth, TAOCP 6.4)


def probe(push_member: int, knows_unit: bool) -> str:
    """Assembly for %wrapper, which calls %main. Names that it does not define must be given."""
    unit = f"""
        {_load_built_in("unit_id", "%u32")}
        %unit = IAdd %u32 %unit_id u32:{FIRST_UNIT}
    """
    return f"""
        %wrapper = Function %void 0 %void_function
        %begin = Label
        %push_pointer = AccessChain %push_u64 %push_variable u32:{push_member}
        %push = Load %u64 %push_pointer
        %timed = INotEqual %bool %push u64:0
        %slot = BitwiseAnd %u64 %push u64:{_ALL_ONES - 15}
        {_find_entry()}

        {_load_built_in("invocation", "%u32")}
        %leads = IEqual %bool %invocation u32:0
        %starts = LogicalAnd %bool %timed %leads
        SelectionMerge %run 0
        BranchConditional %starts %start %run
        %start = Label
        {_read_clock("start")}
        {unit if knows_unit else "%unit = CopyObject %u32 u32:1"}
        %wide_unit = UConvert %u64 %unit
        %unit_field = BitwiseAnd %u64 %wide_unit u64:{(1 << UNIT_BITS) - 1}
        %time_field = ShiftLeftLogical %u64 %start_time u32:{UNIT_BITS}
        %own_start = BitwiseOr %u64 %time_field %unit_field
        %shared_start = BitwiseXor %u64 %start_time u64:{_ALL_ONES}
        %start_word = Select %u64 %owns %own_start %shared_start
        {_raise_word("start", "%entry", 0, "%start_word")}
        SelectionMerge %counted 0
        BranchConditional %counts %count %counted
        %count = Label
        {_raise_word("groups", "%slot", GROUPS_WORD, "%groups")}
        Branch %counted
        %counted = Label
        Branch %run

        %run = Label
        %nothing = FunctionCall %void %main

        ; Invocations that leave the shader together elect one. If they leave apart, each set does.
        %elected = GroupNonUniformElect %bool u32:{Scope.Subgroup:d}
        %ends = LogicalAnd %bool %timed %elected
        SelectionMerge %done 0
        BranchConditional %ends %end %done
        %end = Label
        {_read_clock("end")}
        {_raise_word("end", "%entry", 1, "%end_time")}
        Branch %done
        %done = Label
        Return
        FunctionEnd
    """


def _find_entry() -> str:
    """Defines %groups, the address %entry, and whether this workgroup %owns it and %counts."""
    axes = "\n".join(
        f"""
        %{vector}_{axis}_32 = CompositeExtract %u32 %{vector} {index}
        %{vector}_{axis} = UConvert %u64 %{vector}_{axis}_32
        """
        for vector in ("group", "grid")
        for index, axis in enumerate("xyz")
    )
    return f"""
        {_load_built_in("group", "%u32x3")}
        {_load_built_in("grid", "%u32x3")}
        {axes}
        %plane = IMul %u64 %grid_x %grid_y
        %groups = IMul %u64 %plane %grid_z
        ; A base workgroup shifts every number alike, so their low bits still tell them apart.
        %planes = IMul %u64 %plane %group_z
        %rows = IMul %u64 %grid_x %group_y
        %row_start = IAdd %u64 %planes %rows
        %number = IAdd %u64 %row_start %group_x
        %number_32 = UConvert %u32 %number
        %push_32 = UConvert %u32 %push
        %sample_bits = BitwiseAnd %u32 %push_32 u32:15
        %capacity = ShiftLeftLogical %u32 u32:1 %sample_bits
        %wide_capacity = UConvert %u64 %capacity
        %too_many = UGreaterThan %bool %groups %wide_capacity
        SelectionMerge %placed 0
        BranchConditional %too_many %sample %placed

        %sample = Label
        %last = ISub %u64 %groups u64:1
        %last_low = UConvert %u32 %last
        %last_shifted = ShiftRightLogical %u64 %last u32:32
        %last_high = UConvert %u32 %last_shifted
        %low_bit = ExtInst %u32 %glsl {FIND_U_MSB} %last_low
        %high_bit = ExtInst %u32 %glsl {FIND_U_MSB} %last_high
        %high_bit_64 = IAdd %u32 %high_bit u32:32
        %is_low = IEqual %bool %last_high u32:0
        %top_bit = Select %u32 %is_low %low_bit %high_bit_64
        %unused_bits = ISub %u32 u32:63 %top_bit
        %number_mask = ShiftRightLogical %u64 u64:{_ALL_ONES} %unused_bits
        %index = BitwiseAnd %u64 %number %number_mask
        %spare_bits = ISub %u32 %top_bit %sample_bits
        %run_bits = IAdd %u32 %spare_bits u32:2
        %stratum = ShiftRightLogical %u64 %index %run_bits
        ; The pick moves from run to run and from slot to slot, so that no pattern is favoured.
        %seed = IAdd %u64 %stratum %push
        %noise = IMul %u64 %seed u64:{_GOLDEN}
        %noise_bits = ISub %u32 u32:64 %run_bits
        %pick = ShiftRightLogical %u64 %noise %noise_bits
        %stratum_start = ShiftLeftLogical %u64 %stratum %run_bits
        %picked_index = BitwiseOr %u64 %stratum_start %pick
        %is_pick = IEqual %bool %index %picked_index
        %half = ShiftRightLogical %u32 %capacity u32:1
        %has_room = INotEqual %bool %half u32:0
        %picked = LogicalAnd %bool %is_pick %has_room
        %own_row = UConvert %u32 %stratum
        %shared_row = BitwiseOr %u32 %number_32 %half
        %sampled_row = Select %u32 %picked %own_row %shared_row
        ; Over half of all indexes are in use, so one or two of them have these bits clear.
        %counter_mask = ShiftRightLogical %u64 %number_mask u32:1
        %counter_bits = BitwiseAnd %u64 %number %counter_mask
        %is_counter = IEqual %bool %counter_bits u64:0
        Branch %placed

        %placed = Label
        %any_row = Phi %u32 %number_32 %begin %sampled_row %sample
        %owns = Phi %bool %true %begin %picked %sample
        %counts = Phi %bool %too_many %begin %is_counter %sample
        %row_mask = ISub %u32 %capacity u32:1
        %row = BitwiseAnd %u32 %any_row %row_mask
        %row_bytes = IMul %u32 %row u32:{SLOT_SAMPLE_WORDS * _WORD_BYTES}
        %entry_bytes = IAdd %u32 %row_bytes u32:{SLOT_HEADER_WORDS * _WORD_BYTES}
        %entry_offset = UConvert %u64 %entry_bytes
        %entry = IAdd %u64 %slot %entry_offset
    """


def _read_clock(name: str) -> str:
    """Defines %<name>_time. It must stand in the block %<name>.

    A reading that may be 32 bits wide is counted on from the dispatch's latest one, so that it
    does not wrap. The clock is read again once that is known, and so cannot be far behind it.
    """
    return f"""
        %@_tick = ReadClockKHR %u64 u32:{Scope.Device:d}
        %@_is_narrow = ULessThan %bool %@_tick u64:{1 << NARROW_BITS}
        SelectionMerge %@_read 0
        BranchConditional %@_is_narrow %@_narrow %@_read
        %@_narrow = Label
        {_point_at("@_latest", "%slot", LATEST_WORD)}
        %@_offer = BitwiseOr %u64 %@_tick u64:1
        %@_seen = AtomicCompareExchange %u64 %@_latest_pointer %scope u32:0 u32:0 %@_offer u64:0
        %@_is_first = IEqual %bool %@_seen u64:0
        %@_known = Select %u64 %@_is_first %@_offer %@_seen
        %@_floor = ISub %u64 %@_known u64:{LATE_TICKS}
        %@_again = ReadClockKHR %u64 u32:{Scope.Device:d}
        %@_ahead = ISub %u64 %@_again %@_floor
        %@_step = BitwiseAnd %u64 %@_ahead u64:{(1 << NARROW_BITS) - 1}
        %@_extended = IAdd %u64 %@_floor %@_step
        %@_before = AtomicUMax %u64 %@_latest_pointer %scope u32:0 %@_extended
        Branch %@_read
        %@_read = Label
        %@_time = Phi %u64 %@_tick %@ %@_extended %@_narrow
    """.replace("@", name)


def _load_built_in(name: str, unsigned_type: str) -> str:
    """The shader's own variable may be signed. An OR takes either; a cast must change the type."""
    return f"""
        %{name}_value = Load %{name}_type %{name}_variable
        %{name} = BitwiseOr {unsigned_type} %{name}_value %{name}_value
    """


def _point_at(name: str, address: str, word: int) -> str:
    return f"""
        %{name}_address = IAdd %u64 {address} u64:{word * _WORD_BYTES}
        %{name}_pointer = ConvertUToPtr %device_u64 %{name}_address
    """


def _raise_word(name: str, address: str, word: int, value: str) -> str:
    return f"""
        {_point_at(name, address, word)}
        %{name}_old = AtomicUMax %u64 %{name}_pointer %scope u32:0 {value}
    """
