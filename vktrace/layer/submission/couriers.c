/* The device-side route: the layer's own command buffers, in the program's submission, reset a
   recording's queries before it runs and copy their values to fresh host memory after it. They
   also move out the slots that cannot wait for the host. */
#include "submission/queue.h"

typedef struct {
    Queue *queue;
    Pending *pending;
    VECTOR(Place) places;
    struct {
        size_t run;
        uint32_t used_words;
    } cursors[VALUE_KINDS];
    bool copies, failed;
} Plan;

VkFence take_fence(Queue *queue) {
    Device *device = queue->device;
    ASSERT_HELD(&device->lock);
    if (queue->idle_fences.count) return queue->idle_fences.items[--queue->idle_fences.count];
    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence;
    if (!device->next.CreateFence(device->handle, &info, NULL, &fence)) return fence;
    capture_stop(STOP_REASON_DEVICE_MEMORY, 0);
    return VK_NULL_HANDLE;
}

static VkCommandBuffer new_courier(Queue *queue) {
    Device *device = queue->device;
    VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                         VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                         queue->family};
    VkCommandPool pool = queue->courier_pool;
    if (!pool && device->next.CreateCommandPool(device->handle, &pool_info, NULL, &pool))
        return NULL;
    queue->courier_pool = pool;
    return new_own_buffer(device, pool);
}

static VkCommandBuffer begin_courier(Plan *plan) {
    Queue *queue = plan->queue;
    VkCommandBuffer courier = queue->idle_couriers.count
                                  ? queue->idle_couriers.items[--queue->idle_couriers.count]
                                  : new_courier(queue);
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    plan->failed |= !courier || !APPEND(plan->pending->couriers, courier) ||
                    !APPEND(plan->places, (Place){courier, 0}) ||
                    queue->device->next.BeginCommandBuffer(courier, &info);
    return plan->failed ? NULL : courier;
}

static void barrier(const Plan *plan, VkCommandBuffer courier, VkPipelineStageFlags from,
                    VkAccessFlags written, VkPipelineStageFlags to, VkAccessFlags needed) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, written, needed};
    plan->queue->device->next.CmdPipelineBarrier(courier, from, to, 0, 1, &memory, 0, NULL, 0,
                                                 NULL);
}

static void write_outer_stamps(const Device *device, VkCommandBuffer courier,
                               Recording *const *recordings, size_t count, bool after) {
    for (size_t i = 0; i < count; i++) {
        Run pair = recordings[i]->outer_stamps;
        if (pair.slab && !recordings[i]->contested)
            device->next.CmdWriteTimestamp(courier, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                           pair.slab->pool, pair.first + after);
    }
}

static void add_reset(Plan *plan, Recording *const *recordings, size_t count) {
    Device *device = plan->queue->device;
    VkCommandBuffer courier = begin_courier(plan);
    if (!courier) return;
    for (size_t i = 0; i < count; i++) {
        /* On one queue, commands on a query keep their order. Between two it takes the submission's
           semaphore waits, which this extends to the reset. */
        if (recordings[i]->changed_queue && recordings[i]->simultaneous)
            barrier(plan, courier, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0,
                    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0);
        /* A reset could leave the other queue's copy waiting for ever. */
        if (recordings[i]->contested) continue;
        if (recordings[i]->slots_used) record_clearing(device, courier, recordings[i]->spaces);
        EACH_QUERY_KIND(kind)
            EACH(run, recordings[i]->spaces[kind].runs)
                device->next.CmdResetQueryPool(courier, run->slab->pool, run->first,
                                               run->count + run->padding);
    }
    write_outer_stamps(device, courier, recordings, count, false);
    plan->failed |= device->next.EndCommandBuffer(courier) != VK_SUCCESS;
}

static void copy_run(Plan *plan, VkCommandBuffer courier, int kind, Run source) {
    Device *device = plan->queue->device;
    uint32_t width = VALUES_PER_QUERY[kind], *used_words = &plan->cursors[kind].used_words;
    while (source.count) {
        const Run *landing = &plan->pending->landings[kind].runs.items[plan->cursors[kind].run];
        uint32_t count = LESSER(source.count, (landing->count - *used_words) / width);
        /* Only the wait orders a copy after the writes. */
        device->next.CmdCopyQueryPoolResults(
            courier, source.slab->pool, source.first, count, landing->slab->buffer,
            (landing->first + *used_words) * WORD_BYTES, width * WORD_BYTES,
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        source.first += count;
        source.count -= count;
        *used_words += count * width;
        if (*used_words < landing->count) continue;
        plan->cursors[kind].run++;
        *used_words = 0;
    }
}

/* Slots that nobody will read are only cleared, and not even that while another queue has them. */
static void move_slots_out(Plan *plan, VkCommandBuffer courier, Recording *recording) {
    Device *device = plan->queue->device;
    Pending *pending = plan->pending;
    size_t first = pending->moves.count;
    if (plan->copies && !plan_moves(device, recording->spaces, pending->landings, &pending->moves))
        pending->outcome = OUTCOME_UNREAD;
    if (pending->moves.count > first)
        record_moves(device, courier, &pending->moves.items[first], pending->moves.count - first,
                     true);
    recording->slots_used = recording->contested;
    if (!recording->contested) record_clearing(device, courier, recording->spaces);
}

static void add_copy(Plan *plan, Recording *const *recordings, size_t count) {
    bool needed = plan->copies;
    for (size_t i = 0; i < count; i++)
        needed |= recordings[i]->slot_route == SLOTS_MOVED || recordings[i]->outer_stamps.slab;
    VkCommandBuffer courier = needed ? begin_courier(plan) : NULL;
    if (!courier) return;
    write_outer_stamps(plan->queue->device, courier, recordings, count, true);
    for (size_t i = 0; i < count; i++)
        if (recordings[i]->slot_route == SLOTS_MOVED) move_slots_out(plan, courier, recordings[i]);
    for (size_t i = 0; plan->copies && i < count; i++)
        EACH_QUERY_KIND(kind)
            EACH(run, recordings[i]->spaces[kind].runs) copy_run(plan, courier, kind, *run);
    barrier(plan, courier, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
            VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    plan->failed |= plan->queue->device->next.EndCommandBuffer(courier) != VK_SUCCESS;
}

/* A landing stays with one queue. Between queues only the layer's fence would order its uses, and
   synchronisation validation loses track of that. */
static bool take_landings(Queue *queue, Pending *pending) {
    EACH_QUERY_KIND(kind) {
        uint32_t words = 0;
        EACH(recording, pending->recordings)
            words += (*recording)->spaces[kind].count * VALUES_PER_QUERY[kind];
        if (!space_take_landing(queue->device, &queue->free_landings, &pending->landings[kind],
                                words))
            return false;
    }
    return true;
}

/* Whether couriers must stand between a submission's buffer and the one before, to stamp either. */
static bool has_stamp_before(Submission submission, uint32_t index) {
    const Recording *before = submission_buffer(submission, index - 1).recording;
    const Recording *after = submission_buffer(submission, index).recording;
    bool ends = before && before->outer_stamps.slab && !before->suspended;
    return ends || (after && after->outer_stamps.slab && !after->resumes);
}

/* Couriers go at the submission's ends, where no render pass is suspended, around a recording that
   they stamp, and just before one that comes round again, which never begins by resuming a pass. */
void add_couriers(Queue *queue, Pending *pending, Submission submission, Scratch *scratch) {
    static uint64_t last_round;
    ASSERT_HELD(&queue->device->lock);
    Plan plan = {queue, .pending = pending};
    plan.copies = pending->record != NO_INDEX && !pending->outcome && take_landings(queue, pending);
    Recording **recordings = pending->recordings.items;
    size_t left = pending->recordings.count;
    for (uint32_t first = 0, end = 0; first < submission_buffer_count(submission); first = end) {
        uint64_t round = ADD(last_round, 1);
        size_t count = 0;
        for (; end < submission_buffer_count(submission); end++) {
            Recording *recording = submission_buffer(submission, end).recording;
            if (end > first && has_stamp_before(submission, end)) break;
            if (count == left || recording != recordings[count]) continue;
            if (recording->courier_round == round) break;
            recording->courier_round = round;
            count++;
        }
        add_reset(&plan, recordings, count);
        for (uint32_t i = first; i < end; i++)
            plan.failed |= !APPEND(plan.places, (Place){NULL, i});
        add_copy(&plan, recordings, count);
        recordings += count;
        left -= count;
    }
    if (plan.failed) capture_stop(STOP_REASON_DEVICE_MEMORY, 0);
    bool sent = !plan.failed &&
                submission_rearrange(submission, plan.places.items, plan.places.count, scratch);
    if (!pending->outcome && !(sent && plan.copies)) pending->outcome = OUTCOME_UNREAD;
    free(plan.places.items);
}
