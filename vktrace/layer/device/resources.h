/* The facts about resources that size a transfer or describe a pass.
   A buffer's state is its size in bytes. */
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

/* attachments.c. An image view's state is an Attachment. */
const char *format_name(VkFormat format);
typedef struct {
    VkFormat format;
    uint32_t samples;
} Attachment;
typedef struct {
    uint32_t count;
    Attachment items[16]; /* any more are left out */
} Attachments;
void add_attachment(Attachments *list, VkFormat format, uint32_t samples);
void add_view(Attachments *list, const Device *device, VkImageView view);
uint32_t attachments_id(const Device *device, const Attachments *list);
