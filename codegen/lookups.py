"""Writes `lookups.c`: the facts about structures and formats that the layer needs."""

import re
from pathlib import Path

from vulkan_object import get_vulkan_object


def write_lookups(folder: Path) -> None:
    """Call after the header is written: only the structures that it declares get a size."""
    vk = get_vulkan_object()
    declared = set(re.findall(r"typedef struct (Vk\w+) \{", (folder / "vulkan.h").read_text()))
    sizes = "\n".join(
        f"    case {struct.sType}: return sizeof({struct.name});"
        for struct in vk.structs.values()
        if struct.sType and struct.extends and struct.name in declared
    )
    blocks = "\n".join(
        f"    case {form.name}: return (TexelBlock){{{form.blockSize}, "
        f"{{{', '.join(form.blockExtent or '111')}}}}};"
        for form in vk.formats.values()
        if not form.planes
    )
    names = "\n".join(
        f'    case {form.name}: return "{form.name.removeprefix("VK_FORMAT_")}";'
        for form in vk.formats.values()
    )
    (folder / "lookups.c").write_text(f"""\
#include "device/resources.h"

size_t structure_size(VkStructureType type) {{
    switch (type) {{
    case VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO: return sizeof(LoaderInfo);
{sizes}
    default: return 0;
    }}
}}

const char *format_name(VkFormat format) {{
    switch (format) {{
{names}
    default: return "UNDEFINED";
    }}
}}

TexelBlock texel_block(VkFormat format) {{
    switch (format) {{
{blocks}
    default: return (TexelBlock){{0}};
    }}
}}
""")
