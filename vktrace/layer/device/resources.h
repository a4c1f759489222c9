/* The facts about resources that size a transfer. A buffer's state is its size in bytes. */
#pragma once
#include "device/device.h"

typedef struct {
    uint8_t bytes, extent[3];
} TexelBlock;
TexelBlock texel_block(VkFormat format);

typedef struct {
    VkFormat format;
    VkExtent3D extent;
    uint32_t levels, layers, samples;
} Image;
