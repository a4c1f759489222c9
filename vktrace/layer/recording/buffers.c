/* The lives of command pools, command buffers and their recordings. */
#include "recording/buffer.h"

Buffer *find_buffer(VkCommandBuffer handle) {
    Buffer *buffer = STATE(NULL, COMMAND_BUFFER, handle);
    if (buffer) return buffer;
    /* There was no memory for its state, so tracing has stopped and its calls just pass. */
    static _Thread_local Buffer untracked;
    untracked = (Buffer){find_device(handle), .handle = handle};
    return &untracked;
}

Recorded find_recorded(VkCommandBuffer handle) {
    const Buffer *buffer = find_buffer(handle);
    return (Recorded){buffer->recording, buffer->state.work_count, LOAD(buffer->name)};
}

/* Buffers may be renamed for every submission, so the name is written only with one. */
void name_buffer(VkCommandBuffer handle, const char *name) {
    Buffer *buffer = STATE(NULL, COMMAND_BUFFER, handle);
    if (!buffer) return;
    lock(&buffer->device->lock);
    free(buffer->name);
    STORE(buffer->name, strdup(name));
    unlock(&buffer->device->lock);
}

Recording *recording_hold(Recording *recording) {
    ADD(recording->references, 1);
    return recording;
}

void recording_release(Recording *recording) {
    if (!recording || ADD(recording->references, -1)) return;
    for (int kind = 0; kind < VALUE_KINDS; kind++)
        space_release(recording->device, &recording->spaces[kind]);
    EACH(secondary, recording->secondaries) recording_release(*secondary);
    free(recording->secondaries.items);
    free(recording->commands.items);
    free(recording->barriers.items);
    free(recording->label_texts.items);
    free(recording->uses.items);
    free(recording);
}

static void buffer_reset(Buffer *buffer) {
    recording_release(buffer->recording);
    buffer->recording = NULL;
}

static void buffer_free(Buffer *buffer) {
    TAKE_STATE(NULL, COMMAND_BUFFER, buffer->handle);
    *buffer->link = buffer->next;
    if (buffer->next) buffer->next->link = buffer->link;
    buffer_reset(buffer);
    free(buffer->name);
    free_essential(buffer);
}

static void pool_free(void *state) {
    Pool *pool = state;
    while (pool->buffers) buffer_free(pool->buffers);
    free_essential(pool);
}

VkResult hook_CreateCommandPool(VkDevice handle, const VkCommandPoolCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkCommandPool *created) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateCommandPool(handle, info, allocator, created);
    Pool *pool = result == VK_SUCCESS ? allocate_essential(sizeof *pool) : NULL;
    if (pool) {
        *pool = (Pool){NULL, info->queueFamilyIndex,
                       info->flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT};
        keep_state(device, VK_OBJECT_TYPE_COMMAND_POOL, KEY(*created), pool, pool_free);
    }
    return result;
}

void hook_DestroyCommandPool(VkDevice handle, VkCommandPool pool,
                             const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, COMMAND_POOL, pool);
    device->next.DestroyCommandPool(handle, pool, allocator);
}

VkResult hook_ResetCommandPool(VkDevice handle, VkCommandPool which,
                               VkCommandPoolResetFlags flags) {
    Device *device = find_device(handle);
    Pool *pool = STATE(device, COMMAND_POOL, which);
    for (Buffer *buffer = pool ? pool->buffers : NULL; buffer; buffer = buffer->next)
        buffer_reset(buffer);
    return device->next.ResetCommandPool(handle, which, flags);
}

VkResult hook_AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                                     VkCommandBuffer *handles) {
    Device *device = find_device(handle);
    VkResult result = device->next.AllocateCommandBuffers(handle, info, handles);
    Pool *pool = result == VK_SUCCESS ? STATE(device, COMMAND_POOL, info->commandPool) : NULL;
    for (uint32_t i = 0; pool && i < info->commandBufferCount; i++) {
        Buffer *buffer = allocate_essential(sizeof *buffer);
        if (!buffer) break;
        *buffer = (Buffer){device,
                           handles[i],
                           pool,
                           .next = pool->buffers,
                           .link = &pool->buffers,
                           .secondary = info->level == VK_COMMAND_BUFFER_LEVEL_SECONDARY};
        if (buffer->next) buffer->next->link = &buffer->next;
        pool->buffers = buffer;
        if (!handle_add(NULL, VK_OBJECT_TYPE_COMMAND_BUFFER, KEY(handles[i]), buffer, NULL))
            buffer_free(buffer);
    }
    /* In a buffer with no state, a rewritten kernel would write through a stray address. */
    for (uint32_t i = 0; !result && device->times_shaders && i < info->commandBufferCount; i++) {
        if (STATE(NULL, COMMAND_BUFFER, handles[i])) continue;
        hook_FreeCommandBuffers(handle, info->commandPool, info->commandBufferCount, handles);
        memset(handles, 0, info->commandBufferCount * sizeof *handles);
        result = VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    return result;
}

void hook_FreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                             const VkCommandBuffer *handles) {
    for (uint32_t i = 0; i < count; i++) {
        Buffer *buffer = STATE(NULL, COMMAND_BUFFER, handles[i]);
        if (buffer) buffer_free(buffer);
    }
    find_device(handle)->next.FreeCommandBuffers(handle, pool, count, handles);
}

VkResult hook_ResetCommandBuffer(VkCommandBuffer handle, VkCommandBufferResetFlags flags) {
    Buffer *buffer = find_buffer(handle);
    buffer_reset(buffer);
    return buffer->device->next.ResetCommandBuffer(handle, flags);
}

/* A family for data graphs or optical flow alone does not take all that the layer records. */
static bool takes_commands(const Buffer *buffer) {
    return buffer->device->families[buffer->pool->family].queueFlags &
           (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT |
            VK_QUEUE_VIDEO_DECODE_BIT_KHR | VK_QUEUE_VIDEO_ENCODE_BIT_KHR);
}

static Obstacle find_obstacle(const Buffer *buffer, bool simultaneous) {
    const Device *device = buffer->device;
    const VkQueueFamilyProperties *family = &device->families[buffer->pool->family];
    bool can_copy = family->queueFlags & (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT);
    if (!family->timestampValidBits) return OBSTACLE_NO_TIMESTAMPS;
    if (!takes_commands(buffer)) return OBSTACLE_FORBIDDEN;
    if (buffer->pool->protected || device->grouped) return OBSTACLE_FORBIDDEN;
    /* It may run twice in one primary, with no chance to reset its queries in between. */
    if (simultaneous && buffer->secondary) return OBSTACLE_FORBIDDEN;
    if (!can_copy && (simultaneous || !device->reads_on_host)) return OBSTACLE_NO_READBACK;
    return OBSTACLE_NONE;
}

static void start_recording(Buffer *buffer, const VkCommandBufferBeginInfo *info) {
    Device *device = buffer->device;
    RecordingState *state = &buffer->state;
    bool simultaneous = info->flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
    buffer->recording = allocate(sizeof *buffer->recording);
    if (!buffer->recording) return;
    *buffer->recording = (Recording){1, device, .simultaneous = simultaneous};
    choose_timing(buffer, info->flags);
    state->obstacle = find_obstacle(buffer, simultaneous);
    state->repeats = simultaneous && buffer->secondary && !find_obstacle(buffer, false);
    state->labels = LOAD(control->labels) && device->instance->has_labels &&
                    takes_commands(buffer) && device->next.CmdBeginDebugUtilsLabelEXT &&
                    device->next.CmdEndDebugUtilsLabelEXT;
    state->counters = LOAD(control->counters) && device->abilities & ABILITY_PIPELINE_STATISTICS;
    break_batch(buffer);
    if (!buffer->secondary) return;
    state->graphics_touched = true;
    state->active_queries = info->pInheritanceInfo->pipelineStatistics != 0;
    const VkCommandBufferInheritanceConditionalRenderingInfoEXT *inherited =
        chain_find(info->pInheritanceInfo->pNext,
                   VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_CONDITIONAL_RENDERING_INFO_EXT);
    state->conditional = inherited && inherited->conditionalRenderingEnable;
    if (info->flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT)
        inherit_pass(buffer, info->pInheritanceInfo);
}

VkResult hook_BeginCommandBuffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info) {
    Buffer *buffer = find_buffer(handle);
    int64_t start_ns = now_ns();
    buffer->state = (RecordingState){0};
    buffer_reset(buffer);
    if (buffer->pool && capture_running()) start_recording(buffer, info);
    VkResult result = buffer->device->next.BeginCommandBuffer(handle, info);
    add_recording_time(start_ns, now_ns(), 0);
    return result;
}

VkResult hook_EndCommandBuffer(VkCommandBuffer handle) {
    Buffer *buffer = find_buffer(handle);
    int64_t start_ns = now_ns();
    send_slots_back(buffer);
    close_batch(buffer);
    close_outer_batch(buffer);
    VkResult result = buffer->device->next.EndCommandBuffer(handle);
    add_recording_time(start_ns, now_ns(), 0);
    end_recording_time();
    return result;
}
