"""The probe of `--timing auto`, which notes only when a dispatch starts and ends.

Its slot has one word in each of several rows. The first is `~start`, so that the maximum is the
earliest. The others are ends, which workgroups take in turn, since a GPU makes one atomic at a time
on each cache line. The layer keeps their maximum.
"""

from vktrace.capture.slot_sizes import LEAN_ROW_WORDS
from vktrace.spirv.probe import (
    ALL_ONES,
    WORD_BYTES,
    may_be_first,
    probe_code,
    raise_word,
    read_clock,
    read_slot,
)
from vktrace.spirv.weave import ProbeCode

START_WORD, END_WORD = 0, 1  # of a slot's entry in the capture
_FIRST_END_WORD = LEAN_ROW_WORDS  # of the slot itself
_TAG_MASK = WORD_BYTES - 1


def lean_probe(load_address: str, narrow: bool, any_order: bool) -> ProbeCode:
    """The slot has 2**tag ends. A narrow clock gets one, which is also its latest reading."""
    latest_word = _FIRST_END_WORD if narrow else None
    read_end = read_clock("end", latest_word)
    return probe_code(
        read_slot(load_address, _TAG_MASK),
        prepare=f"""
            {may_be_first(any_order)}
            %may_start = CopyObject %bool %may_be_first
        """,
        start=f"""
            {read_clock("start", latest_word)}
            %start_word = BitwiseXor %u64 %start_time u64:{ALL_ONES}
            {raise_word("start", "%slot", START_WORD, "%start_word")}
        """,
        # Reading a wide clock writes nothing, and is quicker on NVIDIA's GPUs outside the branch.
        before_end="" if narrow else read_end,
        end=read_end if narrow else _raise_end(),
    )


def _raise_end() -> str:
    return f"""
        %turn_xy = IAdd %u32 %group_x %group_y
        %turn = IAdd %u32 %turn_xy %group_z
        %rows = ShiftLeftLogical %u32 u32:1 %slot_tag
        %row_mask = ISub %u32 %rows u32:1
        %row = BitwiseAnd %u32 %turn %row_mask
        %row_bytes = IMul %u32 %row u32:{LEAN_ROW_WORDS * WORD_BYTES}
        %row_offset = UConvert %u64 %row_bytes
        %in_row = IAdd %u64 %slot %row_offset
        {raise_word("end", "%in_row", _FIRST_END_WORD, "%end_time")}
    """
