/* Descriptors in the journal. However the program wrote them, each becomes one entry. */
#include "device/journal.h"

typedef struct {
    bool for_compute; /* if it is for pushes */
    uint32_t count;
    VkDescriptorUpdateTemplateEntry entries[];
} Template;

void journal_set_layout(const Device *device, const VkDescriptorSetLayoutCreateInfo *info,
                        VkDescriptorSetLayout layout) {
    JOURNAL(SET_LAYOUT, KEY(layout));
    FOR(each, info->bindingCount, info->pBindings)
        JOURNAL(BINDING, KEY(layout), each->binding, each->descriptorType, each->descriptorCount);
}

/* The member of a write that holds descriptors of its type, if they are of buffers or images. */
typedef enum { HOLDS_OTHER, HOLDS_BUFFER, HOLDS_TEXELS, HOLDS_IMAGE } Holds;
static Holds holds(VkDescriptorType type) {
    switch (type) {
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER:
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC:
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC: return HOLDS_BUFFER;
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER:
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER: return HOLDS_TEXELS;
    case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER:
    case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE:
    case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE: return HOLDS_IMAGE;
    default: return HOLDS_OTHER;
    }
}

static void journal_run(const Device *device, Entry entry, uint64_t target,
                        VkDescriptorUpdateTemplateEntry run, const char *data) {
    Holds held = holds(run.descriptorType);
    for (uint32_t i = 0; held != HOLDS_OTHER && i < run.descriptorCount; i++) {
        const char *descriptor = data + run.offset + i * run.stride;
        /* A template's data need not be aligned. A view's handle takes the buffer's place. */
        VkDescriptorBufferInfo info = {0};
        if (held == HOLDS_IMAGE) descriptor += offsetof(VkDescriptorImageInfo, imageView);
        memcpy(&info, descriptor, held == HOLDS_BUFFER ? sizeof info : sizeof info.buffer);
        journal(device, entry,
                WORDS(target, run.dstBinding, run.dstArrayElement + i, run.descriptorType,
                      KEY(info.buffer), info.offset, info.range),
                NULL, 0);
    }
}

void journal_write(const Device *device, Entry entry, uint64_t target,
                   const VkWriteDescriptorSet *write) {
    const struct {
        const void *data;
        size_t stride;
    } arrays[] = {[HOLDS_BUFFER] = {write->pBufferInfo, sizeof *write->pBufferInfo},
                  [HOLDS_TEXELS] = {write->pTexelBufferView, sizeof *write->pTexelBufferView},
                  [HOLDS_IMAGE] = {write->pImageInfo, sizeof *write->pImageInfo}};
    Holds held = holds(write->descriptorType);
    VkDescriptorUpdateTemplateEntry run = {write->dstBinding, write->dstArrayElement,
                                           write->descriptorCount, write->descriptorType,
                                           .stride = arrays[held].stride};
    journal_run(device, entry, target, run, arrays[held].data);
}

void journal_push(const Device *device, VkCommandBuffer commands, VkPipelineLayout layout,
                  uint32_t set, uint32_t count, const VkWriteDescriptorSet *writes) {
    JOURNAL(PUSH_SET, KEY(commands), KEY(layout), set);
    FOR(write, count, writes) journal_write(device, ENTRY_PUSH_DESCRIPTOR, KEY(commands), write);
}

void keep_template(const Device *device, const VkDescriptorUpdateTemplateCreateInfo *info,
                   VkDescriptorUpdateTemplate handle) {
    size_t bytes = info->descriptorUpdateEntryCount * sizeof *info->pDescriptorUpdateEntries;
    Template *kept = allocate(sizeof *kept + bytes);
    if (!kept) return;
    kept->for_compute = info->pipelineBindPoint == VK_PIPELINE_BIND_POINT_COMPUTE;
    kept->count = info->descriptorUpdateEntryCount;
    if (bytes) memcpy(kept->entries, info->pDescriptorUpdateEntries, bytes);
    keep_state(device, VK_OBJECT_TYPE_DESCRIPTOR_UPDATE_TEMPLATE, KEY(handle), kept, free);
}

void journal_template(const Device *device, Entry entry, uint64_t target,
                      VkDescriptorUpdateTemplate handle, const void *data) {
    const Template *kept = STATE(device, DESCRIPTOR_UPDATE_TEMPLATE, handle);
    for (uint32_t i = 0; kept && i < kept->count; i++)
        journal_run(device, entry, target, kept->entries[i], data);
}

void journal_template_push(const Device *device, VkCommandBuffer commands, VkPipelineLayout layout,
                           uint32_t set, VkDescriptorUpdateTemplate handle, const void *data) {
    const Template *kept = STATE(device, DESCRIPTOR_UPDATE_TEMPLATE, handle);
    if (!kept || !kept->for_compute) return;
    JOURNAL(PUSH_SET, KEY(commands), KEY(layout), set);
    journal_template(device, ENTRY_PUSH_DESCRIPTOR, KEY(commands), handle, data);
}

void journal_sets(const Device *device, VkCommandBuffer commands, uint32_t first, uint32_t count,
                  const VkDescriptorSet *sets, uint32_t offset_count, const uint32_t *offsets) {
    FOR(offset, offset_count, offsets) JOURNAL(DYNAMIC_OFFSET, KEY(commands), *offset);
    JOURNAL_WITH(BIND_SETS, sets, count * sizeof *sets, KEY(commands), first);
}
