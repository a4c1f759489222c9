"""Keeps users' text as text."""

_LISTED = 5
_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}


def decode(raw: bytes) -> str:
    return raw.decode(errors="replace")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return text.translate(_ESCAPES)


def some(names: list[str]) -> str:
    """The first few, and how many more there are."""
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")
