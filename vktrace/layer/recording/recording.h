/* What recording leaves for submission: command buffers, with their commands and queries. */
#pragma once
#include "device/slots.h"

/* One submission to a queue. */
typedef struct {
    struct Queue *queue;
    uint64_t serial;
} Use;

/* How a recording's slots get back to the host, and are cleared for its next execution. */
typedef enum {
    SLOTS_IN_PLACE, /* the host reads them where they are, and clears them as it submits */
    SLOTS_MIRRORED, /* likewise, but the buffer ends by copying them to their mirrors */
    SLOTS_MOVED, /* a courier moves them out after each execution, or a secondary's caller does */
} SlotRoute;

/* Where a recording's contents lie in the capture. They serve only the era that they came in. */
typedef struct {
    uint64_t era, first_command, barriers_blob;
} Written;

/* What one pass of recording left in a command buffer. Submissions keep it alive. */
typedef struct Recording {
    uint32_t references;
    Device *device;
    VECTOR(CommandRecord) commands;
    VECTOR(BarrierRecord) barriers;
    VECTOR(char) label_texts;
    VECTOR(struct Recording *) secondaries; /* those that own some of its queries */
    Space spaces[VALUE_KINDS];
    Run outer_stamps; /* two that couriers write around it; their slab is NULL if it has none */
    SlotRoute slot_route;
    size_t lean_bytes; /* that the host must read of its lean slots */
    bool simultaneous;
    bool resumes;   /* begins inside another buffer's render pass */
    bool suspended; /* so far, ends inside a suspended one */
    /* Under the device's lock. */
    bool contested, had_couriers;
    bool slots_used;    /* by an execution whose courier could not clear them */
    bool changed_queue; /* its execution before this one was on another */
    Written written;
    VECTOR(Use) uses; /* the latest on each queue that may still be running */
    uint64_t courier_round;
} Recording;

static inline bool has_queries(const Recording *recording) {
    for (int kind = 0; recording && kind < VALUE_KINDS; kind++)
        if (recording->spaces[kind].count) return true;
    return false;
}

Recording *recording_hold(Recording *recording);
void recording_release(Recording *recording);

/* The part of a command buffer's state that outlasts its recording calls. */
typedef struct {
    Recording *recording; /* NULL if tracing had stopped */
    uint64_t work_count;
    const char *name; /* under the device's lock */
} Recorded;
Recorded find_recorded(VkCommandBuffer handle);
void name_buffer(VkCommandBuffer handle, const char *name);
