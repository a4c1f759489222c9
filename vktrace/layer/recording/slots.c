/* Gives each rewritten dispatch its slot, and chooses the way back for a recording's slots. */
#include "recording/buffer.h"

/* Past this much in one recording, and for an indirect dispatch, a slot is at most half as big. */
#define ROOMY_RECORDING_WORDS (256u << 10)
/* Past this much of capture, a trace would thin the samples anyway. A slot then has an entry for
   about every 64 workgroups, since with fewer they would queue for their entries. */
#define ROOMY_CAPTURE_BYTES (32u << 20)
#define THINNED_GROUP_BITS 6
#define THINNED_LEAST_BITS 5

/* Past this much in one recording, a counting dispatch gets only one row. */
#define ROOMY_TALLY_WORDS (2u << 20)

#define MOST_RECORDING_WORDS (8u << 20)
#define MOST_RECORDING_LEAN_SLOTS (256u << 10)

/* A lean slot has one row for few workgroups, and all of them for many. An H200 makes an atomic on
   one cache line every 2 ns, and can end ten subgroups in 1 ns. */
#define FEW_GROUPS 16
#define MANY_GROUPS 8192
#define USUAL_LEAN_ROWS 16

static int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

/* An indirect dispatch is taken to be huge. */
static uint64_t group_count(const CommandRecord *command) {
    if (!(command->flags & COMMAND_FLAG_HAS_GROUPS)) return UINT32_MAX;
    return (uint64_t)command->size[0] * command->size[1] * command->size[2];
}

static int sample_bits(const CommandRecord *command, const Space *slots) {
    int group_bits = bit_length(GREATER(group_count(command), 1) - 1);
    bool roomy = command->flags & COMMAND_FLAG_HAS_GROUPS && slots->count < ROOMY_RECORDING_WORDS;
    int bits = LESSER(group_bits, (int)SLOT_MAX_SAMPLE_BITS - !roomy);
    if (LOAD(control->used_bytes) < ROOMY_CAPTURE_BYTES) return bits;
    return LESSER(bits, GREATER(group_bits - THINNED_GROUP_BITS, THINNED_LEAST_BITS));
}

/* Returns the address of `count` more of a kind's units, or 0. */
static uint64_t take(Buffer *buffer, int kind, uint32_t count, uint32_t most,
                     CommandRecord *command) {
    Space *space = &buffer->recording->spaces[kind];
    if (space->count >= most) {
        command->flags |= COMMAND_FLAG_NO_SLOT;
        return 0;
    }
    Run slot;
    if (!space_take(buffer->device, kind, space, count, 0, &slot)) return 0;
    command->slot = space->count - count;
    return slot_address(kind, slot);
}

static uint64_t take_workgroup_slot(Buffer *buffer, CommandRecord *command) {
    int bits = sample_bits(command, &buffer->recording->spaces[VALUE_KIND_SLOT]);
    /* An even count keeps addresses 16-aligned, which leaves their low bits for the tag. */
    uint32_t words = (SLOT_HEADER_WORDS + (SLOT_SAMPLE_WORDS << bits) + 1) & ~1u;
    uint64_t address = take(buffer, VALUE_KIND_SLOT, words, MOST_RECORDING_WORDS, command);
    command->sample_bits = bits;
    return address ? address | bits : 0;
}

static uint64_t take_lean_slot(Buffer *buffer, CommandRecord *command) {
    bool narrow = buffer->device->abilities & ABILITY_NARROW_CLOCK;
    uint64_t groups = group_count(command);
    uint32_t rows = groups < MANY_GROUPS ? USUAL_LEAN_ROWS : LEAN_ROWS;
    if (narrow || groups <= FEW_GROUPS) rows = 1;
    uint64_t address = take(buffer, VALUE_KIND_LEAN_SLOT, 1, MOST_RECORDING_LEAN_SLOTS, command);
    Recording *recording = buffer->recording;
    if (address) recording->lean_bytes += use_rows(&recording->spaces[VALUE_KIND_LEAN_SLOT], rows);
    command->sample_bits = LEAN_SLOT;
    return address ? address | bit_length(rows - 1) : 0;
}

static uint64_t take_tally_slot(Buffer *buffer, CommandRecord *command, uint32_t row_words) {
    uint64_t rows = LESSER(group_count(command) / FEW_GROUPS, TALLY_MOST_WORDS / row_words);
    if (buffer->recording->spaces[VALUE_KIND_SLOT].count >= ROOMY_TALLY_WORDS) rows = 1;
    int bits = bit_length(LESSER(rows, LEAN_ROWS) / 2);
    uint64_t address =
        take(buffer, VALUE_KIND_SLOT, row_words << bits, MOST_RECORDING_WORDS, command);
    command->sample_bits = TALLY_SLOT + bits;
    return address ? address | bits : 0;
}

bool can_take_slots(const Buffer *buffer) {
    return buffer->recording && (!buffer->state.obstacle || buffer->state.repeats);
}

/* Returns the address to push to the kernel that is bound, or 0 if it is to report nothing. */
uint64_t take_slot(Buffer *buffer, CommandRecord *command) {
    const RecordingState *state = &buffer->state;
    const SlotLayout *slot = &state->bound[BIND_COMPUTE].slot;
    if (!can_take_slots(buffer) || state->pass.inside) return 0;
    if (slot->probe & PROBE_COUNTING) return take_tally_slot(buffer, command, slot->row_words);
    if (!rewrites_shaders(state->timing)) return 0;
    bool lean = !(slot->probe & PROBE_WORKGROUPS);
    return lean ? take_lean_slot(buffer, command) : take_workgroup_slot(buffer, command);
}

static SlotRoute choose_route(const Buffer *buffer) {
    const Recording *recording = buffer->recording;
    if (recording->simultaneous) return SLOTS_MOVED;
    if (buffer->secondary) return SLOTS_IN_PLACE; /* its slots become its caller's */
    /* Nothing may be recorded inside a suspended pass, or after some performance queries. */
    if (recording->suspended || buffer->state.query_ended) return SLOTS_MOVED;
    size_t bytes =
        recording->lean_bytes + recording->spaces[VALUE_KIND_SLOT].count * sizeof(uint64_t);
    return bytes <= buffer->device->store->in_place_bytes ? SLOTS_IN_PLACE : SLOTS_MIRRORED;
}

/* Comes after all of the program's commands in the buffer. */
void send_slots_back(Buffer *buffer) {
    Recording *recording = buffer->recording;
    if (!recording || !has_slots(recording->spaces)) return;
    recording->slot_route = choose_route(buffer);
    if (recording->slot_route == SLOTS_MOVED) clear_slots(recording->spaces);
    if (recording->slot_route == SLOTS_MOVED || buffer->secondary) return;

    /* The last stamp tells the host that the slots are back. It may also end a batch, unless that
       would add the copy to some command's time. */
    if (!buffer->state.batch.by_shader) close_batch(buffer);
    if (recording->slot_route == SLOTS_MIRRORED)
        record_mirroring(buffer->device, buffer->handle, recording->spaces);
    record_host_barrier(buffer->device, buffer->handle);
    end_batch_at(buffer, write_stamp(buffer));
}
