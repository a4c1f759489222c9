/* Submitting. Records are written before the driver is called, so that a crash or a wait on
   another thread always finds them. */
#include "layer.h"

static void write_commands(Recording *recording) {
    recording->written = true;
    recording->first_command = capture_count(STREAM_COMMAND);
    /* Labels go out with their text's place in the capture; the recording keeps its own. */
    size_t from = 0, count = recording->commands.count;
    for (size_t i = 0; recording->label_texts.count && i < count; i++) {
        CommandRecord label = recording->commands.items[i];
        if (label.operation != OPERATION_CmdBeginDebugUtilsLabelEXT) continue;
        uint64_t offset = capture_text(recording->label_texts.items + label.size[0]);
        memcpy(label.size, &offset, sizeof offset);
        capture_append(STREAM_COMMAND, recording->commands.items + from, i - from);
        capture_append(STREAM_COMMAND, &label, 1);
        from = i + 1;
    }
    if (from < count)
        capture_append(STREAM_COMMAND, recording->commands.items + from, count - from);
}

/* Returns the submission's index. If tracing has stopped, counts its commands instead. */
static uint32_t write_submission(Batch batch, Use use, int64_t submit_ns) {
    uint32_t index = capture_count(STREAM_SUBMISSION);
    uint64_t work_count = 0;
    for (uint32_t i = 0; i < batch_buffer_count(batch); i++) {
        const Buffer *buffer = batch_buffer(batch, i);
        Recording *recording = buffer->recording;
        work_count += buffer->state.work_count;
        if (!recording || !capture_running()) continue;
        if (!recording->written) write_commands(recording);
        ExecutionRecord execution = {recording->first_command, capture_text(buffer->name), index,
                                     .command_count = recording->commands.count};
        for (int kind = 0; kind < VALUE_KINDS; kind++)
            execution.value_counts[kind] = recording->spaces[kind].count * VALUES_PER_QUERY[kind];
        capture_append(STREAM_EXECUTION, &execution, 1);
    }
    SubmissionRecord submission = {submit_ns, use.serial, use.queue->id, thread_context};
    if (capture_running() && capture_append(STREAM_SUBMISSION, &submission, 1)) return index;
    capture_count_dropped(work_count);
    return NO_INDEX;
}

/* Makes a batch's queries ready for it, and arranges for their values to come back. */
static void prepare_queries(Batch batch, Use use, uint32_t submission, Scratch *scratch) {
    Device *device = use.queue->device;
    Pending *pending = NULL;
    for (uint32_t i = 0; i < batch_buffer_count(batch); i++) {
        Recording *recording = batch_buffer(batch, i)->recording;
        if (!has_queries(recording)) continue;
        if (!pending && !(pending = allocate(sizeof *pending))) return;
        if (RESERVE(pending->recordings, 1))
            pending->recordings.items[pending->recordings.count++] = recording_hold(recording);
        else pending->outcome = OUTCOME_UNREAD; /* the others' values would pass for this one's */
        pending->on_device |= !device->reads_on_host || recording->simultaneous ||
                              recording->spaces[VALUE_KIND_SLOT].count;
    }
    if (!pending) return;
    pending->serial = use.serial;
    pending->submission = submission;
    EACH(recording, pending->recordings) {
        claim_queries(*recording, use, pending->on_device);
        if ((*recording)->contested) pending->outcome = OUTCOME_RACED;
        if (!pending->on_device) reset_on_host(*recording);
    }
    if (pending->on_device) add_couriers(use.queue, pending, batch, scratch);
    pending_append(&use.queue->running, pending);
}

typedef struct {
    Queue *queue;
    uint32_t count;
    VkSubmitInfo *ones;
    VkSubmitInfo2 *twos;
    VkFence fence;
    int64_t start_ns;
    uint64_t first_serial;
    uint32_t first_submission, traced_count;
} Call;

static Batch batch_at(const Call *call, uint32_t index) {
    return call->ones ? (Batch){.one = &call->ones[index]} : (Batch){.two = &call->twos[index]};
}

static void count_untraced(const Call *call) {
    if (!window_open_at(call->start_ns)) return;
    for (uint32_t i = 0; i < call->count; i++)
        for (uint32_t j = 0; j < batch_buffer_count(batch_at(call, i)); j++)
            capture_count_dropped(batch_buffer(batch_at(call, i), j)->state.work_count);
}

/* Returns whether any of the batches now carries couriers. */
static bool prepare(Call *call, Scratch *scratch) {
    Queue *queue = call->queue;
    Device *device = queue->device;
    call->first_serial = queue->last_serial + 1;
    queue->last_serial += call->count;
    if (tracing_at(call->start_ns) && !device->inherited) {
        device->busy = true;
        note_window(device);
        pthread_mutex_lock(&capture_lock);
        call->first_submission = capture_count(STREAM_SUBMISSION);
        for (uint32_t i = 0; i < call->count; i++) {
            Use use = {queue, call->first_serial + i};
            call->traced_count +=
                write_submission(batch_at(call, i), use, call->start_ns) != NO_INDEX;
        }
        pthread_mutex_unlock(&capture_lock);
    } else if (!device->inherited) {
        count_untraced(call);
    }
    bool has_couriers = false;
    for (uint32_t i = 0; i < call->count; i++) {
        Batch batch = batch_at(call, i);
        Use use = {queue, call->first_serial + i};
        note_waits(queue, batch);
        prepare_queries(batch, use, i < call->traced_count ? call->first_submission + i : NO_INDEX,
                        scratch);
        Pending *last = queue->running.last;
        has_couriers |= last && last->serial == use.serial && last->on_device;
        batch_signal_at_end(batch, scratch);
        Point point;
        for (uint32_t j = 0; batch_signal(batch, j, &point); j++)
            signal_add(VK_OBJECT_TYPE_SEMAPHORE, KEY(point.semaphore), point.value, use);
    }
    if (call->fence)
        signal_add(VK_OBJECT_TYPE_FENCE, KEY(call->fence), 0, (Use){queue, queue->last_serial});
    return has_couriers;
}

/* A call that fails for lack of memory has run nothing. */
static void roll_back(const Call *call) {
    Use first = {call->queue, call->first_serial};
    withdraw_batches(first);
    call->queue->awaited.count = 0;
    signal_withdraw(VK_OBJECT_TYPE_FENCE, KEY(call->fence), first);
    Point point;
    for (uint32_t i = 0; i < call->count; i++)
        for (uint32_t j = 0; batch_signal(batch_at(call, i), j, &point); j++)
            signal_withdraw(VK_OBJECT_TYPE_SEMAPHORE, KEY(point.semaphore), first);
    for (uint32_t i = 0; i < call->traced_count; i++)
        CAPTURE(STREAM_COMPLETION, CompletionRecord, now_ns(), 0, call->first_submission + i,
                OUTCOME_REFUSED);
}

static VkResult submit(Call *call, Scratch *scratch) {
    Queue *queue = call->queue;
    Device *device = queue->device;
    pthread_mutex_lock(&queue->submit_lock);
    pthread_mutex_lock(&device->lock);
    /* The layer's own fence tells when its couriers are free again. */
    VkFence marker = prepare(call, scratch) ? take_fence(device) : VK_NULL_HANDLE;
    pthread_mutex_unlock(&device->lock);

    VkFence fence = call->fence ? call->fence : marker;
    VkResult result =
        call->ones ? device->next.QueueSubmit(queue->handle, call->count, call->ones, fence)
                   : device->next.QueueSubmit2(queue->handle, call->count, call->twos, fence);
    bool marked =
        marker && result == VK_SUCCESS &&
        (!call->fence || device->next.QueueSubmit(queue->handle, 0, NULL, marker) == VK_SUCCESS);
    if (result == VK_SUCCESS) STORE(queue->submitted_serial, queue->last_serial);
    if (marker || result != VK_SUCCESS) {
        pthread_mutex_lock(&device->lock);
        if (marked) APPEND(queue->markers, (Marker){marker, queue->last_serial});
        else if (marker) APPEND(device->idle_fences, marker);
        if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST) roll_back(call);
        note_result(device, result);
        collect_queue(queue);
        pthread_mutex_unlock(&device->lock);
    }
    pthread_mutex_unlock(&queue->submit_lock);
    record_call(call->ones ? OPERATION_QueueSubmit : OPERATION_QueueSubmit2, call->start_ns, result,
                call->first_submission, call->traced_count);
    return result;
}

/* For a call that there was no memory to follow. Tracing has stopped by then. */
static VkResult pass_on(Device *device, VkQueue handle, Call call) {
    VkResult result = call.twos
                          ? device->next.QueueSubmit2(handle, call.count, call.twos, call.fence)
                          : device->next.QueueSubmit(handle, call.count, call.ones, call.fence);
    if (result == VK_SUCCESS) count_untraced(&call);
    return result;
}

VkResult hook_QueueSubmit(VkQueue handle, uint32_t count, const VkSubmitInfo *infos,
                          VkFence fence) {
    Device *device = find_device(handle);
    Scratch scratch = {0};
    Call call = {STATE(device, QUEUE, handle), count, .fence = fence, .start_ns = now_ns()};
    call.ones = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    bool followed = call.queue && call.ones;
    if (!followed) call.ones = (VkSubmitInfo *)infos;
    VkResult result = followed ? submit(&call, &scratch) : pass_on(device, handle, call);
    scratch_free(&scratch);
    return result;
}

VkResult hook_QueueSubmit2(VkQueue handle, uint32_t count, const VkSubmitInfo2 *infos,
                           VkFence fence) {
    Device *device = find_device(handle);
    Scratch scratch = {0};
    Call call = {STATE(device, QUEUE, handle), count, .fence = fence, .start_ns = now_ns()};
    call.twos = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    bool followed = call.queue && call.twos;
    if (!followed) call.twos = (VkSubmitInfo2 *)infos;
    VkResult result = followed ? submit(&call, &scratch) : pass_on(device, handle, call);
    scratch_free(&scratch);
    return result;
}
