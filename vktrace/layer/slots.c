/* Tells each rewritten dispatch where its slot is, through 8 more bytes of push constants. */
#include "layer.h"

/* Beyond these sizes, new slots are lean. */
#define ROOMY_RECORDING_WORDS (256u << 10)
#define ROOMY_CAPTURE_BYTES (32u << 20)
#define MOST_RECORDING_WORDS (8u << 20)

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
    if (own->layout && handle_add(device, VK_OBJECT_TYPE_UNKNOWN, key, own)) return own->layout;
    slot_layout_destroy(own);
    return VK_NULL_HANDLE;
}

void slot_layout_destroy(void *state) {
    OwnLayout *own = state;
    own->device->next.DestroyPipelineLayout(own->device->handle, own->layout, NULL);
    free(own);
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
        keep_state(device, VK_OBJECT_TYPE_PIPELINE_LAYOUT, KEY(*layout), kept);
    }
    scratch_free(&scratch);
    return result;
}

void hook_DestroyPipelineLayout(VkDevice handle, VkPipelineLayout layout,
                                const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    free(TAKE_STATE(device, PIPELINE_LAYOUT, layout));
    device->next.DestroyPipelineLayout(handle, layout, allocator);
}

static int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static int sample_bits(const CommandRecord *command, const Space *slots) {
    if (!(command->flags & COMMAND_FLAG_HAS_GROUPS)) return SLOT_LEAN_SAMPLE_BITS;
    uint64_t groups = (uint64_t)command->size[0] * command->size[1] * command->size[2];
    bool roomy =
        slots->count < ROOMY_RECORDING_WORDS && LOAD(control->used_bytes) < ROOMY_CAPTURE_BYTES;
    int most_bits = roomy ? SLOT_MAX_SAMPLE_BITS : SLOT_LEAN_SAMPLE_BITS;
    return LESSER(bit_length(groups ? groups - 1 : 0), most_bits);
}

bool take_slot(Buffer *buffer, CommandRecord *command, uint64_t *address) {
    if (!buffer->recording || buffer->state.obstacle || buffer->state.timing != TIMING_MODE_SHADER)
        return false;
    Space *slots = &buffer->recording->spaces[VALUE_KIND_SLOT];
    if (slots->count >= MOST_RECORDING_WORDS) {
        command->flags |= COMMAND_FLAG_NO_SLOT;
        return false;
    }
    int bits = sample_bits(command, slots);
    /* An even count keeps addresses 16-aligned, which leaves their low bits for `bits`. */
    uint32_t words = (SLOT_HEADER_WORDS + (SLOT_SAMPLE_WORDS << bits) + 1) & ~1u;
    Run slot;
    if (!space_take(buffer->device, VALUE_KIND_SLOT, slots, words, 0, &slot)) return false;
    command->sample_bits = bits;
    command->slot = slots->count - words;
    *address = (slot.slab->address + slot.first * sizeof(uint64_t)) | bits;
    return true;
}

/* An address of 0 tells the kernel to touch no memory. */
void push_slot(Buffer *buffer, uint64_t address) {
    RecordingState *state = &buffer->state;
    SlotLayout slot = state->bound[BIND_COMPUTE].slot;
    state->graphics_touched |= slot.stages != VK_SHADER_STAGE_COMPUTE_BIT;
    state->pushed.overwritten |= state->pushed.set & 3ull << slot.offset / sizeof(uint32_t);
    buffer->device->next.CmdPushConstants(buffer->handle, slot.layout, slot.stages, slot.offset,
                                          sizeof address, &address);
}

/* A layout with a longer range uses the same bytes as an address, and may expect them to last. */
void note_push(Buffer *buffer, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
               uint32_t bytes, const void *values) {
    PushedWords *pushed = &buffer->state.pushed;
    buffer->state.graphics_touched |= stages != VK_SHADER_STAGE_COMPUTE_BIT;
    if (!buffer->device->times_shaders) return;
    uint32_t first = offset / sizeof(uint32_t), end = (offset + bytes) / sizeof(uint32_t);
    for (uint32_t i = first; i < LESSER(end, PUSH_WORDS); i++) {
        pushed->words[i].layout = layout;
        pushed->words[i].stages = stages;
        memcpy(&pushed->words[i].value, (const char *)values + (i - first) * sizeof(uint32_t),
               sizeof(uint32_t));
        pushed->set |= 1ull << i;
        pushed->overwritten &= ~(1ull << i);
    }
}

void note_push2(Buffer *buffer, const VkPushConstantsInfo *info) {
    note_push(buffer, info->layout, info->stageFlags, info->offset, info->size, info->pValues);
}

/* Puts back the words that the next command can read: with a slot, those before its address. */
void restore_push_constants(Buffer *buffer, const SlotLayout *slot) {
    PushedWords *pushed = &buffer->state.pushed;
    for (uint32_t i = 0; i < (slot ? slot->offset / sizeof(uint32_t) : PUSH_WORDS); i++) {
        if (!(pushed->overwritten >> i & 1)) continue;
        pushed->overwritten &= ~(1ull << i);
        buffer->device->next.CmdPushConstants(buffer->handle, pushed->words[i].layout,
                                              pushed->words[i].stages, i * sizeof(uint32_t),
                                              sizeof(uint32_t), &pushed->words[i].value);
    }
}
