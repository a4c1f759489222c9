/* Makes room in pipeline layouts for a slot's address: 8 more bytes of push constants. */
#include "kernels/kernels.h"

typedef struct {
    Device *device;
    VkPipelineLayout layout;
} OwnLayout;

/* Stretches the compute stage's range over the slot's address, or adds such a range. Equal ranges
   change alike, so compatible layouts stay compatible. The address goes just after the program's
   constants, where a kernel is likely to find it in the same cache line. The result has no layout
   yet, and no stages if the ranges stay as they are. */
SlotLayout extend_ranges(const Device *device, const VkPushConstantRange **ranges, uint32_t *count,
                         Scratch *scratch) {
    uint32_t own = *count, end = 0;
    for (uint32_t i = 0; i < *count; i++) {
        if ((*ranges)[i].stageFlags & VK_SHADER_STAGE_COMPUTE_BIT) own = i;
        end = GREATER(end, (*ranges)[i].offset + (*ranges)[i].size);
    }
    /* A shader's block may be padded to 16 bytes. */
    uint32_t offset = LESSER((end + 15) & ~15u, device->push_bytes - sizeof(uint64_t));
    /* A push must name the stages of every range that it touches, so none may gain an overlap. */
    bool is_last = own == *count || (*ranges)[own].offset + (*ranges)[own].size == end;
    if (!device->times_shaders || offset < end || !is_last) return (SlotLayout){0};
    VkPushConstantRange *copy = scratch_copy(scratch, *ranges, *count * sizeof *copy, sizeof *copy);
    if (!copy) return (SlotLayout){0};
    if (own == *count)
        copy[(*count)++] = (VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, offset, 0};
    copy[own].size = offset + sizeof(uint64_t) - copy[own].offset;
    *ranges = copy;
    return (SlotLayout){.stages = copy[own].stageFlags, .offset = offset};
}

static void slot_layout_destroy(void *state) {
    OwnLayout *own = state;
    own->device->next.DestroyPipelineLayout(own->device->handle, own->layout, NULL);
    free(own);
}

/* A program may destroy a layout while its pipelines live on, so pushes use the layer's own. */
static VkPipelineLayout layout_with_ranges(Device *device, const VkPipelineLayoutCreateInfo *like) {
    uint64_t key = 1 | hash_bytes(0, like->pPushConstantRanges,
                                  like->pushConstantRangeCount * sizeof *like->pPushConstantRanges);
    OwnLayout *own = handle_find(device, VK_OBJECT_TYPE_UNKNOWN, key);
    if (own) return own->layout;
    VkPipelineLayoutCreateInfo info = {like->sType,
                                       .pushConstantRangeCount = like->pushConstantRangeCount,
                                       .pPushConstantRanges = like->pPushConstantRanges};
    if (!(own = allocate(sizeof *own))) return VK_NULL_HANDLE;
    own->device = device;
    if (device->next.CreatePipelineLayout(device->handle, &info, NULL, &own->layout))
        own->layout = VK_NULL_HANDLE;
    if (own->layout && handle_add(device, VK_OBJECT_TYPE_UNKNOWN, key, own, slot_layout_destroy))
        return own->layout;
    slot_layout_destroy(own);
    return VK_NULL_HANDLE;
}

VkResult hook_CreatePipelineLayout(VkDevice handle, const VkPipelineLayoutCreateInfo *info,
                                   const VkAllocationCallbacks *allocator,
                                   VkPipelineLayout *layout) {
    Device *device = find_device(handle);
    Scratch scratch = {0};
    VkPipelineLayoutCreateInfo extended = *info;
    SlotLayout slot = extend_ranges(device, &extended.pPushConstantRanges,
                                    &extended.pushConstantRangeCount, &scratch);
    VkResult result = device->next.CreatePipelineLayout(handle, &extended, allocator, layout);
    if (result == VK_SUCCESS && slot.stages) slot.layout = layout_with_ranges(device, &extended);
    SlotLayout *kept = slot.layout ? allocate(sizeof *kept) : NULL;
    if (kept) {
        *kept = slot;
        keep_state(device, VK_OBJECT_TYPE_PIPELINE_LAYOUT, KEY(*layout), kept, free);
    }
    scratch_free(&scratch);
    return result;
}

void hook_DestroyPipelineLayout(VkDevice handle, VkPipelineLayout layout,
                                const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, PIPELINE_LAYOUT, layout);
    device->next.DestroyPipelineLayout(handle, layout, allocator);
}
