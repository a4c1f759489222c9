/* Moves the values of finished submissions into the capture, and recycles what they held. Nothing
   here waits for the device. */
#include "submission/queue.h"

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
    return spaces[VALUE_KIND_STAMP].count;
}

/* Gathers the values in `queue->values`. Missing ones stay 0, or all ones for a count. */
static bool read_on_host(Queue *queue, const Pending *pending) {
    Device *device = queue->device;
    EACH_QUERY_KIND(kind) {
        EACH(recording, pending->recordings) {
            EACH(run, (*recording)->spaces[kind].runs) {
                size_t count = run->count * VALUES_PER_QUERY[kind];
                if (!RESERVE(queue->values, count)) return false;
                uint64_t *values = queue->values.items + queue->values.count;
                memset(values, kind == VALUE_KIND_STAMP ? 0 : 0xFF, count * sizeof *values);
                if (read_queries(device, kind, *run, values) < 0) return false;
                queue->values.count += count;
            }
        }
    }
    return true;
}

static void write_completion(Queue *queue, const Pending *pending) {
    Device *device = queue->device;
    Outcome outcome = pending->outcome;
    queue->values.count = 0;
    if (!outcome && !device->lost && !pending->on_device && !read_on_host(queue, pending))
        outcome = OUTCOME_UNREAD;
    if (device->lost) outcome = OUTCOME_DEVICE_LOST;
    lock(&capture_lock);
    CompletionRecord completion = {.collected_ns = now_ns(),
                                   .first_value = capture_count(STREAM_VALUE),
                                   .submission = pending->record,
                                   .outcome = outcome};
    bool whole = outcome || capture_append(STREAM_VALUE, queue->values.items, queue->values.count);
    for (int kind = 0; !outcome && kind < VALUE_KINDS; kind++)
        EACH(run, pending->landings[kind].runs)
            whole =
                whole && capture_append(STREAM_VALUE, run->slab->mapped + run->first, run->count);
    if (!whole) completion.outcome = OUTCOME_UNREAD;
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

void collect_queue(Queue *queue) {
    Device *device = queue->device;
    ASSERT_HELD(&device->lock);
    poll_markers(queue);
    for (Pending *pending; (pending = queue->running.first);) {
        bool traced = pending->record != NO_INDEX;
        bool done = pending->serial <= queue->done_serial || device->lost;
        if (!done && pending->serial > LOAD(queue->submitted_serial)) break;
        if (!done && (pending->on_device || (traced && !last_values_landed(device, pending)))) {
            device->busy |= traced;
            break;
        }
        if (traced) write_completion(queue, pending);
        pending_pop(&queue->running);
        if (pending->on_device) pending_append(&queue->collected, pending);
        else pending_free(queue, pending);
    }
    while (queue->collected.first && queue->collected.first->serial <= queue->marked_serial)
        pending_free(queue, pending_pop(&queue->collected));
}

void collect(Device *device) {
    for (uint32_t i = 0; i < device->queue_count; i++) collect_queue(&device->queues[i]);
}
