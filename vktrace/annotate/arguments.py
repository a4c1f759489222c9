"""Turns whatever a user passes into bounded text, without ever failing."""

import json
import reprlib
from functools import lru_cache

MAX_TEXT = 1000  # characters of a name, or of one argument

_quote = json.encoder.encode_basestring
_brief = reprlib.Repr()
_brief.maxother = _brief.maxstring = MAX_TEXT


def as_text(value: object) -> str:
    try:
        text = str(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 1]}…"


def _scalar(value: object) -> object:
    try:
        if type(value).__module__ == "numpy" and not value.shape:  # type: ignore[attr-defined]
            value = value.item()  # type: ignore[attr-defined]
        if isinstance(value, list | tuple | dict | set | bytes):
            value = _brief.repr(value)
    except Exception:
        return f"<{type(value).__name__}>"
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else as_text(value)
    if isinstance(value, float):
        return value if value - value == 0 else as_text(value)  # JSON has no NaN or infinity
    return None if value is None else as_text(value)


@lru_cache(1024)
def _opening(key: str) -> str:
    return f"{{{_quote(key)}:"


def encode(args: dict[str, object]) -> tuple[str, int]:
    """An Event's text and number. Whatever is no number, truth value or None becomes text."""
    members = []
    for key, value in args.items():
        # json.dumps takes longer than a whole span may, so the usual types go around it.
        if type(value) is int and -(2**63) <= value < 2**63:
            if len(args) == 1:
                return _opening(key), value
            text = repr(value)
        elif type(value) is str and len(value) <= MAX_TEXT:
            text = _quote(value)
        elif type(value) is float and value - value == 0:
            text = repr(value)
        else:
            text = json.dumps(_scalar(value), ensure_ascii=False)
        members.append(f"{_quote(key)}:{text}")
    return f"{{{','.join(members)}}}", 0
