"""Numbers as people read and write them."""

import re

from vktrace.errors import VktraceError

MISSING = "–"
NEVER_NS = 2**63 - 1
LATEST_NS = 2**62  # no real time is later, which leaves room to add two

_TIMES = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
_SIZES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
_RATES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))
_NS_PER_UNIT = {
    "": 10**9,
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
}


def parse_time_ns(text: str) -> int:
    """`1.5s`, `200 ms`, `40us`. A bare number is seconds."""
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)\s*", text.lower())
    if match and match[2] in _NS_PER_UNIT:
        duration_ns = float(match[1]) * _NS_PER_UNIT[match[2]]
        if duration_ns < LATEST_NS:
            return round(duration_ns)
    raise VktraceError(f"{text!r} is not a time; write one like 40us, 200ms, 1.5s or 5min")


def _scaled(value: float | None, units: tuple[tuple[float, str], ...]) -> str:
    if value is None:
        return MISSING
    size, unit = next((pair for pair in units if value >= 0.9995 * pair[0]), units[-1])
    scaled = value / size
    decimals = 0 if size == 1 or scaled >= 99.95 else 1 if scaled >= 9.995 else 2
    return f"{scaled:.{decimals}f} {unit}"


def time_unit(time_ns: float) -> tuple[float, str]:
    """The nanoseconds in, and the name of, the unit that suits a time."""
    return next((pair for pair in _TIMES if time_ns >= pair[0]), _TIMES[-1])


def format_time(time_ns: float | None) -> str:
    return _scaled(time_ns, _TIMES)


def format_bytes(count: float | None) -> str:
    return _scaled(count, _SIZES)


def format_rate(per_second: float | None, unit: str = "") -> str:
    return MISSING if per_second is None else f"{_scaled(per_second, _RATES)}{unit}/s"


def format_share(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def format_count(count: float | None) -> str:
    return MISSING if count is None else f"{count:,.0f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("ch", "s")) else "s")
