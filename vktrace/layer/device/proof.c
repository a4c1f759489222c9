/* Proves that the clock which shaders read is the timestamps' own, before any kernel is rewritten.
   Some drivers offer a cycle counter in its place, and Vulkan promises no link between the two.

   This runs inside vkCreateDevice, while the program cannot yet be using any queue. */
#include "device/store.h"

#define ROUNDS 3
#define STAMPS (2 * ROUNDS)
#define GROUPS 64 /* enough to reach several compute units, which may each count alone */
#define PATIENCE_NS (5 * SECOND_NS)
#define SLACK_TICKS 2048 /* some clocks move in steps of a microsecond */

static const uint32_t CODE[] = {
#include "proof.inc"
};

typedef struct {
    Device *device;
    const VkDeviceQueueCreateInfo *queues;
    const Slab *slab;
    VkShaderModule module;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
} Trial;

static const VkDeviceQueueCreateInfo *choose_queues(const Device *device,
                                                    const VkDeviceCreateInfo *info) {
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        const VkDeviceQueueCreateInfo *queues = &info->pQueueCreateInfos[i];
        const VkQueueFamilyProperties *family = &device->families[queues->queueFamilyIndex];
        if (family->queueFlags & VK_QUEUE_COMPUTE_BIT && family->timestampValidBits) return queues;
    }
    return NULL;
}

/* A failed call leaves its output undefined, so each handle is kept only after a success. */
#define CREATE(trial, member, create, ...) \
    __extension__({ \
        __typeof__((trial)->member) made; \
        bool done = (create)((trial)->device->handle, __VA_ARGS__, &made) == VK_SUCCESS; \
        if (done) (trial)->member = made; \
        done; \
    })

static bool create_kernel(Trial *trial) {
    const Device *device = trial->device;
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = sizeof CODE, .pCode = CODE};
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(VkDeviceAddress)};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &range};
    if (!CREATE(trial, module, device->next.CreateShaderModule, &code, NULL) ||
        !CREATE(trial, layout, device->next.CreatePipelineLayout, &layout, NULL))
        return false;
    VkComputePipelineCreateInfo pipeline = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = trial->module, .pName = "main"},
        .layout = trial->layout};
    return CREATE(trial, pipeline, device->next.CreateComputePipelines, VK_NULL_HANDLE, 1,
                  &pipeline, NULL);
}

static void stamp_alone(const Trial *trial, uint32_t query) {
    const Device *device = trial->device;
    device->next.CmdWriteTimestamp(trial->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                   trial->slab->pool, query);
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                              VK_ACCESS_HOST_READ_BIT};
    device->next.CmdPipelineBarrier(trial->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                                    0, 1, &memory, 0, NULL, 0, NULL);
}

static bool record_rounds(Trial *trial) {
    const Device *device = trial->device;
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = trial->queues->queueFamilyIndex};
    if (!CREATE(trial, pool, device->next.CreateCommandPool, &pool, NULL)) return false;
    VkCommandBuffer commands = trial->commands = new_own_buffer(device, trial->pool);
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    if (!commands || device->next.BeginCommandBuffer(commands, &begin)) return false;
    device->next.CmdResetQueryPool(commands, trial->slab->pool, 0, STAMPS);
    device->next.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, trial->pipeline);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        VkDeviceAddress readings = trial->slab->address + round * GROUPS * sizeof(uint64_t);
        device->next.CmdPushConstants(commands, trial->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      sizeof readings, &readings);
        stamp_alone(trial, 2 * round);
        device->next.CmdDispatch(commands, GROUPS, 1, 1);
        stamp_alone(trial, 2 * round + 1);
    }
    return !device->next.EndCommandBuffer(commands);
}

/* Returns VK_TIMEOUT if the device may still be using the trial's objects. */
static VkResult run_rounds(Trial *trial) {
    const Device *device = trial->device;
    VkDeviceQueueInfo2 which = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2,
                                .flags = trial->queues->flags,
                                .queueFamilyIndex = trial->queues->queueFamilyIndex};
    VkQueue queue = NULL;
    if (which.flags) device->next.GetDeviceQueue2(device->handle, &which, &queue);
    else device->next.GetDeviceQueue(device->handle, which.queueFamilyIndex, 0, &queue);
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!queue || !CREATE(trial, fence, device->next.CreateFence, &fence, NULL))
        return VK_ERROR_UNKNOWN;
    adopt(device, queue);
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &trial->commands};
    VkResult result = device->next.QueueSubmit(queue, 1, &submission, trial->fence);
    return result
               ? result
               : device->next.WaitForFences(device->handle, 1, &trial->fence, VK_TRUE, PATIENCE_NS);
}

/* Whether, in their low `bits`, all readings lie between the stamps of their round. */
static bool readings_fit(const uint64_t *readings, const uint64_t *stamps, uint32_t bits) {
    uint64_t mask = UINT64_MAX >> (64 - bits);
    for (uint32_t i = 0; i < ROUNDS * GROUPS; i++) {
        uint64_t earliest = stamps[i / GROUPS * 2] - SLACK_TICKS;
        uint64_t room = (stamps[i / GROUPS * 2 + 1] + SLACK_TICKS - earliest) & mask;
        if (!readings[i] || room > mask / 2 || ((readings[i] - earliest) & mask) > room)
            return false;
    }
    return true;
}

static Rewrite judge(const Trial *trial) {
    Device *device = trial->device;
    uint64_t stamps[STAMPS];
    if (device->next.GetQueryPoolResults(device->handle, trial->slab->pool, 0, STAMPS,
                                         sizeof stamps, stamps, sizeof *stamps,
                                         VK_QUERY_RESULT_64_BIT))
        return REWRITE_CLOCK_UNTRIED;
    uint32_t bits = device->families[trial->queues->queueFamilyIndex].timestampValidBits;
    if (!readings_fit(trial->slab->mapped, stamps, LESSER(bits, 32)))
        return REWRITE_CLOCK_UNRELATED;
    if (!readings_fit(trial->slab->mapped, stamps, 64)) device->abilities |= ABILITY_NARROW_CLOCK;
    return REWRITE_DONE;
}

Rewrite prove_shader_clock(Device *device, const VkDeviceCreateInfo *info) {
    Trial trial = {device, .queues = choose_queues(device, info)};
    if (trial.queues) trial.slab = store_add_slab(device, STAMPS, ROUNDS * GROUPS);
    if (!trial.slab) return REWRITE_CLOCK_UNTRIED;
    memset(trial.slab->mapped, 0, ROUNDS * GROUPS * sizeof(uint64_t));
    VkResult result =
        create_kernel(&trial) && record_rounds(&trial) ? run_rounds(&trial) : VK_ERROR_UNKNOWN;
    if (result == VK_TIMEOUT) return REWRITE_CLOCK_UNTRIED;
    Rewrite verdict = result == VK_SUCCESS ? judge(&trial) : REWRITE_CLOCK_UNTRIED;
    device->next.DestroyFence(device->handle, trial.fence, NULL);
    device->next.DestroyCommandPool(device->handle, trial.pool, NULL);
    device->next.DestroyPipeline(device->handle, trial.pipeline, NULL);
    device->next.DestroyPipelineLayout(device->handle, trial.layout, NULL);
    device->next.DestroyShaderModule(device->handle, trial.module, NULL);
    return verdict;
}
