/* What render passes draw into. The capture knows each distinct list of attachments as an object,
   whose name reads like "R8G8B8A8_UNORM×4 + D32_SFLOAT×4". */
#include <stdio.h>

#include "device/resources.h"

#define ATTACHMENT_TEXT_BYTES 64

void add_attachment(Attachments *list, VkFormat format, uint32_t samples) {
    if (list->count < LENGTH(list->items))
        list->items[list->count++] = (Attachment){format, samples};
}

void add_view(Attachments *list, const Device *device, VkImageView view) {
    const Attachment *attachment = STATE(device, IMAGE_VIEW, view);
    if (attachment) add_attachment(list, attachment->format, attachment->samples);
}

static void write_name(const Attachments *list, uint32_t id) {
    char text[LENGTH(list->items) * ATTACHMENT_TEXT_BYTES], *end = text;
    for (uint32_t i = 0; i < list->count; i++) {
        end += sprintf(end, "%s%.40s", i ? " + " : "", format_name(list->items[i].format));
        if (list->items[i].samples > 1) end += sprintf(end, "×%u", list->items[i].samples);
    }
    CAPTURE(STREAM_NAME, NameRecord, .name_text = capture_text(text), .object = id);
}

static void drop_list(void *id) { capture_destruction((uintptr_t)id); }

/* The table of handles remembers each list's id under its hash. If two threads meet a new list at
   once it gets two ids, which have one name. */
uint32_t attachments_id(const Device *device, const Attachments *list) {
    if (!list->count) return 0;
    uint64_t key = hash_bytes(0, list->items, list->count * sizeof *list->items) | 1;
    uint32_t id = (uintptr_t)handle_find(device, VK_OBJECT_TYPE_UNKNOWN, key);
    if (id) return id;
    id = new_object_id();
    write_name(list, id);
    keep_state(device, VK_OBJECT_TYPE_UNKNOWN, key, (void *)(uintptr_t)id, drop_list);
    return id;
}

VkResult hook_CreateImageView(VkDevice handle, const VkImageViewCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkImageView *view) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateImageView(handle, info, allocator, view);
    Attachment *kept = result == VK_SUCCESS ? allocate(sizeof *kept) : NULL;
    if (kept) {
        const Image *image = STATE(device, IMAGE, info->image); /* a swapchain's is not known */
        *kept = (Attachment){info->format, image ? image->samples : 1};
        keep_state(device, VK_OBJECT_TYPE_IMAGE_VIEW, KEY(*view), kept, free);
    }
    return result;
}

void hook_DestroyImageView(VkDevice handle, VkImageView view,
                           const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, IMAGE_VIEW, view);
    device->next.DestroyImageView(handle, view, allocator);
}
