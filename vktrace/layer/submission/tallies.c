/* Condenses the slots of dispatches that counted their work. A program mostly repeats itself, so
   each distinct result is written once, and a dispatch adds only that one's place. */
#include "submission/tallies.h"

/* In one window. Past this, a dispatch with a result not yet seen goes uncounted. */
#define MOST_DISTINCT_BYTES (32u << 20)
/* No Vulkan object has this type. Its handles are the hashes of results. */
#define RESULT_TYPE VK_OBJECT_TYPE_MAX_ENUM

/* Under the capture's lock. */
static uint64_t distinct_bytes, distinct_window;

static bool has_tally(const CommandRecord *command) {
    return command->slot != NO_INDEX && command->sample_bits != LEAN_SLOT &&
           command->sample_bits >= TALLY_SLOT;
}

uint32_t value_count(const Recording *recording, int kind) {
    if (kind != VALUE_KIND_SLOT || !(recording->device->abilities & ABILITY_COUNTING))
        return recording->spaces[kind].count * VALUES_PER_QUERY[kind];
    uint32_t count = 0;
    EACH(command, recording->commands) count += has_tally(command);
    return count;
}

/* A row's first word says how many of its words are maxima. The rest are sums. */
static void fold_rows(uint64_t *slot, uint32_t row_words, uint32_t rows) {
    for (const uint64_t *row = slot + row_words; row < slot + rows * row_words; row += row_words)
        for (uint32_t word = 0; row[0] && word < row_words; word++)
            slot[word] = word < row[0] ? GREATER(slot[word], row[word]) : slot[word] + row[word];
}

/* Returns its place in the capture, or 0. */
static uint64_t keep_result(Device *device, const uint64_t *words, size_t bytes) {
    uint64_t key = hash_bytes(0, words, bytes) | 1;
    uint64_t blob = KEY(handle_find(device, RESULT_TYPE, key));
    if (blob) return blob;
    lock(&capture_lock);
    if (distinct_window != LOAD(control->window_serial)) distinct_bytes = 0;
    distinct_window = LOAD(control->window_serial);
    if ((distinct_bytes += bytes) <= MOST_DISTINCT_BYTES) blob = capture_blob(words, bytes);
    unlock(&capture_lock);
    if (blob) handle_add(device, RESULT_TYPE, key, (void *)(uintptr_t)blob, NULL);
    return blob;
}

/* Slots lie in the order of their commands, so each ends where the next begins. */
static uint32_t slot_end(const Recording *recording, const CommandRecord *command) {
    while (++command < recording->commands.items + recording->commands.count)
        if (has_tally(command)) return command->slot;
    return recording->spaces[VALUE_KIND_SLOT].count;
}

uint32_t condense_tallies(const Recording *recording, uint64_t *words) {
    uint32_t count = 0;
    EACH(command, recording->commands) {
        if (!has_tally(command)) continue;
        uint64_t *slot = words + command->slot;
        uint32_t rows = 1u << (command->sample_bits - TALLY_SLOT);
        uint32_t row_words = (slot_end(recording, command) - command->slot) / rows;
        fold_rows(slot, row_words, rows);
        words[count++] = keep_result(recording->device, slot, row_words * sizeof *slot);
    }
    return count;
}
