"""What the layer exchanges over sockets with `vktrace record` and with the rewriter."""

from ctypes import Structure, c_char, c_int32, c_uint32

RECORDER_NAME_BYTES = 16  # this much of a RecorderRequest's key names the recorder's socket


class RecorderRequest(Structure):
    """Sent to `vktrace record`: a greeting, or the wish to be lent a file of the capture."""

    _fields_ = (
        ("key", c_char * 48),  # from the variable VKTRACE_RECORDER
        ("folder", c_char * 48),  # the process's own, inside the capture
        ("file", c_char * 32),  # empty in a greeting
        ("name", c_char * 16),
        ("error", c_int32),  # why the capture could not be opened
    )


class RewriteRequest(Structure):
    """Sent to the rewriter, followed by the entry point's name and then the SPIR-V."""

    _fields_ = (
        ("room_offset", c_uint32),  # the bytes of push constants that may take the slot's address
        ("room_end", c_uint32),
        ("room_added", c_uint32),  # by the layer; or else the shader may be reading them
        ("probe", c_uint32),
        ("abilities", c_uint32),
        ("entry_bytes", c_uint32),
        ("code_bytes", c_uint32),
    )


class RewriteReply(Structure):
    """Followed by the new SPIR-V, or by the reason for declining."""

    _fields_ = (
        ("rewritten", c_uint32),
        ("payload_bytes", c_uint32),
        ("row_words", c_uint32),  # of the counting probe's slot
        ("address_offsets", c_uint32 * 2),  # in the push constants, of its low and its high half
    )
