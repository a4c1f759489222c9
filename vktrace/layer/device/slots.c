/* Slots lie in memory that both sides can reach. The host clears them, since it writes across the
   bus at no cost to the device. It reads more slowly, so the device first copies any large number. */
#include "device/slots.h"

#define MOST_REGIONS 32
#define LEAN_SHEET_WORDS (LEAN_SHEET_SLOTS * LEAN_SLOT_WORDS)

/* A copy at the end of a buffer stops an H100 for 7 µs. Reading in place may take the host about
   three times that, since most of it falls while the host would only have waited. */
#define IN_PLACE_NS 24000
#define LEAST_IN_PLACE_BYTES (2 * BUS_LINE_BYTES)
#define TRIAL_WORDS 512
#define TRIALS 3

#define COMPUTE_STAGE VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define TRANSFER_STAGE VK_PIPELINE_STAGE_TRANSFER_BIT
#define BOTH_STAGES (COMPUTE_STAGE | TRANSFER_STAGE)

static size_t first_word(int kind, uint32_t slot) {
    if (kind != VALUE_KIND_LEAN_SLOT) return slot;
    return slot / LEAN_SHEET_SLOTS * LEAN_SHEET_WORDS + slot % LEAN_SHEET_SLOTS;
}

/* A run of lean slots begins a sheet, and has the rest of its last sheet to itself. */
static size_t word_count(int kind, Run run) {
    if (kind != VALUE_KIND_LEAN_SLOT) return run.count;
    return (run.count + LEAN_SHEET_SLOTS - 1) / LEAN_SHEET_SLOTS * LEAN_SHEET_WORDS;
}

static VkBufferCopy region(int kind, Run from, Run to) {
    return (VkBufferCopy){first_word(kind, from.first) * WORD_BYTES,
                          first_word(kind, to.first) * WORD_BYTES,
                          word_count(kind, from) * WORD_BYTES};
}

/* Processors and virtual machines differ a hundredfold in this. */
static size_t bytes_read_in(int64_t time_ns, const Slab *slab) {
    uint64_t words[TRIAL_WORDS];
    int64_t least_ns = INT64_MAX;
    for (int trial = 0; trial < TRIALS; trial++) {
        bus_refresh();
        int64_t start_ns = now_ns();
        bus_read(words, slab->mapped + trial * TRIAL_WORDS, TRIAL_WORDS);
        bus_refresh();
        int64_t taken_ns = now_ns() - start_ns;
        least_ns = LESSER(least_ns, taken_ns);
    }
    return sizeof words * time_ns / GREATER(least_ns, 1);
}

/* A GPU may have little memory of its own that the host can map, and a program may take it all.
   Slots in the host's memory would double the time of a small kernel, so the first come early. */
void prepare_slots(Device *device) {
    bool needs_slab = device->times_shaders && !device->on_cpu;
    const Slab *slab = needs_slab ? store_reserve(device, VALUE_KIND_LEAN_SLOT) : NULL;
    size_t bytes = slab && device->reads_on_host ? bytes_read_in(IN_PLACE_NS, slab) : 0;
    device->store->in_place_bytes = GREATER(bytes, LEAST_IN_PLACE_BYTES);
}

VkDeviceAddress slot_address(int kind, Run slot) {
    return slot.slab->address + first_word(kind, slot.first) * WORD_BYTES;
}

static uint8_t *rows_of(const Slab *slab, uint32_t lean_slot) {
    return &slab->strip_rows[lean_slot / LEAN_STRIP_SLOTS];
}

/* Notes how many rows the slot that was last taken uses. Returns the bytes that it adds to a read. */
size_t use_rows(const Space *lean_slots, uint32_t rows) {
    const Run *run = &lean_slots->runs.items[lean_slots->runs.count - 1];
    uint32_t slot = run->first + run->count - 1;
    uint8_t *used = rows_of(run->slab, slot);
    bool begins_strip = slot % LEAN_STRIP_SLOTS == 0;
    uint32_t rows_before = begins_strip ? 0 : *used;
    *used = GREATER(rows_before, rows);
    return (begins_strip + *used - rows_before) * BUS_LINE_BYTES;
}

/* Makes the next lean slot begin a sheet. */
void end_sheet(Space *spaces) {
    spaces[VALUE_KIND_LEAN_SLOT].room -= spaces[VALUE_KIND_LEAN_SLOT].room % LEAN_SHEET_SLOTS;
}

/* Takes a slot in `to` for each one in `from`, in the same order. */
bool plan_moves(Device *device, const Space *from, Space *to, Moves *moves) {
    end_sheet(to);
    EACH_SLOT_KIND(kind) {
        EACH(run, from[kind].runs) {
            for (uint32_t done = 0; done < run->count; done += chunk_size(kind)) {
                uint32_t count = LESSER(run->count - done, chunk_size(kind));
                Move move = {kind, .from = {run->slab, run->first + done, count, 0}};
                if (!space_take(device, kind, &to[kind], count, 0, &move.to) ||
                    !APPEND(*moves, move))
                    return false;
                if (kind == VALUE_KIND_LEAN_SLOT)
                    memcpy(rows_of(move.to.slab, move.to.first),
                           rows_of(run->slab, move.from.first), LEAN_SHEET_STRIPS);
                end_sheet(to);
            }
        }
    }
    return true;
}

/* It names the layer's own buffer, so that it mends none of the program's memory hazards. */
static void slab_barrier(const Device *device, VkCommandBuffer commands, const Slab *slab,
                         VkPipelineStageFlags from, VkPipelineStageFlags to) {
    VkAccessFlags written = (from & COMPUTE_STAGE ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
                            (from & TRANSFER_STAGE ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
    VkAccessFlags needed =
        (to & COMPUTE_STAGE ? VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT : 0) |
        (to & TRANSFER_STAGE ? VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT : 0);
    VkBufferMemoryBarrier barrier = {VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                     .srcAccessMask = written,
                                     .dstAccessMask = needed,
                                     .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                     .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                     .buffer = slab->buffer,
                                     .size = VK_WHOLE_SIZE};
    device->next.CmdPipelineBarrier(commands, from, to, 0, 0, NULL, 1, &barrier, 0, NULL);
}

void record_moves(const Device *device, VkCommandBuffer commands, const Move *moves, size_t count,
                  bool into_mirrors) {
    for (const Move *move = moves; move < moves + count; move++) {
        const Slab *source = move->from.slab;
        const Slab *target = into_mirrors ? move->to.slab->mirror : move->to.slab;
        if (move == moves || source != move[-1].from.slab)
            slab_barrier(device, commands, source, BOTH_STAGES, TRANSFER_STAGE);
        VkBufferCopy copy = region(move->kind, move->from, move->to);
        device->next.CmdCopyBuffer(commands, source->buffer, target->buffer, 1, &copy);
        /* Those slots will be copied on in their turn, and written again in the next run. */
        if (!into_mirrors) slab_barrier(device, commands, target, TRANSFER_STAGE, TRANSFER_STAGE);
    }
}

/* Later dispatches wait for this, since they may be the next to use the same slots. */
void record_clearing(const Device *device, VkCommandBuffer commands, const Space *spaces) {
    EACH_SLOT_KIND(kind) {
        EACH(run, spaces[kind].runs) {
            VkBufferCopy used = region(kind, *run, *run);
            slab_barrier(device, commands, run->slab, BOTH_STAGES, TRANSFER_STAGE);
            device->next.CmdFillBuffer(commands, run->slab->buffer, used.srcOffset, used.size, 0);
            slab_barrier(device, commands, run->slab, TRANSFER_STAGE, BOTH_STAGES);
        }
    }
}

/* Copies slots to the same places in their mirrors, with one command for each slab if it can. */
void record_mirroring(const Device *device, VkCommandBuffer commands, const Space *spaces) {
    VkBufferCopy regions[MOST_REGIONS];
    uint32_t count = 0;
    EACH_SLOT_KIND(kind) {
        const Run *end = spaces[kind].runs.items + spaces[kind].runs.count;
        EACH(run, spaces[kind].runs) {
            const Slab *slab = run->slab;
            if (slab->mirror == slab) continue;
            regions[count++] = region(kind, *run, *run);
            if (count < MOST_REGIONS && run + 1 < end && run[1].slab == slab) continue;
            slab_barrier(device, commands, slab, COMPUTE_STAGE, TRANSFER_STAGE);
            device->next.CmdCopyBuffer(commands, slab->buffer, slab->mirror->buffer, count,
                                       regions);
            count = 0;
        }
    }
}

/* No command waits for this one. */
void record_host_barrier(const Device *device, VkCommandBuffer commands) {
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                               VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    device->next.CmdPipelineBarrier(commands, BOTH_STAGES, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                                    &barrier, 0, NULL, 0, NULL);
}

void clear_slots(const Space *spaces) {
    EACH(run, spaces[VALUE_KIND_SLOT].runs)
        memset(run->slab->mapped + run->first, 0, run->count * WORD_BYTES);
    EACH(run, spaces[VALUE_KIND_LEAN_SLOT].runs) {
        for (uint32_t slot = run->first; slot < run->first + run->count; slot += LEAN_STRIP_SLOTS) {
            uint64_t *strip = run->slab->mapped + first_word(VALUE_KIND_LEAN_SLOT, slot);
            for (uint32_t row = 0, rows = *rows_of(run->slab, slot); row <= rows; row++)
                memset(strip + row * LEAN_ROW_WORDS, 0, BUS_LINE_BYTES);
        }
    }
}

/* Gives each slot an entry with its start and the latest of its ends. All rows are fetched before
   any is looked at, so that their reads overlap. */
static void read_strip(const uint64_t *strip, uint32_t slots, uint32_t rows, uint64_t *entries) {
    uint64_t near[LEAN_SLOT_WORDS][LEAN_STRIP_SLOTS];
    for (uint32_t row = 0; row <= rows; row++)
        bus_read(near[row], strip + row * LEAN_ROW_WORDS, slots);
    for (uint32_t slot = 0; slot < slots; slot++) {
        uint64_t end = 0;
        for (uint32_t row = 1; row <= rows; row++) end = GREATER(end, near[row][slot]);
        *entries++ = near[0][slot];
        *entries++ = end;
    }
}

static void read_rows(int kind, Run run, const uint64_t *words, uint32_t most_rows,
                      uint64_t *values) {
    bus_refresh();
    if (kind != VALUE_KIND_LEAN_SLOT) {
        bus_read(values, words + run.first, run.count);
        return;
    }
    for (uint32_t done = 0; done < run.count; done += LEAN_STRIP_SLOTS) {
        uint32_t slots = LESSER(run.count - done, LEAN_STRIP_SLOTS);
        uint32_t rows = LESSER(*rows_of(run.slab, run.first + done), most_rows);
        read_strip(words + first_word(kind, run.first + done), slots, rows,
                   values + done * LEAN_ENTRY_WORDS);
    }
}

void read_slots(int kind, Run run, bool from_mirror, uint64_t *values) {
    read_rows(kind, run, (from_mirror ? run.slab->mirror : run.slab)->mapped, LEAN_ROWS, values);
}

void peek_at_slots(int kind, Run run, uint64_t *values) {
    read_rows(kind, run, run.slab->mapped, 1, values);
}
