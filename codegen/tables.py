"""Writes `abilities.inc`, `quirks.inc` and `proof.inc`, from their namesakes in vktrace/layer."""

from array import array
from pathlib import Path

from vulkan_object import get_vulkan_object

from vktrace.capture.enums import Ability
from vktrace.layer.abilities import FEATURES, SHADER_TIMING, Feature
from vktrace.layer.environment import LIBRARY
from vktrace.layer.quirks import RULES


def write_tables(folder: Path) -> None:
    features = "".join(_feature(*item) for item in FEATURES.items())
    (folder / "abilities.inc").write_text(
        f"#define SHADER_TIMING {SHADER_TIMING.value}u\n"
        f"static const Feature FEATURES[] = {{\n{features}}};\n"
    )
    quirks = (
        f"{{{driver.value}, {rule.from_version}, {rule.before_version}, {rule.quirks.value}}},\n"
        for rule in RULES
        for driver in rule.drivers
    )
    (folder / "quirks.inc").write_text("".join(quirks))
    words = array("I", (LIBRARY.parent / "device" / "proof.spv").read_bytes())
    (folder / "proof.inc").write_text(", ".join(map(hex, words)))


def _feature(ability: Ability, feature: Feature) -> str:
    structure = f"VkPhysicalDevice{feature.structure or 'Features'}"
    fields = [f".ability = {ability.value}"]
    if feature.extension:
        fields.append(f'.extension = "{feature.extension}"')
    if feature.structure:
        fields.append(f".type = {get_vulkan_object().structs[structure].sType}")
    if feature.member:
        fields.append(f".offset = offsetof({structure}, {feature.member})")
    if feature.in_vulkan_1_2:
        gathered = "VkPhysicalDeviceVulkan12Features"
        fields.append(f".offset_in_1_2 = offsetof({gathered}, {feature.member})")
    return f"{{{', '.join(fields)}}},\n"
