"""The probe of `--timing shader`, which notes each workgroup, and so the meaning of its slot.

The slot's header is followed by entries of two words, a start and an end. A dispatch that fits
gives each workgroup an entry of its own. A larger one is cut into equal runs of workgroups. One of
each run gets an even entry. The others share the odd ones, which keep only the latest end, and the
earliest start among those that may be the first. So their atomics spread over all its cache lines.
"""

from vktrace.capture.slot_sizes import SLOT_HEADER_WORDS, SLOT_SAMPLE_WORDS
from vktrace.spirv.grammar import FIND_U_MSB
from vktrace.spirv.probe import (
    ALL_ONES,
    WORD_BYTES,
    load_built_in,
    may_be_first,
    probe_code,
    raise_word,
    read_clock,
    read_slot,
)
from vktrace.spirv.weave import ProbeCode

GROUPS_WORD = 0  # the workgroup count if they do not all fit, or else 0
LATEST_WORD = 1  # the latest time seen on a narrow clock

# An entry of one workgroup starts with `time << UNIT_BITS | unit + FIRST_UNIT`; a shared one with
# `~time`, so that the maximum is the earliest.
UNIT_BITS = 16
FIRST_UNIT = 2  # 1 stands for an unknown unit, and keeps the word from being zero

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 / phi, whose multiples fall evenly (Knuth, TAOCP 6.4)


def workgroup_probe(
    load_address: str, narrow: bool, any_order: bool, knows_unit: bool
) -> ProbeCode:
    """The tag of its address is the slot's `sample_bits`."""
    unit = f"""
        {load_built_in("unit_id", "%u32")}
        %unit = IAdd %u32 %unit_id u32:{FIRST_UNIT}
    """
    latest_word = LATEST_WORD if narrow else None
    return probe_code(
        read_slot(load_address),
        prepare=f"""
            {may_be_first(any_order)}
            {_find_entry()}
            %has_news = LogicalOr %bool %owns %counts
            %may_start = LogicalOr %bool %has_news %may_be_first
        """,
        start=f"""
            {read_clock("start", latest_word)}
            {unit if knows_unit else "%unit = CopyObject %u32 u32:1"}
            %wide_unit = UConvert %u64 %unit
            %unit_field = BitwiseAnd %u64 %wide_unit u64:{(1 << UNIT_BITS) - 1}
            %time_field = ShiftLeftLogical %u64 %start_time u32:{UNIT_BITS}
            %own_start = BitwiseOr %u64 %time_field %unit_field
            %shared_start = BitwiseXor %u64 %start_time u64:{ALL_ONES}
            %start_word = Select %u64 %owns %own_start %shared_start
            {raise_word("start", "%entry", 0, "%start_word")}
            SelectionMerge %counted 0
            BranchConditional %counts %count %counted
            %count = Label
            {raise_word("groups", "%slot", GROUPS_WORD, "%groups")}
            Branch %counted
            %counted = Label
        """,
        end=f"""
            {read_clock("end", latest_word)}
            {raise_word("end", "%entry", 1, "%end_time")}
        """,
    )


def _find_entry() -> str:
    """Defines %groups, the address %entry, and whether this workgroup %owns it and %counts."""
    axes = "\n".join(
        f"""
        %wide_group_{axis} = UConvert %u64 %group_{axis}
        %grid_{axis}_32 = CompositeExtract %u32 %grid {index}
        %grid_{axis} = UConvert %u64 %grid_{axis}_32
        """
        for index, axis in enumerate("xyz")
    )
    return f"""
        {load_built_in("grid", "%u32x3")}
        {axes}
        %plane = IMul %u64 %grid_x %grid_y
        %groups = IMul %u64 %plane %grid_z
        ; A base workgroup shifts every number alike, so their low bits still tell them apart.
        %planes = IMul %u64 %plane %wide_group_z
        %rows = IMul %u64 %grid_x %wide_group_y
        %row_start = IAdd %u64 %planes %rows
        %number = IAdd %u64 %row_start %wide_group_x
        %number_32 = UConvert %u32 %number
        %sample_bits = CopyObject %u32 %slot_tag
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
        %number_mask = ShiftRightLogical %u64 u64:{ALL_ONES} %unused_bits
        %index = BitwiseAnd %u64 %number %number_mask
        %spare_bits = ISub %u32 %top_bit %sample_bits
        %run_bits = IAdd %u32 %spare_bits u32:2
        %stratum = ShiftRightLogical %u64 %index %run_bits
        ; The pick moves from run to run and from slot to slot, so that no pattern is favoured.
        %seed = IAdd %u64 %stratum %slot
        %noise = IMul %u64 %seed u64:{_GOLDEN}
        %noise_bits = ISub %u32 u32:64 %run_bits
        %pick = ShiftRightLogical %u64 %noise %noise_bits
        %stratum_start = ShiftLeftLogical %u64 %stratum %run_bits
        %picked_index = BitwiseOr %u64 %stratum_start %pick
        %is_pick = IEqual %bool %index %picked_index
        %half = ShiftRightLogical %u32 %capacity u32:1
        %has_room = INotEqual %bool %half u32:0
        %picked = LogicalAnd %bool %is_pick %has_room
        %stratum_32 = UConvert %u32 %stratum
        %own_row = ShiftLeftLogical %u32 %stratum_32 u32:1
        %even_row = ShiftLeftLogical %u32 %number_32 u32:1
        %shared_row = BitwiseOr %u32 %even_row u32:1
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
        %row_bytes = IMul %u32 %row u32:{SLOT_SAMPLE_WORDS * WORD_BYTES}
        %entry_bytes = IAdd %u32 %row_bytes u32:{SLOT_HEADER_WORDS * WORD_BYTES}
        %entry_offset = UConvert %u64 %entry_bytes
        %entry = IAdd %u64 %slot %entry_offset
    """
