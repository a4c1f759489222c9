"""Keeps users' text as text."""

_LISTED = 5
_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}
# One character each where they stand in tables, so that columns stay in line.
_STAND_INS = {"µ": "u", "×": "x", "–": "-", "→": ">", "±": "~", "…": "...", "∞": "inf"}


def in_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec's error handler, for terminals that lack some of the characters."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(each, ascii(each)[1:-1]) for each in lacking), error.end


def decode(raw: bytes) -> str:
    return raw.decode(errors="replace")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return text.translate(_ESCAPES)


def some(names: list[str]) -> str:
    """The first few, and how many more there are."""
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")
