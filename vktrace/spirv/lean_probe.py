"""The probe of `--timing auto`, which notes only when a dispatch starts and ends.

Its slot has an entry of two words in each of several rows: `~start`, so that the maximum is the
earliest, and the end. Workgroups take the rows in turn, since a GPU makes one atomic at a time on
each cache line. The layer keeps the maximum over the rows.
"""

from vktrace.capture.records import LEAN_ROW_WORDS
from vktrace.spirv.probe import ALL_ONES, WORD_BYTES, load_built_in, raise_word, read_clock, wrapper

START_WORD, END_WORD = 0, 1

# A GPU begins a grid at its origin, so only the workgroups this near to it need note a start.
_FIRST_GROUPS = 8


def lean_probe(load_address: str, narrow: bool, any_order: bool) -> str:
    """The tag of its address is the number of rows less one. With `any_order`, any workgroup may
    be the first. A narrow clock gets one row, whose end is also its latest reading."""
    latest_word = END_WORD if narrow else None
    near_origin = f"""
        %group_xy = BitwiseOr %u32 %group_x %group_y
        %group_xyz = BitwiseOr %u32 %group_xy %group_z
        %may_start = ULessThan %bool %group_xyz u32:{_FIRST_GROUPS}
    """
    return wrapper(
        load_address,
        prepare=f"""
            {load_built_in("group", "%u32x3")}
            %group_x = CompositeExtract %u32 %group 0
            %group_y = CompositeExtract %u32 %group 1
            %group_z = CompositeExtract %u32 %group 2
            {"%may_start = CopyObject %bool %true" if any_order else near_origin}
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
        %row = BitwiseAnd %u32 %turn %slot_tag
        %row_bytes = IMul %u32 %row u32:{LEAN_ROW_WORDS * WORD_BYTES}
        %row_offset = UConvert %u64 %row_bytes
        %entry = IAdd %u64 %slot %row_offset
        {raise_word("end", "%entry", END_WORD, "%end_time")}
    """
