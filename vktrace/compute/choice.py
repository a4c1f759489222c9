"""Which device to open, and which of its queues."""

from typing import Any, Literal

from vktrace.errors import VktraceError

QueueName = Literal["compute", "async_compute", "transfer"]

_BEST_FIRST = ["discrete", "integrated", "virtual", "other", "cpu"]


def choose_device(found: list[dict[str, Any]], wanted: int | str | None) -> dict[str, Any]:
    """The best device with that index, or with that text in its name."""
    matches = [
        device
        for device in found
        if wanted in (None, device["index"])
        or (isinstance(wanted, str) and wanted.lower() in device["device_name"].lower())
    ]
    if not matches:
        names = ", ".join(f"{device['index']} ({device['device_name']})" for device in found)
        raise VktraceError(f"No device matches {wanted!r}. Choose one of: {names}.")
    usable = [each for each in matches if tuple(map(int, each["api_version"].split("."))) > (1, 2)]
    if not usable:
        raise VktraceError(
            f"vktrace.compute needs Vulkan 1.2, and {matches[0]['device_name']} has "
            f"{matches[0]['api_version']}. Update its driver, or choose another device."
        )
    return min(
        usable,
        key=lambda device: (
            _BEST_FIRST.index(device["device_type"]),
            -device["device_memory_bytes"],
        ),
    )


def choose_queues(families: list[dict[str, Any]]) -> dict[QueueName, tuple[int, int]]:
    """The family and index of each named queue. Names share a queue where there are too few."""
    compute = [family for family in families if "compute" in family["flags"]]
    if not compute:
        raise VktraceError("This device has no compute queue. Choose another device.")
    copy_engines = [
        (family["index"], 0)
        for family in families
        if set(family["flags"]) - {"sparse_binding", "protected"} == {"transfer"}
    ]
    # Queues of different families are the likeliest to run side by side.
    queues = [
        (family["index"], index)
        for index in range(3)
        for family in compute
        if index < family["count"]
    ][:3]
    return {
        "compute": queues[0],
        "async_compute": queues[:2][-1],
        "transfer": copy_engines[0] if copy_engines else queues[-1],
    }
