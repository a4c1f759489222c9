"""`vktrace devices`."""

import json
from typing import Annotated, Any

import typer

from vktrace.cli.output import print_report
from vktrace.text import printable


def devices(
    as_json: Annotated[bool, typer.Option("--json", help="Print every detail as JSON.")] = False,
) -> None:
    """List the Vulkan devices, and what vktrace can do on each."""
    from vktrace.compute.devices import devices as find_devices
    from vktrace.record.trial import with_default_timing

    found = [with_default_timing(device) for device in find_devices()]
    print_report(json.dumps(found, indent=2) if as_json else "\n\n".join(map(_describe, found)))


def _describe(device: dict[str, Any]) -> str:
    driver = " ".join(filter(None, [device["driver_name"], device["driver_info"]]))
    period_ns = device["timestamp_period_ns"]
    way = device["default_timing"].replace("_", " ")
    rows = [
        ("driver", f"{driver or 'unknown'}, Vulkan {device['api_version']}"),
        ("memory", f"{device['device_memory_bytes'] / 2**30:.1f} GiB"),
        ("most workgroups", " × ".join(map(str, device["max_work_group_count"]))),
        (
            "largest workgroup",
            " × ".join(map(str, device["max_work_group_size"]))
            + f", {device['max_work_group_invocations']} invocations in all",
        ),
        *(
            (
                f"queue family {family['index']}",
                f"{family['count']} × {', '.join(family['flags'])}; "
                f"{family['timestamp_valid_bits']} timestamp bits",
            )
            for family in device["queue_families"]
        ),
        ("timestamp period", f"{period_ns:g} ns" if period_ns else "unknown"),
        ("time domains", ", ".join(device["time_domains"]) or "none"),
        ("default timing", f"{way}: {device['default_timing_reason']}"),
        *(
            (name.replace("_", " "), "yes" if able else f"no: {device['missing'][name]}")
            for name, able in device["abilities"].items()
        ),
    ]
    title = f"{device['index']}: {device['device_name']} ({device['device_type']})"
    return "\n".join(map(printable, [title, *(f"  {name:21}{value}" for name, value in rows)]))
