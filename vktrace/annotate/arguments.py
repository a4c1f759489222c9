"""Turns whatever a user passes into bounded text, without ever failing."""

import json
import reprlib

from .writer import Name

MAX_TEXT = 1000  # characters of a name, or of one argument

_LEAST, _MOST = -(2**63), 2**63 - 1
_ABSENT = object()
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
        return value if _LEAST <= value <= _MOST else as_text(value)
    if isinstance(value, float):
        return value if value - value == 0 else as_text(value)  # JSON has no NaN or infinity
    return None if value is None else as_text(value)


def encode(args: dict[str, object], name: Name) -> tuple[str, int]:
    """An Event's text and number. Whatever is no number, truth value or None becomes text.

    Making a text takes longer than a whole span may. In a loop, mostly one integer changes and the
    other arguments are the very same objects, so the name's last text serves again.
    """
    text, open_key, last = name.last_args
    number = 0 if open_key is None else args.get(open_key)
    if type(number) is int and _LEAST <= number <= _MOST and len(args) == len(last):
        for key, value in args.items():
            if value is not last.get(key, _ABSENT) and key is not open_key:
                break
        else:
            return text, number

    text, open_key, number, reusable = "{", None, 0, True
    for key, value in args.items():
        # The usual types go around json.dumps, which is slow.
        if type(value) is int and _LEAST <= value <= _MOST:
            if open_key is None:
                open_key, number = key, value
                continue
            if value is not last.get(key):  # the likelier to change again
                key, value, open_key, number = open_key, number, key, value
            text += f"{_quote(key)}:{value},"
        elif type(value) is str and len(value) <= MAX_TEXT:
            text += f"{_quote(key)}:{_quote(value)},"
        elif type(value) is float and value - value == 0:
            text += f"{_quote(key)}:{value!r},"
        else:
            text += f"{_quote(key)}:{json.dumps(_scalar(value), ensure_ascii=False)},"
            reusable &= value is None or type(value) is bool  # others may change, or be large
    text = f"{text[:-1]}}}" if open_key is None else f"{text}{_quote(open_key)}:"
    if reusable:
        name.last_args = text, open_key, args
    return text, number
