/* Host time inside Vulkan. Polls and recorded commands are folded here, since the capture must
   not grow with each one. */
#include "capture/capture.h"

/* Polls are a spin, and so waiting, if the gaps between them are this short on average. */
#define SPIN_GAP_NS 100000
/* No spin is preempted for longer than this: the thread was doing something else. */
#define PAUSE_NS (50 * MILLISECOND_NS)
/* A buffer may stay open while its thread idles, so only commands this close count as recording. */
#define RECORDING_GAP_NS 100000

_Thread_local ThreadContextRecord thread_context;
static _Thread_local uint32_t thread_id;
static _Thread_local uint64_t introduced_era; /* when the thread was last named in the capture */

static _Thread_local struct {
    Operation operation;
    uint32_t count;   /* since the last call that was written */
    uint32_t stretch; /* since the last pause */
    int64_t first_ns, last_start_ns, last_end_ns, gaps_ns;
} polls;

static _Thread_local CallRecord recording; /* the stretch that is under way, unless it ends at 0 */

EXPORT ThreadContextRecord *vktrace_thread_context(void) { return &thread_context; }

void calls_forget(void) {
    introduced_era = 0;
    recording.end_ns = recording.count = 0;
    polls.count = polls.stretch = 0;
}

static uint32_t write_call(CallRecord call) {
    if (!capture_running() || !(tracing_at(call.start_ns) || tracing_at(call.end_ns)))
        return NO_INDEX;
    uint64_t era = capture_era();
    if (introduced_era != era) {
        introduced_era = era;
        char name[NAME_BYTES + 1] = "";
        thread_id = thread_identify(name);
        CAPTURE(STREAM_THREAD, ThreadRecord, .name_text = capture_passing_text(name),
                .id = thread_id);
    }
    call.thread = thread_id;
    lock(&capture_lock);
    uint32_t index = capture_count(STREAM_CALL);
    if (!capture_append(STREAM_CALL, &call, 1)) index = NO_INDEX;
    unlock(&capture_lock);
    return index;
}

static bool spinning(void) {
    return polls.stretch > 1 && polls.gaps_ns < (int64_t)(polls.stretch - 1) * SPIN_GAP_NS;
}

/* Sparse polls leave only the last of them, with the count of all. */
static uint32_t write_polls(VkResult result) {
    CallRecord call = {.start_ns = spinning() ? polls.first_ns : polls.last_start_ns,
                       .end_ns = polls.last_end_ns,
                       .count = polls.count,
                       .operation = polls.operation,
                       .result = result};
    polls.count = polls.stretch = 0;
    return write_call(call);
}

/* A lone command has no measured time, and is counted with the next stretch. */
void end_recording_time(void) {
    if (recording.end_ns > recording.start_ns) {
        recording.operation = OPERATION_BeginCommandBuffer;
        write_call(recording);
        recording.count = 0;
    }
    recording.end_ns = 0;
}

void add_recording_time(int64_t start_ns, int64_t end_ns, uint32_t commands) {
    if (start_ns - recording.end_ns > RECORDING_GAP_NS) {
        end_recording_time();
        if (polls.count) write_polls(VK_NOT_READY);
        recording.start_ns = start_ns;
    }
    recording.end_ns = end_ns;
    recording.count += commands;
}

void count_recorded_command(void) {
    int64_t time_ns = now_ns();
    add_recording_time(time_ns, time_ns, 1);
}

void record_poll(Operation operation, int64_t start_ns, int64_t end_ns) {
    end_recording_time();
    if (polls.stretch && start_ns - polls.last_end_ns > PAUSE_NS) {
        if (spinning()) write_polls(VK_NOT_READY);
        polls.stretch = 0;
    }
    polls.gaps_ns = polls.stretch ? polls.gaps_ns + start_ns - polls.last_end_ns : 0;
    if (!polls.stretch++) polls.first_ns = start_ns;
    polls.count += polls.count < INT32_MAX;
    polls.operation = operation;
    polls.last_start_ns = start_ns;
    polls.last_end_ns = end_ns;
}

/* A wait that ends the thread's run of polls, if it has one. Returns its record's index. */
uint32_t record_wait(Operation operation, int64_t start_ns, int64_t end_ns, VkResult result) {
    if (polls.count && polls.operation != operation) write_polls(VK_NOT_READY);
    record_poll(operation, start_ns, end_ns);
    return write_polls(result);
}

uint32_t record_call(Operation operation, int64_t start_ns, VkResult result, uint64_t subject,
                     uint32_t count) {
    CallRecord call = {.start_ns = start_ns,
                       .end_ns = now_ns(),
                       .subject = subject,
                       .count = count,
                       .operation = operation,
                       .result = result};
    if (polls.count) write_polls(VK_NOT_READY);
    end_recording_time();
    return write_call(call);
}
