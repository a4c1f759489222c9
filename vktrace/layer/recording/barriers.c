/* The places of the program's pipeline barriers among its commands. They get no stamps. */
#include "device/journal.h"
#include "recording/buffer.h"

/* Synchronization2's further stages are all parts of transfers or of graphics. */
static uint32_t narrowed(VkPipelineStageFlags2 stages) {
    VkPipelineStageFlags2 transfers = VK_PIPELINE_STAGE_2_COPY_BIT | VK_PIPELINE_STAGE_2_BLIT_BIT |
                                      VK_PIPELINE_STAGE_2_RESOLVE_BIT |
                                      VK_PIPELINE_STAGE_2_CLEAR_BIT;
    VkPipelineStageFlags2 inputs =
        VK_PIPELINE_STAGE_2_INDEX_INPUT_BIT | VK_PIPELINE_STAGE_2_VERTEX_ATTRIBUTE_INPUT_BIT;
    if (stages & transfers) stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    if (stages & inputs) stages |= VK_PIPELINE_STAGE_VERTEX_INPUT_BIT;
    if (stages & VK_PIPELINE_STAGE_2_PRE_RASTERIZATION_SHADERS_BIT)
        stages |= VK_PIPELINE_STAGE_VERTEX_SHADER_BIT;
    return stages;
}

void add_barrier(Buffer *buffer, VkPipelineStageFlags2 from, VkPipelineStageFlags2 to) {
    Recording *recording = buffer->recording;
    if (!recording) return;
    APPEND(recording->barriers, (BarrierRecord){.next_command = recording->commands.count,
                                                .from_stages = narrowed(from),
                                                .to_stages = narrowed(to)});
    const Device *device = buffer->device;
    if (device->inspected) JOURNAL(BARRIER, KEY(buffer->handle));
}

#define GATHER(count, barriers) \
    FOR(each, count, barriers) from |= each->srcStageMask, to |= each->dstStageMask

void add_dependency(Buffer *buffer, const VkDependencyInfo *info) {
    VkPipelineStageFlags2 from = 0, to = 0;
    GATHER(info->memoryBarrierCount, info->pMemoryBarriers);
    GATHER(info->bufferMemoryBarrierCount, info->pBufferMemoryBarriers);
    GATHER(info->imageMemoryBarrierCount, info->pImageMemoryBarriers);
    add_barrier(buffer, from, to);
}
