/* Render passes. A pass is timed from outside, except at an end that is suspended or resumed:
   nothing may run in that gap, so the stamp goes inside, where the pass's contents allow one. */
#include "device/resources.h"
#include "recording/buffer.h"

/* The state of a VkRenderPass. */
typedef struct {
    uint32_t attachments_id;
    uint32_t view_masks[]; /* for each subpass */
} RenderPass;

static uint32_t subpass_view_mask(const Buffer *buffer) {
    const PassState *pass = &buffer->state.pass;
    const RenderPass *known = STATE(buffer->device, RENDER_PASS, pass->handle);
    return known ? known->view_masks[pass->subpass] : 0;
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

static void start(Buffer *buffer, Operation operation, VkRect2D area, uint32_t attachments_id,
                  PassState pass) {
    RecordingState *state = &buffer->state;
    CommandRecord command = untimed_command(operation);
    command.size[0] = area.extent.width;
    command.size[1] = area.extent.height;
    command.size[2] = attachments_id;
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

void begin_pass(Buffer *buffer, Operation operation, const VkRenderPassBeginInfo *info) {
    const RenderPass *known = STATE(buffer->device, RENDER_PASS, info->renderPass);
    start(buffer, operation, info->renderArea, known ? known->attachments_id : 0,
          (PassState){.handle = info->renderPass});
    buffer->state.pass.view_mask = subpass_view_mask(buffer);
}

/* Depth and stencil are one view if there are both. */
static uint32_t rendering_attachments(const Device *device, const VkRenderingInfo *info) {
    Attachments list = {0};
    for (uint32_t i = 0; i < info->colorAttachmentCount; i++)
        add_view(&list, device, info->pColorAttachments[i].imageView);
    VkImageView depth = info->pDepthAttachment ? info->pDepthAttachment->imageView : VK_NULL_HANDLE;
    VkImageView stencil =
        info->pStencilAttachment ? info->pStencilAttachment->imageView : VK_NULL_HANDLE;
    add_view(&list, device, depth ? depth : stencil);
    return attachments_id(device, &list);
}

void begin_rendering(Buffer *buffer, const VkRenderingInfo *info) {
    start(buffer, OPERATION_CmdBeginRendering, info->renderArea,
          rendering_attachments(buffer->device, info),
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

static RenderPass *render_pass_new(Device *device, const Attachments *list,
                                   uint32_t subpass_count) {
    RenderPass *pass = allocate(sizeof *pass + subpass_count * sizeof *pass->view_masks);
    if (pass) pass->attachments_id = attachments_id(device, list);
    return pass;
}

VkResult hook_CreateRenderPass(VkDevice handle, const VkRenderPassCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkRenderPass *created) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateRenderPass(handle, info, allocator, created);
    if (result != VK_SUCCESS) return result;
    Attachments list = {0};
    for (uint32_t i = 0; i < info->attachmentCount; i++)
        add_attachment(&list, info->pAttachments[i].format, info->pAttachments[i].samples);
    RenderPass *pass = render_pass_new(device, &list, info->subpassCount);
    const VkRenderPassMultiviewCreateInfo *views =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    for (uint32_t i = 0; pass && views && i < LESSER(views->subpassCount, info->subpassCount); i++)
        pass->view_masks[i] = views->pViewMasks[i];
    keep_state(device, VK_OBJECT_TYPE_RENDER_PASS, KEY(*created), pass, free);
    return result;
}

VkResult hook_CreateRenderPass2(VkDevice handle, const VkRenderPassCreateInfo2 *info,
                                const VkAllocationCallbacks *allocator, VkRenderPass *created) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateRenderPass2(handle, info, allocator, created);
    if (result != VK_SUCCESS) return result;
    Attachments list = {0};
    for (uint32_t i = 0; i < info->attachmentCount; i++)
        add_attachment(&list, info->pAttachments[i].format, info->pAttachments[i].samples);
    RenderPass *pass = render_pass_new(device, &list, info->subpassCount);
    for (uint32_t i = 0; pass && i < info->subpassCount; i++)
        pass->view_masks[i] = info->pSubpasses[i].viewMask;
    keep_state(device, VK_OBJECT_TYPE_RENDER_PASS, KEY(*created), pass, free);
    return result;
}

void hook_DestroyRenderPass(VkDevice handle, VkRenderPass pass,
                            const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, RENDER_PASS, pass);
    device->next.DestroyRenderPass(handle, pass, allocator);
}
