/* Hands a recording's queries from one execution to the next. */
#include "submission/queue.h"

static bool runs(const Recording *outer, const Recording *recording) {
    EACH(secondary, outer->secondaries)
        if (runs(*secondary, recording)) return true;
    return outer == recording;
}

static void spoil_running_uses(Queue *queue, const Recording *recording) {
    for (Pending *pending = queue->running.first; pending; pending = pending->next)
        EACH(held, pending->recordings)
            if (runs(*held, recording)) pending->outcome = OUTCOME_RACED;
}

/* Whether the device itself readies the recording for its next execution on the same queue. */
static bool is_handed_on(const Recording *recording, bool on_device) {
    if (has_slots(recording->spaces) && recording->slot_route != SLOTS_MOVED) return false;
    return !recording->spaces[VALUE_KIND_STAMP].count || (on_device && recording->had_couriers);
}

/* Sets `contested` if another queue may be running the recording at the same time. Nothing can
   order the two without risking a deadlock, so both lose their times. Returns whether that befell
   it or one of its secondaries. */
bool claim_queries(Recording *recording, Use use, bool on_device) {
    ASSERT_HELD(&recording->device->lock);
    size_t kept = 0;
    recording->changed_queue = false;
    EACH(earlier, recording->uses) {
        Queue *queue = earlier->queue;
        if (queue == use.queue && is_handed_on(recording, on_device)) continue;
        recording->changed_queue |= queue != use.queue;
        /* Without the flag, submitting it again proves that it has finished. */
        if (!recording->simultaneous)
            queue->done_serial = GREATER(queue->done_serial, earlier->serial);
        collect_queue(queue);
        if (earlier->serial <= queue->done_serial || queue_follows(use.queue, *earlier)) continue;
        spoil_running_uses(queue, recording);
        recording->uses.items[kept++] = *earlier;
    }
    bool raced = recording->contested = kept;
    recording->had_couriers = on_device;
    recording->uses.count = kept;
    APPEND(recording->uses, use);
    EACH(secondary, recording->secondaries) raced |= claim_queries(*secondary, use, on_device);
    return raced;
}

/* Undoes the claim of a submission that never ran. */
static void withdraw_claim(Recording *recording, Use first) {
    EACH(use, recording->uses)
        if (use->queue == first.queue && use->serial >= first.serial)
            use->serial = recording->simultaneous ? first.serial - 1 : 0;
    EACH(secondary, recording->secondaries) withdraw_claim(*secondary, first);
}

/* Drops the submissions of a submit call that failed, from `first` on. */
void withdraw_submissions(Use first) {
    ASSERT_HELD(&first.queue->device->lock);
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

void reset_on_host(const Recording *recording) {
    const Device *device = recording->device;
    EACH_QUERY_KIND(kind)
        EACH(run, recording->spaces[kind].runs)
            device->next.ResetQueryPool(device->handle, run->slab->pool, run->first,
                                        run->count + run->padding);
}
