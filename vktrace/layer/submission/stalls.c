/* Looks into work that has not finished for a long time, or that a lost device never will, and
   writes down how far it has come. Nothing here waits for the device. */
#include <stdio.h>

#include "submission/queue.h"

#define STALL_NS (200 * MILLISECOND_NS)
/* Slots are read across the bus, under a lock that the program's submits and waits need. */
#define REST_FOR_EACH_LOOK 100
/* Bounds the memory for a queue that the host never waits on. */
#define MOST_HOLDS 16384

/* A semaphore's own place in the table of handles is taken by its signals. */
#define OBJECT_TYPE_TIMELINE ((VkObjectType)(VK_OBJECT_TYPE_MAX_ENUM - 1))

typedef struct {
    uint32_t id; /* tells it from a later one with the same handle */
    char name[64];
} Timeline;

static Timeline *find_timeline(const Device *device, VkSemaphore semaphore) {
    ASSERT_HELD(&device->lock);
    return handle_find(device, OBJECT_TYPE_TIMELINE, KEY(semaphore));
}

VkResult hook_CreateSemaphore(VkDevice handle, const VkSemaphoreCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkSemaphore *created) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateSemaphore(handle, info, allocator, created);
    const VkSemaphoreTypeCreateInfo *type =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    bool is_timeline = !result && type && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE;
    Timeline *timeline = is_timeline ? allocate(sizeof *timeline) : NULL;
    if (!timeline) return result;
    timeline->id = new_object_id();
    snprintf(timeline->name, sizeof timeline->name, "%#llx", (unsigned long long)KEY(*created));
    keep_state(device, OBJECT_TYPE_TIMELINE, KEY(*created), timeline, free);
    return result;
}

void name_semaphore(Device *device, VkSemaphore semaphore, const char *name) {
    lock(&device->lock);
    Timeline *timeline = find_timeline(device, semaphore);
    if (timeline && *name) snprintf(timeline->name, sizeof timeline->name, "%s", name);
    unlock(&device->lock);
}

void forget_timeline(Device *device, VkSemaphore semaphore) {
    lock(&device->lock);
    handle_drop(device, OBJECT_TYPE_TIMELINE, KEY(semaphore));
    unlock(&device->lock);
}

void note_holds(Submission submission, Use use) {
    Queue *queue = use.queue;
    Point wait;
    for (uint32_t i = 0; submission_wait(submission, i, &wait); i++) {
        const Timeline *timeline = find_timeline(queue->device, wait.semaphore);
        if (timeline) APPEND(queue->holds, (Hold){wait, timeline->id, use.serial});
    }
    while (queue->holds.count &&
           (queue->holds.items[queue->holds.head].serial <= queue->done_serial ||
            queue->holds.count - queue->holds.head > MOST_HOLDS))
        DROP_FIRST(queue->holds);
}

/* A wait holds back its own submission and all later ones. Returns the semaphore's name, if any. */
static const char *find_hold(const Queue *queue, uint64_t serial, ProgressRecord *progress) {
    Device *device = queue->device;
    EACH(hold, queue->holds) {
        if (hold->serial > serial || device->lost || !device->next.GetSemaphoreCounterValue) break;
        VkSemaphore semaphore = hold->point.semaphore;
        const Timeline *timeline = find_timeline(device, semaphore);
        uint64_t value = 0;
        if (!timeline || timeline->id != hold->timeline_id ||
            device->next.GetSemaphoreCounterValue(device->handle, semaphore, &value) ||
            value >= hold->point.value)
            continue;
        progress->awaited_value = hold->point.value;
        progress->semaphore_value = value;
        return timeline->name;
    }
    return NULL;
}

/* Adds a recording's stamps and slots to `queue->values`, with 0 for all that is still to come.
   Couriers reset stamps only as they run, and their devices may block when asked for one. */
static bool look_at(Queue *queue, const Recording *recording, bool with_stamps) {
    Device *device = queue->device;
    static const ValueKind KINDS[] = {VALUE_KIND_STAMP, VALUE_KIND_SLOT, VALUE_KIND_LEAN_SLOT};
    for (const ValueKind *kind = KINDS; kind < KINDS + LENGTH(KINDS); kind++) {
        EACH(run, recording->spaces[*kind].runs) {
            size_t count = run->count * VALUES_PER_QUERY[*kind];
            if (!RESERVE(queue->values, count)) return false;
            uint64_t *values = memset(queue->values.items + queue->values.count, 0, count * sizeof *values);
            queue->values.count += count;
            if (*kind != VALUE_KIND_STAMP) peek_at_slots(*kind, *run, values);
            else if (with_stamps)
                device->next.GetQueryPoolResults(device->handle, run->slab->pool, run->first,
                                                 run->count, count * sizeof *values, values,
                                                 sizeof *values, VK_QUERY_RESULT_64_BIT);
        }
    }
    return true;
}

/* Returns whether the queue may have gone on to the next submission. */
static bool write_progress(Queue *queue, Pending *pending) {
    ProgressRecord progress = {.submission = pending->record,
                               .has_stamps = !pending->on_device && !queue->device->lost};
    queue->values.count = 0;
    EACH(recording, pending->recordings)
        if (!look_at(queue, *recording, progress.has_stamps)) return false;
    bool begun = false;
    EACH(value, queue->values) begun |= *value != 0;
    /* An inspected run's slots hold counts, which say nothing of progress. */
    if (queue->device->abilities & ABILITY_COUNTING) queue->values.count = 0;
    const char *semaphore = find_hold(queue, pending->serial, &progress);
    uint64_t hash = hash_bytes(1, queue->values.items, queue->values.count * sizeof(uint64_t));

    lock(&capture_lock);
    bool stored = pending->progress_hash == hash;
    if (!stored) {
        pending->progress_value = capture_count(STREAM_VALUE);
        stored = capture_append(STREAM_VALUE, queue->values.items, queue->values.count);
        pending->progress_hash = stored ? hash : 0;
    }
    progress.time_ns = now_ns();
    progress.first_value = pending->progress_value;
    progress.semaphore_text = capture_passing_text(semaphore);
    if (stored) capture_append(STREAM_PROGRESS, &progress, 1);
    unlock(&capture_lock);
    return begun && !semaphore;
}

void note_progress(Queue *queue) {
    ASSERT_HELD(&queue->device->lock);
    Pending *pending = queue->running.first;
    /* Untraced work is not looked into, but a semaphore that holds it holds all later work too. */
    if (pending && pending->record == NO_INDEX &&
        find_hold(queue, pending->serial, &(ProgressRecord){.time_ns = 0}))
        while (pending && pending->record == NO_INDEX) pending = pending->next;
    if (!pending || pending->record == NO_INDEX) return;
    queue->stalled_ns = pending->submit_ns;
    capture_begin_stall(queue->stalled_ns);
    while (pending && pending->record != NO_INDEX && write_progress(queue, pending))
        pending = pending->next;
}

/* A look writes at most one name, and a record for each submission that is running. */
static bool has_room_to_look(const Queue *queue) {
    size_t submissions = 0, values = 0;
    for (const Pending *pending = queue->running.first; pending; pending = pending->next) {
        submissions++;
        EACH(recording, pending->recordings)
            for (int kind = 0; kind < VALUE_KINDS; kind++)
                values += (*recording)->spaces[kind].count * VALUES_PER_QUERY[kind];
    }
    size_t names = queue->holds.count ? 1 : 0;
    return capture_has_room(STREAM_VALUE, values) &&
           capture_has_room(STREAM_PROGRESS, submissions) &&
           capture_has_room(STREAM_TEXT, names * (sizeof(uint32_t) + sizeof(Timeline)));
}

static bool look_for_stall(Queue *queue, int64_t time_ns) {
    const Pending *oldest = queue->running.first;
    uint64_t serial = oldest ? oldest->serial : 0;
    if (serial != queue->watched_serial) {
        if (queue->stalled_ns) capture_end_stall(queue->stalled_ns);
        queue->stalled_ns = 0;
        queue->watched_serial = serial;
        queue->next_look_ns = time_ns + STALL_NS;
    } else if (oldest && time_ns >= queue->next_look_ns) {
        if (!has_room_to_look(queue)) return false;
        note_progress(queue);
        queue->next_look_ns = time_ns + GREATER(STALL_NS, (now_ns() - time_ns) * REST_FOR_EACH_LOOK);
    }
    return true;
}

bool look_for_stalls(Device *device) {
    for (uint32_t i = 0; i < device->queue_count && !device->lost; i++)
        if (!look_for_stall(&device->queues[i], now_ns())) return false;
    return true;
}
