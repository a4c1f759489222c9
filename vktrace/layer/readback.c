/* Moves the values of finished batches into the capture, and recycles what they held. Nothing
   here waits for the device. */
#include "layer.h"

#define TEARDOWN_PATIENCE_NS (5 * SECOND_NS)

void pending_append(PendingList *list, Pending *pending) {
    pending->next = NULL;
    *(list->last ? &list->last->next : &list->first) = pending;
    list->last = pending;
}

static Pending *pending_pop(PendingList *list) {
    Pending *pending = list->first;
    if (pending && !(list->first = pending->next)) list->last = NULL;
    return pending;
}

static void pending_free(Queue *queue, Pending *pending) {
    EACH(recording, pending->recordings) recording_release(*recording);
    EACH(courier, pending->couriers) APPEND(queue->idle_couriers, *courier);
    for (int kind = 0; kind < VALUE_KINDS; kind++)
        space_release(queue->device, &pending->landings[kind]);
    free(pending->recordings.items);
    free(pending->couriers.items);
    free(pending);
}

void note_result(Device *device, VkResult result) {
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

/* Queries are reset before each submit, so the last of them appear only as the batch ends.
   A count may end after the last stamp. */
static bool last_values_landed(Device *device, const Pending *pending) {
    if (!pending->recordings.count) return false;
    const Space *spaces = pending->recordings.items[pending->recordings.count - 1]->spaces;
    for (int kind = 0; kind < VALUE_KIND_SLOT; kind++) {
        if (!spaces[kind].count) continue;
        Run last = spaces[kind].runs.items[spaces[kind].runs.count - 1];
        last.first += last.count - 1;
        last.count = 1;
        if (read_queries(device, kind, last, (uint64_t[MOST_VALUES_PER_QUERY]){0})) return false;
    }
    return spaces[VALUE_KIND_STAMP].count;
}

/* Gathers the values in `device->values`. Missing ones stay 0, or all ones for a count. */
static bool read_on_host(Device *device, const Pending *pending) {
    for (int kind = 0; kind < VALUE_KIND_SLOT; kind++) {
        EACH(recording, pending->recordings) {
            EACH(run, (*recording)->spaces[kind].runs) {
                size_t count = run->count * VALUES_PER_QUERY[kind];
                if (!RESERVE(device->values, count)) return false;
                uint64_t *values = device->values.items + device->values.count;
                memset(values, kind == VALUE_KIND_STAMP ? 0 : 0xFF, count * sizeof *values);
                if (read_queries(device, kind, *run, values) < 0) return false;
                device->values.count += count;
            }
        }
    }
    return true;
}

static void write_completion(Device *device, const Pending *pending) {
    Outcome outcome = pending->outcome;
    device->values.count = 0;
    if (!outcome && !device->lost && !pending->on_device && !read_on_host(device, pending))
        outcome = OUTCOME_UNREAD;
    if (device->lost) outcome = OUTCOME_DEVICE_LOST;
    pthread_mutex_lock(&capture_lock);
    CompletionRecord completion = {now_ns(), capture_count(STREAM_VALUE), pending->submission,
                                   outcome};
    bool whole =
        outcome || capture_append(STREAM_VALUE, device->values.items, device->values.count);
    for (int kind = 0; !outcome && kind < VALUE_KINDS; kind++)
        EACH(run, pending->landings[kind].runs)
            whole =
                whole && capture_append(STREAM_VALUE, run->slab->mapped + run->first, run->count);
    if (!whole) completion.outcome = OUTCOME_UNREAD;
    capture_append(STREAM_COMPLETION, &completion, 1);
    pthread_mutex_unlock(&capture_lock);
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
        APPEND(device->idle_fences, marker.fence);
        DROP_FIRST(queue->markers);
    }
}

void collect_queue(Queue *queue) {
    Device *device = queue->device;
    poll_markers(queue);
    for (Pending *pending; (pending = queue->running.first);) {
        bool traced = pending->submission != NO_INDEX;
        bool done = pending->serial <= queue->done_serial || device->lost;
        if (!done && pending->serial > LOAD(queue->submitted_serial)) break;
        if (!done && (pending->on_device || (traced && !last_values_landed(device, pending)))) {
            device->busy |= traced;
            break;
        }
        if (traced) write_completion(device, pending);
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

/* Drops the batches of a submit call that failed, from `first` on. */
void withdraw_batches(Use first) {
    PendingList all = first.queue->running;
    first.queue->running = (PendingList){0};
    for (Pending *pending; (pending = pending_pop(&all));) {
        if (pending->serial < first.serial) {
            pending_append(&first.queue->running, pending);
            continue;
        }
        EACH(recording, pending->recordings) withdraw_claim(*recording, first);
        pending_free(first.queue, pending);
    }
}

/* The program's work has ended, but the layer's last fence may follow just behind it. */
void queue_destroy(Queue *queue) {
    Device *device = queue->device;
    if (queue->markers.count) {
        VkFence last = queue->markers.items[queue->markers.count - 1].fence;
        device->next.WaitForFences(device->handle, 1, &last, VK_TRUE, TEARDOWN_PATIENCE_NS);
    }
    collect_queue(queue);
    while (queue->running.first) pending_free(queue, pending_pop(&queue->running));
    while (queue->collected.first) pending_free(queue, pending_pop(&queue->collected));
    EACH(marker, queue->markers) device->next.DestroyFence(device->handle, marker->fence, NULL);
    if (queue->courier_pool)
        device->next.DestroyCommandPool(device->handle, queue->courier_pool, NULL);
    free(queue->markers.items);
    free(queue->awaited.items);
    free(queue->idle_couriers.items);
}
