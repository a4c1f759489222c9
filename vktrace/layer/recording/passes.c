/* Render passes. A pass is timed from outside, except at an end that is suspended or resumed:
   nothing may run in that gap, so the stamp goes inside, where the pass's contents allow one. */
#include "recording/buffer.h"

static uint32_t subpass_view_mask(const Buffer *buffer) {
    const PassState *pass = &buffer->state.pass;
    const uint32_t *view_masks = STATE(buffer->device, RENDER_PASS, pass->handle);
    return view_masks ? view_masks[pass->subpass] : 0;
}

void note_resumption(Buffer *buffer) {
    Recording *recording = buffer->recording;
    if (!recording) return;
    recording->resumes |= !recording->suspended;
    recording->suspended = false;
    /* If it ran twice in a submission, its queries would need a reset in the gap before it. */
    if (recording->resumes && recording->simultaneous && !buffer->state.obstacle)
        buffer->state.obstacle = OBSTACLE_FORBIDDEN;
}

static void start(Buffer *buffer, Operation operation, PassState pass) {
    RecordingState *state = &buffer->state;
    CommandRecord command = untimed_command(operation);
    if (pass.resumes) note_resumption(buffer);
    else join_batch(buffer, STAGE_GRAPHICS, false, &command);
    command.obstacle = state->obstacle;
    state->work_count++;
    count_recorded_command();
    pass.command = add_command(buffer, command);
    pass.labelled =
        !pass.resumes && !pass.suspends && begin_label(buffer, OPERATIONS[operation].name);
    pass.last_stamp = NO_INDEX;
    state->pass = pass;
}

void begin_pass(Buffer *buffer, Operation operation, VkRenderPass handle) {
    start(buffer, operation, (PassState){.handle = handle});
    buffer->state.pass.view_mask = subpass_view_mask(buffer);
}

void begin_rendering(Buffer *buffer, const VkRenderingInfo *info) {
    start(buffer, OPERATION_CmdBeginRendering,
          (PassState){
              .takes_stamps = !(info->flags & VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT),
              .suspends = info->flags & VK_RENDERING_SUSPENDING_BIT,
              .resumes = info->flags & VK_RENDERING_RESUMING_BIT,
              .view_mask = info->viewMask,
          });
}

void inherit_pass(Buffer *buffer, const VkCommandBufferInheritanceInfo *info) {
    const VkCommandBufferInheritanceRenderingInfo *rendering =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO);
    PassState *pass = &buffer->state.pass;
    *pass = (PassState){.inside = true,
                        .handle = info->renderPass,
                        .subpass = info->subpass,
                        .command = NO_INDEX,
                        .last_stamp = NO_INDEX};
    pass->view_mask =
        !info->renderPass && rendering ? rendering->viewMask : subpass_view_mask(buffer);
    const VkRenderPassTileShadingCreateInfoQCOM *tiles =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_TILE_SHADING_CREATE_INFO_QCOM);
    buffer->state.per_tile =
        tiles && tiles->flags & VK_TILE_SHADING_RENDER_PASS_PER_TILE_EXECUTION_BIT_QCOM;
}

void enter_pass(Buffer *buffer) {
    RecordingState *state = &buffer->state;
    state->pass.inside = true;
    if (!state->pass.resumes || !state->pass.takes_stamps || state->pass.command == NO_INDEX)
        return;
    uint32_t stamp = write_stamp(buffer);
    buffer->recording->commands.items[state->pass.command].begin_stamp = stamp;
    state->batch =
        (Batch){stamp != NO_INDEX, false, state->pass.command, stamp, 1u << STAGE_GRAPHICS};
}

void next_subpass(Buffer *buffer) {
    PassState *pass = &buffer->state.pass;
    pass->subpass++;
    pass->view_mask = subpass_view_mask(buffer);
    pass->last_stamp = NO_INDEX;
}

void leave_pass(Buffer *buffer) {
    const RecordingState *state = &buffer->state;
    if (state->pass.suspends && state->batch.open)
        end_batch_at(buffer, state->pass.takes_stamps ? write_stamp(buffer) : NO_INDEX);
}

void end_pass(Buffer *buffer) {
    PassState *pass = &buffer->state.pass;
    pass->inside = false;
    if (pass->labelled) end_label(buffer);
    if (buffer->recording) buffer->recording->suspended = pass->suspends;
}

/* Keeps each subpass's view mask, `stride` bytes apart at `first`, if the pass is multiview. */
static void keep_view_masks(Device *device, VkRenderPass pass, uint32_t count,
                            const uint32_t *first, size_t stride) {
    uint32_t *view_masks = count && *first ? allocate(count * sizeof *view_masks) : NULL;
    for (uint32_t i = 0; view_masks && i < count; i++)
        view_masks[i] = *(const uint32_t *)((const char *)first + i * stride);
    keep_state(device, VK_OBJECT_TYPE_RENDER_PASS, KEY(pass), view_masks, free);
}

VkResult hook_CreateRenderPass(VkDevice handle, const VkRenderPassCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkRenderPass *pass) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateRenderPass(handle, info, allocator, pass);
    const VkRenderPassMultiviewCreateInfo *views =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    if (result == VK_SUCCESS && views)
        keep_view_masks(device, *pass, views->subpassCount, views->pViewMasks, sizeof(uint32_t));
    return result;
}

VkResult hook_CreateRenderPass2(VkDevice handle, const VkRenderPassCreateInfo2 *info,
                                const VkAllocationCallbacks *allocator, VkRenderPass *pass) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateRenderPass2(handle, info, allocator, pass);
    if (result == VK_SUCCESS)
        keep_view_masks(device, *pass, info->subpassCount, &info->pSubpasses->viewMask,
                        sizeof *info->pSubpasses);
    return result;
}

void hook_DestroyRenderPass(VkDevice handle, VkRenderPass pass,
                            const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, RENDER_PASS, pass);
    device->next.DestroyRenderPass(handle, pass, allocator);
}
