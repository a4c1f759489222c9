/* Makes room in pipeline layouts for a slot's address, which is 8 bytes of push constants. */
#include "kernels/kernels.h"

typedef struct {
    Device *device;
    VkPipelineLayout layout;
} OwnLayout;

static uint32_t end_of(VkPushConstantRange range) { return range.offset + range.size; }

/* A push must name the stages of every range that it touches, and lie inside each of them. So the
   room is the last stretch of the compute stage's range in which no other begins or ends. */
static PushRoom room_to_borrow(const VkPushConstantRange *ranges, uint32_t count, uint32_t end) {
    PushRoom room = {.end = end};
    for (const VkPushConstantRange *range = ranges; range < ranges + count; range++) {
        if (range->offset >= end) continue;
        bool covers_end = end_of(*range) >= end;
        room.offset = GREATER(room.offset, covers_end ? range->offset : end_of(*range));
        if (covers_end) room.stages |= range->stageFlags;
    }
    return room;
}

/* Stretches the compute stage's range over the address, or adds such a range. Equal ranges change
   alike, so compatible layouts stay compatible. The address goes just after the program's
   constants, where a kernel is likely to find it in the same cache line. Failing that, the rewriter
   may find words that the kernel does not read. The result has no layout yet, and no stages if
   there is no room at all. */
PushRoom make_room(const Device *device, const VkPushConstantRange **ranges, uint32_t *count,
                   Scratch *scratch) {
    if (!device->times_shaders) return (PushRoom){0};
    uint32_t own = *count, end = 0;
    for (uint32_t i = 0; i < *count; i++) {
        if ((*ranges)[i].stageFlags & VK_SHADER_STAGE_COMPUTE_BIT) own = i;
        end = GREATER(end, end_of((*ranges)[i]));
    }
    uint32_t own_end = own < *count ? end_of((*ranges)[own]) : 0;
    /* A shader's block may be padded to 16 bytes. */
    uint32_t offset = LESSER((end + 15) & ~15u, device->push_bytes - sizeof(uint64_t));
    /* No range may gain an overlap, or the program's pushes would name too few stages. */
    bool is_last = own == *count || own_end == end;
    if (offset < end || !is_last || device->keeps_ranges)
        return room_to_borrow(*ranges, *count, own_end <= device->push_bytes ? own_end : 0);
    VkPushConstantRange *copy = scratch_copy(scratch, *ranges, *count * sizeof *copy, sizeof *copy);
    if (!copy) return (PushRoom){0};
    if (own == *count)
        copy[(*count)++] = (VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, offset, 0};
    copy[own].size = offset + sizeof(uint64_t) - copy[own].offset;
    *ranges = copy;
    return (PushRoom){
        .stages = copy[own].stageFlags, .offset = offset, .end = end_of(copy[own]), .added = true};
}

static void slot_layout_destroy(void *state) {
    OwnLayout *own = state;
    own->device->next.DestroyPipelineLayout(own->device->handle, own->layout, NULL);
    free(own);
}

/* A program may destroy a layout while its pipelines live on, so pushes use the layer's own. */
VkPipelineLayout layout_with_ranges(Device *device, const VkPushConstantRange *ranges,
                                    uint32_t count) {
    uint64_t key = 1 | hash_bytes(0, ranges, count * sizeof *ranges);
    OwnLayout *own = handle_find(device, VK_OBJECT_TYPE_UNKNOWN, key);
    if (own) return own->layout;
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = count,
                                       .pPushConstantRanges = ranges};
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
    PushRoom room = make_room(device, &extended.pPushConstantRanges,
                              &extended.pushConstantRangeCount, &scratch);
    VkResult result = device->next.CreatePipelineLayout(handle, &extended, allocator, layout);
    if (result == VK_SUCCESS && room.stages)
        room.layout = layout_with_ranges(device, extended.pPushConstantRanges,
                                         extended.pushConstantRangeCount);
    PushRoom *kept = room.layout ? allocate(sizeof *kept) : NULL;
    if (kept) {
        *kept = room;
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
