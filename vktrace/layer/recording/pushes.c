/* Pushes a slot's address to its dispatch, and keeps the program's own push constants whole. */
#include "recording/buffer.h"

/* A bit for each word that lies before a byte offset. */
static uint64_t words_before(uint32_t offset) {
    return offset >= PUSH_WORDS * PUSH_WORD_BYTES ? UINT64_MAX
                                                  : (1ull << offset / PUSH_WORD_BYTES) - 1;
}

static uint64_t address_words(const SlotLayout *slot) {
    return 1ull << slot->offsets[0] / PUSH_WORD_BYTES | 1ull << slot->offsets[1] / PUSH_WORD_BYTES;
}

/* An address of 0 tells the kernel to touch no memory. */
void push_address(Buffer *buffer, uint64_t address) {
    RecordingState *state = &buffer->state;
    const SlotLayout *slot = &state->bound[BIND_COMPUTE].slot;
    PushedWords *pushed = &state->pushed;
    state->graphics_touched |= slot->room.stages != VK_SHADER_STAGE_COMPUTE_BIT;
    pushed->overwritten |=
        (pushed->set[BANK_COMPUTE] | pushed->set[BANK_OTHERS]) & address_words(slot);
    uint32_t halves[] = {address, address >> 32};
    uint32_t at_once = slot->offsets[1] == slot->offsets[0] + PUSH_WORD_BYTES ? 2 : 1;
    for (uint32_t half = 0; half < LENGTH(halves); half += at_once)
        buffer->device->next.CmdPushConstants(buffer->handle, slot->room.layout, slot->room.stages,
                                              slot->offsets[half], at_once * PUSH_WORD_BYTES,
                                              &halves[half]);
}

/* Another kernel or a draw may use the same bytes as an address, and expect them to last. */
void note_push(Buffer *buffer, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
               uint32_t bytes, const void *values) {
    PushedWords *pushed = &buffer->state.pushed;
    bool reaches[BANKS] = {[BANK_COMPUTE] = stages & VK_SHADER_STAGE_COMPUTE_BIT,
                           [BANK_OTHERS] = stages != VK_SHADER_STAGE_COMPUTE_BIT};
    buffer->state.graphics_touched |= reaches[BANK_OTHERS];
    if (!buffer->device->times_shaders) return;
    uint32_t first = offset / PUSH_WORD_BYTES,
             end = LESSER((offset + bytes) / PUSH_WORD_BYTES, PUSH_WORDS);
    uint64_t words = words_before(offset + bytes) & ~words_before(offset), whole_again = words;
    for (int bank = 0; bank < BANKS; bank++) {
        if (!reaches[bank]) {
            whole_again &= ~pushed->set[bank];
            continue;
        }
        pushed->set[bank] |= words;
        for (uint32_t i = first; i < end; i++) {
            PushedWord *word = &pushed->words[bank][i];
            word->layout = layout;
            word->stages = stages;
            memcpy(&word->value, (const char *)values + (i - first) * PUSH_WORD_BYTES,
                   PUSH_WORD_BYTES);
        }
    }
    pushed->overwritten &= ~whole_again;
    pushed->compute_is_later &= ~words;
    if (reaches[BANK_COMPUTE]) pushed->compute_is_later |= words;
}

void note_push2(Buffer *buffer, const VkPushConstantsInfo *info) {
    note_push(buffer, info->layout, info->stageFlags, info->offset, info->size, info->pValues);
}

static void push_again(const Buffer *buffer, int bank, uint32_t index) {
    const PushedWords *pushed = &buffer->state.pushed;
    const PushedWord *word = &pushed->words[bank][index];
    if (pushed->set[bank] >> index & 1)
        buffer->device->next.CmdPushConstants(buffer->handle, word->layout, word->stages,
                                              index * PUSH_WORD_BYTES, PUSH_WORD_BYTES,
                                              &word->value);
}

/* Puts back the words that the next command can read, in the order in which they were pushed.
   A kernel with a slot reads none beyond its range, nor those that take its address. */
void restore_push_constants(Buffer *buffer, const SlotLayout *slot) {
    PushedWords *pushed = &buffer->state.pushed;
    uint64_t words = pushed->overwritten;
    if (slot) words &= words_before(slot->room.end) & ~address_words(slot);
    pushed->overwritten &= ~words;
    for (; words; words &= words - 1) {
        uint32_t index = __builtin_ctzll(words);
        bool compute_is_later = pushed->compute_is_later >> index & 1;
        push_again(buffer, compute_is_later ? BANK_OTHERS : BANK_COMPUTE, index);
        push_again(buffer, compute_is_later ? BANK_COMPUTE : BANK_OTHERS, index);
    }
}
