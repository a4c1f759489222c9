/* Submitting. Records are written before the driver is called, so that a crash or a wait on
   another thread always finds them. */
#include "submission/queue.h"
#include "submission/tallies.h"

/* Returns the submission's index. If tracing has stopped, counts its commands instead. */
static uint32_t write_submission(Submission submission, Use use, int64_t submit_ns) {
    uint32_t index = capture_count(STREAM_SUBMISSION);
    uint64_t work_count = 0;
    for (uint32_t i = 0; i < submission_buffer_count(submission); i++) {
        Recorded buffer = submission_buffer(submission, i);
        Recording *recording = buffer.recording;
        work_count += buffer.work_count;
        if (!recording || !capture_running()) continue;
        Written written = write_contents(use.queue, recording);
        ExecutionRecord execution = {.first_command = written.first_command,
                                     .name_text = capture_passing_text(buffer.name),
                                     .barriers_blob = written.barriers_blob,
                                     .submission = index,
                                     .command_count = recording->commands.count};
        for (int kind = 0; kind < VALUE_KINDS; kind++)
            execution.value_counts[kind] = value_count(recording, kind);
        capture_append(STREAM_EXECUTION, &execution, 1);
    }
    SubmissionRecord record = {.submit_ns = submit_ns,
                               .serial = use.serial,
                               .queue = use.queue->id,
                               .context = thread_context};
    if (capture_running() && capture_append(STREAM_SUBMISSION, &record, 1)) return index;
    capture_count_dropped(work_count);
    return NO_INDEX;
}

/* Indexes come round, and none of the next `count` may be NO_INDEX. The fillers have no queue. */
static void skip_no_index(uint32_t count) {
    while (NO_INDEX - (uint32_t)capture_count(STREAM_SUBMISSION) < count)
        if (!capture_append(STREAM_SUBMISSION, &(SubmissionRecord){.queue = 0}, 1)) return;
}

/* Makes a submission's queries ready for it, and arranges for their values to come back. */
static void prepare_queries(Submission submission, Use use, uint32_t record, int64_t submit_ns,
                            Scratch *scratch) {
    Device *device = use.queue->device;
    Pending *pending = NULL;
    for (uint32_t i = 0; i < submission_buffer_count(submission); i++) {
        Recording *recording = submission_buffer(submission, i).recording;
        if (!has_queries(recording)) continue;
        if (!pending && !(pending = allocate(sizeof *pending))) return;
        if (RESERVE(pending->recordings, 1))
            pending->recordings.items[pending->recordings.count++] = recording_hold(recording);
        else pending->outcome = OUTCOME_UNREAD; /* the others' values would pass for this one's */
        pending->on_device |= !device->reads_on_host || recording->simultaneous ||
                              recording->outer_stamps.slab || recording->slot_route == SLOTS_MOVED;
    }
    if (!pending) return;
    pending->serial = use.serial;
    pending->record = record;
    pending->submit_ns = submit_ns;
    EACH(recording, pending->recordings) {
        if (claim_queries(*recording, use, pending->on_device)) pending->outcome = OUTCOME_RACED;
        if (record != NO_INDEX && (*recording)->slot_route != SLOTS_MOVED)
            clear_slots((*recording)->spaces);
        if (!pending->on_device) reset_on_host(*recording);
    }
    if (pending->on_device) add_couriers(use.queue, pending, submission, scratch);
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
} SubmitCall;

static Submission submission_at(const SubmitCall *call, uint32_t index) {
    return call->ones ? (Submission){.one = &call->ones[index]}
                      : (Submission){.two = &call->twos[index]};
}

static void count_untraced(const SubmitCall *call) {
    if (!window_open_at(call->start_ns)) return;
    for (uint32_t i = 0; i < call->count; i++)
        for (uint32_t j = 0; j < submission_buffer_count(submission_at(call, i)); j++)
            capture_count_dropped(submission_buffer(submission_at(call, i), j).work_count);
}

/* Returns whether any of the submissions now carries couriers. */
static bool prepare(SubmitCall *call, Scratch *scratch) {
    Queue *queue = call->queue;
    Device *device = queue->device;
    call->first_serial = queue->last_serial + 1;
    queue->last_serial += call->count;
    if (tracing_at(call->start_ns) && !device->inherited) {
        device->busy = true;
        note_window(device);
        lock(&capture_lock);
        skip_no_index(call->count);
        call->first_submission = capture_count(STREAM_SUBMISSION);
        for (uint32_t i = 0; i < call->count; i++) {
            Use use = {queue, call->first_serial + i};
            call->traced_count +=
                write_submission(submission_at(call, i), use, call->start_ns) != NO_INDEX;
        }
        unlock(&capture_lock);
    } else if (!device->inherited) {
        count_untraced(call);
    }
    bool has_couriers = false;
    for (uint32_t i = 0; i < call->count; i++) {
        Submission submission = submission_at(call, i);
        Use use = {queue, call->first_serial + i};
        journal_submission(submission, use, scratch);
        note_waits(queue, submission);
        note_holds(submission, use);
        uint32_t record = i < call->traced_count ? call->first_submission + i : NO_INDEX;
        prepare_queries(submission, use, record, call->start_ns, scratch);
        Pending *last = queue->running.last;
        has_couriers |= last && last->serial == use.serial && last->on_device;
        submission_signal_at_end(submission, scratch);
        Point point;
        for (uint32_t j = 0; submission_signal(submission, j, &point); j++)
            signal_add(VK_OBJECT_TYPE_SEMAPHORE, KEY(point.semaphore), point.value, use);
    }
    if (call->fence)
        signal_add(VK_OBJECT_TYPE_FENCE, KEY(call->fence), 0, (Use){queue, queue->last_serial});
    return has_couriers;
}

/* A call that fails for lack of memory has run nothing. */
static void roll_back(const SubmitCall *call) {
    Use first = {call->queue, call->first_serial};
    withdraw_submissions(first);
    call->queue->awaited.count = 0;
    call->queue->holds.count = call->queue->holds.head = 0;
    signal_withdraw(VK_OBJECT_TYPE_FENCE, KEY(call->fence), first);
    Point point;
    for (uint32_t i = 0; i < call->count; i++)
        for (uint32_t j = 0; submission_signal(submission_at(call, i), j, &point); j++)
            signal_withdraw(VK_OBJECT_TYPE_SEMAPHORE, KEY(point.semaphore), first);
    for (uint32_t i = 0; i < call->traced_count; i++)
        CAPTURE(STREAM_COMPLETION, CompletionRecord, .collected_ns = now_ns(),
                .submission = call->first_submission + i, .outcome = OUTCOME_REFUSED);
}

static VkResult submit(SubmitCall *call, Scratch *scratch) {
    Queue *queue = call->queue;
    Device *device = queue->device;
    lock(&queue->submit_lock);
    lock(&device->lock);
    /* The layer's own fence tells when its couriers are free again. */
    VkFence marker = prepare(call, scratch) ? take_fence(queue) : VK_NULL_HANDLE;
    unlock(&device->lock);

    VkFence fence = call->fence ? call->fence : marker;
    VkResult result =
        call->ones ? device->next.QueueSubmit(queue->handle, call->count, call->ones, fence)
                   : device->next.QueueSubmit2(queue->handle, call->count, call->twos, fence);
    bool marked =
        marker && result == VK_SUCCESS &&
        (!call->fence || device->next.QueueSubmit(queue->handle, 0, NULL, marker) == VK_SUCCESS);
    if (result == VK_SUCCESS) STORE(queue->submitted_serial, queue->last_serial);
    if (marker || result != VK_SUCCESS) {
        lock(&device->lock);
        if (marked) APPEND(queue->markers, (Marker){marker, queue->last_serial});
        else if (marker) APPEND(queue->idle_fences, marker);
        if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST) roll_back(call);
        note_result(device, result);
        collect_queue(queue);
        unlock(&device->lock);
    }
    unlock(&queue->submit_lock);
    record_call(call->ones ? OPERATION_QueueSubmit : OPERATION_QueueSubmit2, call->start_ns, result,
                call->first_submission, call->traced_count);
    return result;
}

/* For a call that there was no memory to follow. Tracing has stopped by then. */
static VkResult pass_on(Device *device, VkQueue handle, SubmitCall call) {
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
    SubmitCall call = {STATE(device, QUEUE, handle), count, .fence = fence, .start_ns = now_ns()};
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
    SubmitCall call = {STATE(device, QUEUE, handle), count, .fence = fence, .start_ns = now_ns()};
    call.twos = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    bool followed = call.queue && call.twos;
    if (!followed) call.twos = (VkSubmitInfo2 *)infos;
    VkResult result = followed ? submit(&call, &scratch) : pass_on(device, handle, call);
    scratch_free(&scratch);
    return result;
}
