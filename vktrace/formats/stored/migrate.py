"""Brings a raw timeline of an earlier format up to today's, one version at a time.

A step describes files that users have kept, so it never changes and never uses today's model.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from vktrace.formats.stored.raw import RawTimeline

FORMAT_1_BLOCK_ROWS = 65_536

_FORMAT_1_CATEGORIES = (
    "gpu_dispatch gpu_transfer gpu_draw gpu_pass gpu_batch gpu_label gpu_submit "
    "host_api host_span host_python host_mark"
)
_FORMAT_1_ENUMS = {  # numbered from 0
    ("commands", "category"): _FORMAT_1_CATEGORIES,
    ("commands", "measure"): "timestamps shader_clock enclosed no_timestamps forbidden "
    "no_readback raced invalid unfinished device_lost",
    ("submissions", "state"): "finished untimed unfinished device_lost",
    ("host", "category"): _FORMAT_1_CATEGORIES,
    ("host", "activity"): "user submit wait record compile allocate present copy",
}
_FORMAT_1_SOFTWARE = ("llvmpipe", "SwiftShader")
_FORMAT_1_TRAITS = {1: "may_overlap", 2: "serialised", 4: "clamped", 8: "sampled"}


def migrate(raw: RawTimeline) -> None:
    for version, step in _STEPS.items():
        if raw.version <= version:
            step(raw)


def _from_format_1(raw: RawTimeline) -> None:
    _name_enum_values(raw)
    _mark_software_devices(raw)
    raw.fields["recording_measured"] = msgspec.msgpack.encode(False)


def _mark_software_devices(raw: RawTimeline) -> None:
    """Format 1 did not store a device's type. Damage is left for the next step to report."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        devices = msgspec.msgpack.decode(raw.fields.get("devices", b""), type=list[dict[str, Any]])
        for device in devices:
            device["software"] = str(device.get("name")).startswith(_FORMAT_1_SOFTWARE)
        raw.fields["devices"] = msgspec.msgpack.encode(devices)


def _name_enum_values(raw: RawTimeline) -> None:
    """Format 1 stored bare numbers."""
    names = {where: dict(enumerate(text.split())) for where, text in _FORMAT_1_ENUMS.items()}
    names["commands", "traits"] = _FORMAT_1_TRAITS
    for table_name, table in raw.tables.items():
        for column_name, column in table.columns.items():
            column.value_names = names.get((table_name, column_name), {})


# Each leads from its version to the next.
_STEPS: dict[int, Callable[[RawTimeline], None]] = {1: _from_format_1}
