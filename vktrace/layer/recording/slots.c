/* Tells each rewritten dispatch where its slot is, through 8 more bytes of push constants. */
#include "recording/buffer.h"

/* Beyond these sizes, new slots are lean. */
#define ROOMY_RECORDING_WORDS (256u << 10)
#define ROOMY_CAPTURE_BYTES (32u << 20)
#define MOST_RECORDING_WORDS (8u << 20)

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
