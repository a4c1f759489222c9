/* Submissions and waits in the journal of an inspected device. */
#include "device/journal.h"
#include "submission/queue.h"

#define FULL_WAIT (VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT)
#define FULL_SIGNAL (VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT)

static Semaphores semaphores_of(Submission submission) {
    const VkSubmitInfo *one = submission.one;
    const VkSubmitInfo2 *two = submission.two;
    if (two) {
        FOR(signal, two->signalSemaphoreInfoCount, two->pSignalSemaphoreInfos)
            if (!(signal->stageMask & FULL_SIGNAL)) return SEMAPHORES_NARROW_SIGNAL;
    }
    uint32_t waits = one ? one->waitSemaphoreCount : two->waitSemaphoreInfoCount;
    for (uint32_t i = 0; i < waits; i++)
        if (!((one ? one->pWaitDstStageMask[i] : two->pWaitSemaphoreInfos[i].stageMask) & FULL_WAIT))
            return SEMAPHORES_NARROW_WAIT;
    return waits ? SEMAPHORES_FULL_WAIT : SEMAPHORES_NO_WAIT;
}

static uint32_t this_thread(void) { return thread_identify((char[NAME_BYTES + 1]){0}); }

void journal_submission(Submission submission, Use use, Scratch *scratch) {
    const Device *device = use.queue->device;
    if (!device->inspected) return;
    uint32_t count = submission_buffer_count(submission);
    uint64_t *buffers = scratch_copy(scratch, NULL, 0, (count + 1) * sizeof *buffers);
    if (!buffers) return;
    for (uint32_t i = 0; i < count; i++)
        buffers[i] = KEY(submission.one ? submission.one->pCommandBuffers[i]
                                        : submission.two->pCommandBufferInfos[i].commandBuffer);
    JOURNAL_WITH(SUBMIT, buffers, count * sizeof *buffers, use.queue->id, use.serial, this_thread(),
                 semaphores_of(submission));
}

void journal_sighting(const Queue *queue, bool patient) {
    const Device *device = queue->device;
    if (device->inspected) JOURNAL(SEEN, queue->id, queue->seen_serial, this_thread(), patient);
}
