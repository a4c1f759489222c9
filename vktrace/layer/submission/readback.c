/* Moves the values of finished submissions into the capture, and recycles what they held. Nothing
   here waits for the device. */
#include "submission/queue.h"
#include "submission/tallies.h"

void note_result(Device *device, VkResult result) {
    ASSERT_HELD(&device->lock);
    device->lost |= result == VK_ERROR_DEVICE_LOST;
}

static VkResult read_queries(Device *device, int kind, Run run, uint64_t *values) {
    size_t stride = VALUES_PER_QUERY[kind] * sizeof *values;
    VkResult result = device->next.GetQueryPoolResults(device->handle, run.slab->pool, run.first,
                                                       run.count, run.count * stride, values,
                                                       stride, VK_QUERY_RESULT_64_BIT);
    note_result(device, result);
    return result;
}

/* Queries are reset before each submit, so the last of them appear only as the submission ends.
   A count may end after the last stamp. */
static bool last_values_landed(Device *device, const Pending *pending) {
    if (!pending->recordings.count) return false;
    const Space *spaces = pending->recordings.items[pending->recordings.count - 1]->spaces;
    EACH_QUERY_KIND(kind) {
        if (!spaces[kind].count) continue;
        Run last = spaces[kind].runs.items[spaces[kind].runs.count - 1];
        last.first += last.count - 1;
        last.count = 1;
        if (read_queries(device, kind, last, (uint64_t[MOST_VALUES_PER_QUERY]){0})) return false;
    }
    /* A query is no fence, and an Arm processor could read the slots ahead of it. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return spaces[VALUE_KIND_STAMP].count;
}

static uint64_t *add_values(Queue *queue, size_t count) {
    if (!RESERVE(queue->values, count)) return NULL;
    queue->values.count += count;
    return queue->values.items + queue->values.count - count;
}

/* Missing values stay 0, or all ones for a count. */
static bool read_on_host(Queue *queue, const Pending *pending) {
    Device *device = queue->device;
    EACH_QUERY_KIND(kind) {
        EACH(recording, pending->recordings) {
            EACH(run, (*recording)->spaces[kind].runs) {
                size_t count = run->count * VALUES_PER_QUERY[kind];
                uint64_t *values = add_values(queue, count);
                if (!values) return false;
                memset(values, kind == VALUE_KIND_STAMP ? 0 : 0xFF, count * sizeof *values);
                if (read_queries(device, kind, *run, values) < 0) return false;
            }
        }
    }
    return true;
}

static bool read_landings(Queue *queue, const Pending *pending) {
    EACH_QUERY_KIND(kind) {
        EACH(run, pending->landings[kind].runs) {
            uint64_t *values = add_values(queue, run->count);
            if (!values) return false;
            memcpy(values, run->slab->mapped + run->first, run->count * sizeof *values);
        }
    }
    return true;
}

static bool add_slots(Queue *queue, const Recording *recording, int kind, Run run) {
    uint64_t *values = add_values(queue, run.count * VALUES_PER_QUERY[kind]);
    bool from_mirror = recording->slot_route != SLOTS_IN_PLACE;
    if (values) read_slots(kind, run, from_mirror, values);
    return values;
}

static bool read_all_slots(Queue *queue, const Pending *pending) {
    bool whole = true;
    EACH_SLOT_KIND(kind) {
        const Move *move = pending->moves.items;
        EACH(held, pending->recordings) {
            const Recording *recording = *held;
            size_t first = queue->values.count;
            if (recording->slot_route != SLOTS_MOVED) {
                EACH(run, recording->spaces[kind].runs)
                    whole &= add_slots(queue, recording, kind, *run);
            } else {
                for (uint32_t left = recording->spaces[kind].count; left; move++) {
                    if (move->kind != kind) continue;
                    whole &= add_slots(queue, recording, kind, move->to);
                    left -= move->to.count;
                }
            }
            if (whole && queue->values.count > first && queue->device->abilities & ABILITY_COUNTING)
                queue->values.count =
                    first + condense_tallies(recording, queue->values.items + first);
        }
    }
    return whole;
}

/* Gathers a submission's values in `queue->values`. */
static bool read_values(Queue *queue, const Pending *pending) {
    bool whole = pending->on_device ? read_landings(queue, pending) : read_on_host(queue, pending);
    return whole && read_all_slots(queue, pending);
}

static void write_completion(Queue *queue, const Pending *pending) {
    Device *device = queue->device;
    Outcome outcome = pending->outcome;
    queue->values.count = 0;
    if (!outcome && !device->lost && !read_values(queue, pending)) outcome = OUTCOME_UNREAD;
    if (device->lost) outcome = OUTCOME_DEVICE_LOST;
    lock(&capture_lock);
    CompletionRecord completion = {.collected_ns = now_ns(),
                                   .first_value = capture_count(STREAM_VALUE),
                                   .submission = pending->record,
                                   .outcome = outcome};
    if (!outcome && !capture_append(STREAM_VALUE, queue->values.items, queue->values.count))
        completion.outcome = OUTCOME_UNREAD;
    capture_append(STREAM_COMPLETION, &completion, 1);
    unlock(&capture_lock);
    device->busy = true;
}

static void poll_markers(Queue *queue) {
    Device *device = queue->device;
    while (queue->markers.count && !device->lost) {
        Marker marker = queue->markers.items[queue->markers.head];
        VkResult result = device->next.GetFenceStatus(device->handle, marker.fence);
        note_result(device, result);
        if (result != VK_SUCCESS || device->next.ResetFences(device->handle, 1, &marker.fence))
            return;
        queue->marked_serial = marker.serial;
        queue->done_serial = GREATER(queue->done_serial, marker.serial);
        APPEND(queue->idle_fences, marker.fence);
        DROP_FIRST(queue->markers);
    }
}

static bool has_room_for(const Pending *pending) {
    size_t count = 0;
    EACH(recording, pending->recordings)
        for (int kind = 0; kind < VALUE_KINDS; kind++) count += value_count(*recording, kind);
    return capture_has_room(STREAM_VALUE, count) && capture_has_room(STREAM_COMPLETION, 1);
}

/* Returns false if it stopped because a file would have had to grow. */
static bool collect_finished(Queue *queue, bool may_grow) {
    Device *device = queue->device;
    ASSERT_HELD(&device->lock);
    poll_markers(queue);
    if (device->lost) note_progress(queue);
    for (Pending *pending; (pending = queue->running.first);) {
        bool traced = pending->record != NO_INDEX;
        bool done = pending->serial <= queue->done_serial || device->lost;
        if (!done && pending->serial > LOAD(queue->submitted_serial)) break;
        if (!done && (pending->on_device || (traced && !last_values_landed(device, pending)))) {
            device->busy |= traced;
            break;
        }
        if (traced && !may_grow && !has_room_for(pending)) return false;
        if (traced) write_completion(queue, pending);
        pending_pop(&queue->running);
        if (pending->on_device) pending_append(&queue->collected, pending);
        else pending_free(queue, pending);
    }
    while (queue->collected.first && queue->collected.first->serial <= queue->marked_serial)
        pending_free(queue, pending_pop(&queue->collected));
    return true;
}

void collect_queue(Queue *queue) { collect_finished(queue, true); }

bool collect_without_growing(Device *device) {
    for (uint32_t i = 0; i < device->queue_count; i++)
        if (!collect_finished(&device->queues[i], false)) return false;
    return true;
}

void collect(Device *device) {
    for (uint32_t i = 0; i < device->queue_count; i++) collect_queue(&device->queues[i]);
}
