/* Hands a recording's queries from one execution to the next. */
#include "layer.h"

static void spoil_running_uses(Queue *queue, const Recording *recording) {
    for (Pending *pending = queue->running.first; pending; pending = pending->next)
        EACH(held, pending->recordings)
            if (*held == recording) pending->outcome = OUTCOME_RACED;
}

/* Sets `contested` if another queue may be running the recording at the same time. Nothing can
   order the two without risking a deadlock, so both lose their times. */
void claim_queries(Recording *recording, Use use, bool on_device) {
    size_t kept = 0;
    EACH(earlier, recording->uses) {
        Queue *queue = earlier->queue;
        /* On one queue, couriers keep executions apart. */
        if (queue == use.queue && on_device && recording->had_couriers) continue;
        /* Without the flag, submitting it again proves that it has finished. */
        if (!recording->simultaneous)
            queue->done_serial = GREATER(queue->done_serial, earlier->serial);
        collect_queue(queue);
        if (earlier->serial <= queue->done_serial || queue_follows(use.queue, *earlier)) continue;
        spoil_running_uses(queue, recording);
        recording->uses.items[kept++] = *earlier;
    }
    recording->contested = kept;
    recording->had_couriers = on_device;
    recording->uses.count = kept;
    APPEND(recording->uses, use);
    EACH(secondary, recording->secondaries) claim_queries(*secondary, use, on_device);
}

/* Undoes the claim of a batch that never ran. */
void withdraw_claim(Recording *recording, Use first) {
    EACH(use, recording->uses)
        if (use->queue == first.queue && use->serial >= first.serial)
            use->serial = recording->simultaneous ? first.serial - 1 : 0;
    EACH(secondary, recording->secondaries) withdraw_claim(*secondary, first);
}

void reset_on_host(const Recording *recording) {
    const Device *device = recording->device;
    for (int kind = 0; kind < VALUE_KIND_SLOT; kind++)
        EACH(run, recording->spaces[kind].runs)
            device->next.ResetQueryPool(device->handle, run->slab->pool, run->first,
                                        run->count + run->padding);
}
