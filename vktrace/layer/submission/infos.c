/* One view of VkSubmitInfo and VkSubmitInfo2. Changes go to the layer's copy of the submission. */
#include "submission/queue.h"

uint32_t submission_buffer_count(Submission submission) {
    return submission.one ? submission.one->commandBufferCount
                          : submission.two->commandBufferInfoCount;
}

Recorded submission_buffer(Submission submission, uint32_t index) {
    return find_recorded(submission.one ? submission.one->pCommandBuffers[index]
                                        : submission.two->pCommandBufferInfos[index].commandBuffer);
}

static VkTimelineSemaphoreSubmitInfo timeline_values(const VkSubmitInfo *info) {
    const VkTimelineSemaphoreSubmitInfo *values =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    return values ? *values : (VkTimelineSemaphoreSubmitInfo){0};
}

static bool point_of_two(uint32_t count, const VkSemaphoreSubmitInfo *infos, uint32_t index,
                         Point *point) {
    if (index < count) *point = (Point){infos[index].semaphore, infos[index].value};
    return index < count;
}

/* These two return false past the last semaphore. */
bool submission_wait(Submission submission, uint32_t index, Point *point) {
    if (submission.two)
        return point_of_two(submission.two->waitSemaphoreInfoCount,
                            submission.two->pWaitSemaphoreInfos, index, point);
    if (index >= submission.one->waitSemaphoreCount) return false;
    VkTimelineSemaphoreSubmitInfo values = timeline_values(submission.one);
    bool has_value = index < values.waitSemaphoreValueCount && values.pWaitSemaphoreValues;
    *point = (Point){submission.one->pWaitSemaphores[index],
                     has_value ? values.pWaitSemaphoreValues[index] : 0};
    return true;
}

bool submission_signal(Submission submission, uint32_t index, Point *point) {
    if (submission.two)
        return point_of_two(submission.two->signalSemaphoreInfoCount,
                            submission.two->pSignalSemaphoreInfos, index, point);
    if (index >= submission.one->signalSemaphoreCount) return false;
    VkTimelineSemaphoreSubmitInfo values = timeline_values(submission.one);
    bool has_value = index < values.signalSemaphoreValueCount && values.pSignalSemaphoreValues;
    *point = (Point){submission.one->pSignalSemaphores[index],
                     has_value ? values.pSignalSemaphoreValues[index] : 0};
    return true;
}

/* A signal limited to some stages could fire before the layer's last stamp or copy. */
void submission_signal_at_end(Submission submission, Scratch *scratch) {
    uint32_t count = submission.two ? submission.two->signalSemaphoreInfoCount : 0;
    if (!count) return;
    VkSemaphoreSubmitInfo *signals =
        scratch_copy(scratch, submission.two->pSignalSemaphoreInfos, count * sizeof *signals, 0);
    if (!signals) return;
    for (uint32_t i = 0; i < count; i++)
        signals[i].stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT;
    submission.two->pSignalSemaphoreInfos = signals;
}

static bool rearrange_one(VkSubmitInfo *info, const Place *places, uint32_t count,
                          Scratch *scratch) {
    VkCommandBuffer *buffers = scratch_copy(scratch, NULL, 0, count * sizeof *buffers);
    if (!buffers) return false;
    VkStructureType group_type = VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO;
    if (chain_find(info->pNext, group_type)) {
        VkDeviceGroupSubmitInfo *group = chain_edit(&info->pNext, group_type, scratch);
        uint32_t *masks = scratch_copy(scratch, NULL, 0, count * sizeof *masks);
        if (!group || !masks) return false;
        /* Only a group of one device has queries. */
        for (uint32_t i = 0; i < count; i++) masks[i] = 1;
        group->commandBufferCount = count;
        group->pCommandBufferDeviceMasks = masks;
    }
    for (uint32_t i = 0; i < count; i++)
        buffers[i] =
            places[i].courier ? places[i].courier : info->pCommandBuffers[places[i].original];
    info->commandBufferCount = count;
    info->pCommandBuffers = buffers;
    return true;
}

bool submission_rearrange(Submission submission, const Place *places, uint32_t count,
                          Scratch *scratch) {
    if (submission.one) return rearrange_one(submission.one, places, count, scratch);
    VkCommandBufferSubmitInfo *buffers = scratch_copy(scratch, NULL, 0, count * sizeof *buffers);
    if (!buffers) return false;
    for (uint32_t i = 0; i < count; i++) {
        VkCommandBufferSubmitInfo courier = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
                                             .commandBuffer = places[i].courier};
        buffers[i] =
            places[i].courier ? courier : submission.two->pCommandBufferInfos[places[i].original];
    }
    submission.two->commandBufferInfoCount = count;
    submission.two->pCommandBufferInfos = buffers;
    return true;
}
