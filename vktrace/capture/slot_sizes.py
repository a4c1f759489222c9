"""The sizes and tags of slots, on which the layer, the probes and the reader must agree."""

# A dispatch that times itself owns a slot of 64-bit words, which are zero before each execution.
# vktrace.spirv gives them their meaning. The slot's address is pushed with a tag in its low bits.
SLOT_TAG_MASK = 15

# The workgroup probe's slot is a header, then 2**sample_bits workgroup samples.
SLOT_HEADER_WORDS = 2
SLOT_SAMPLE_WORDS = 2
SLOT_MAX_SAMPLE_BITS = 10

# The lean probe's slot is a column of entries in a sheet, whose rows are cache lines. The capture
# gets one entry for it: the maximum of each word over the rows.
LEAN_ENTRY_WORDS = 2
LEAN_ROW_WORDS = 32
LEAN_ROWS = 64
LEAN_SLOT = 255  # in place of sample_bits

# The counting probe's slot is 2**row_bits rows of whole cache lines: see vktrace.spirv.counting.
# The capture gets one value for it: the blob that holds its rows folded into one, or else 0.
TALLY_LINE_WORDS = 16
TALLY_MOST_WORDS = 4096
TALLY_SLOT = 128  # plus row_bits, in place of sample_bits
