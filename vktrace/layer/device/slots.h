/* The memory that rewritten shaders leave their times in: clearing it, and getting it back. */
#pragma once
#include "device/store.h"

/* Each `spaces` below has a Space for each ValueKind. */
static inline bool has_slots(const Space *spaces) {
    return spaces[VALUE_KIND_SLOT].count || spaces[VALUE_KIND_LEAN_SLOT].count;
}

/* Slots that the device is to copy to others. */
typedef struct {
    int kind;
    Run from, to;
} Move;
typedef VECTOR(Move) Moves;

void prepare_slots(Device *device);
VkDeviceAddress slot_address(int kind, Run slot);
size_t use_rows(const Space *lean_slots, uint32_t rows);
void end_sheet(Space *spaces);
bool plan_moves(Device *device, const Space *from, Space *to, Moves *moves);

/* These record into a command buffer, outside any render pass. */
void record_moves(const Device *device, VkCommandBuffer commands, const Move *moves, size_t count,
                  bool into_mirrors);
void record_clearing(const Device *device, VkCommandBuffer commands, const Space *spaces);
void record_mirroring(const Device *device, VkCommandBuffer commands, const Space *spaces);
void record_host_barrier(const Device *device, VkCommandBuffer commands);

/* These act at once, on slots that the device is not using. */
void clear_slots(const Space *spaces);
void read_slots(int kind, Run run, bool from_mirror, uint64_t *values);
/* For slots that are in use. Of a lean one it reads the start and the first row of ends. */
void peek_at_slots(int kind, Run run, uint64_t *values);
