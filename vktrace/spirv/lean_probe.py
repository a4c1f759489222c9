"""The probe of `--timing auto`, which notes only when a dispatch starts and ends.

Its slot has an entry of two words in each of several rows: `~start`, so that the maximum is the
earliest, and the end. Workgroups take the rows in turn, since a GPU makes one atomic at a time on
each cache line. The layer keeps the maximum over the rows.
"""

from vktrace.capture.records import LEAN_ROW_WORDS
from vktrace.spirv.probe import (
    ALL_ONES,
    WORD_BYTES,
    may_be_first,
    probe_code,
    raise_word,
    read_clock,
)
from vktrace.spirv.weave import ProbeCode

START_WORD, END_WORD = 0, 1


def lean_probe(load_address: str, narrow: bool, any_order: bool) -> ProbeCode:
    """The slot has 2**tag rows. A narrow clock gets one, whose end is also its latest reading."""
    latest_word = END_WORD if narrow else None
    return probe_code(
        load_address,
        prepare=f"""
            {may_be_first(any_order)}
            %may_start = CopyObject %bool %may_be_first
        """,
        start=f"""
            {read_clock("start", latest_word)}
            %start_word = BitwiseXor %u64 %start_time u64:{ALL_ONES}
            {raise_word("start", "%slot", START_WORD, "%start_word")}
        """,
        end=read_clock("end", latest_word) + ("" if narrow else _raise_end()),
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
        %entry = IAdd %u64 %slot %row_offset
        {raise_word("end", "%entry", END_WORD, "%end_time")}
    """
