"""Keeps users' text as text."""

import re

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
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


def encodable(text: str) -> str:
    """A file's or a process's name may hold bytes that are not UTF-8, which JSON cannot."""
    return _LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return text.translate(_ESCAPES)


def some(names: list[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
