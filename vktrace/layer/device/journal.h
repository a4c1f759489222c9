/* The journal of an inspected device: what the program did with its resources, as it said it.
   vktrace/capture/journal.py lists the entries, and codegen/watches.py the calls that make them. */
#pragma once
#include "device/device.h"

/* Appends an entry of 64-bit words. Its tail, which is of any length, is padded to whole words. */
void journal(const Device *device, Entry entry, const uint64_t *words, size_t count,
             const void *tail, size_t tail_bytes);
#define WORDS(...) (const uint64_t[]){__VA_ARGS__}, LENGTH(((const uint64_t[]){__VA_ARGS__}))
#define JOURNAL_WITH(entry, tail, tail_bytes, ...) \
    journal(device, ENTRY_##entry, WORDS(__VA_ARGS__), tail, tail_bytes)
#define JOURNAL(entry, ...) JOURNAL_WITH(entry, NULL, 0, __VA_ARGS__)

#define FOR(item, count, items) \
    for (__typeof__(&*(items)) item = (items); item && item < (items) + (count); item++)

void journal_memory(const Device *device, const VkMemoryAllocateInfo *info, VkDeviceMemory memory);
void journal_buffer(const Device *device, const VkBufferCreateInfo *info, VkBuffer buffer);
void journal_image(const Device *device, const VkImageCreateInfo *info, VkImage image);
void journal_barrier(const Device *device, VkCommandBuffer commands, VkPipelineStageFlags from,
                     VkPipelineStageFlags to, uint32_t memory_count, const VkMemoryBarrier *memory,
                     uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                     uint32_t image_count, const VkImageMemoryBarrier *images);
void journal_dependency(const Device *device, VkCommandBuffer commands,
                        const VkDependencyInfo *info);

/* descriptors.c. A `target` is a descriptor set, or a command buffer that is being pushed to. */
void journal_set_layout(const Device *device, const VkDescriptorSetLayoutCreateInfo *info,
                        VkDescriptorSetLayout layout);
void journal_write(const Device *device, Entry entry, uint64_t target,
                   const VkWriteDescriptorSet *write);
void journal_push(const Device *device, VkCommandBuffer commands, VkPipelineLayout layout,
                  uint32_t set, uint32_t count, const VkWriteDescriptorSet *writes);
void keep_template(const Device *device, const VkDescriptorUpdateTemplateCreateInfo *info,
                   VkDescriptorUpdateTemplate handle);
void journal_template(const Device *device, Entry entry, uint64_t target,
                      VkDescriptorUpdateTemplate handle, const void *data);
void journal_template_push(const Device *device, VkCommandBuffer commands, VkPipelineLayout layout,
                           uint32_t set, VkDescriptorUpdateTemplate handle, const void *data);
void journal_sets(const Device *device, VkCommandBuffer commands, uint32_t first, uint32_t count,
                  const VkDescriptorSet *sets, uint32_t offset_count, const uint32_t *offsets);
