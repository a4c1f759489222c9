/* Decides where timestamps go outside render passes.

   A batch's end stamp is written only when the next command arrives, since only then is it known
   whether that command joins the batch. The same stamp then starts the next batch. */
#include "recording/buffer.h"

/* Work from before this buffer, or from before something that the layer cannot see through. */
#define EARLIER_WORK (1u << STAGES)
#define ALL_WORK (2 * EARLIER_WORK - 1)

#define TRANSFER_STAGES \
    (VK_PIPELINE_STAGE_2_ALL_TRANSFER_BIT | VK_PIPELINE_STAGE_2_COPY_BIT | \
     VK_PIPELINE_STAGE_2_BLIT_BIT | VK_PIPELINE_STAGE_2_CLEAR_BIT | \
     VK_PIPELINE_STAGE_2_RESOLVE_BIT)
#define OTHER_STAGES \
    (VK_PIPELINE_STAGE_2_RAY_TRACING_SHADER_BIT_KHR | \
     VK_PIPELINE_STAGE_2_ACCELERATION_STRUCTURE_BUILD_BIT_KHR)

/* The work that a barrier's source stages wait for. */
static uint32_t work_awaited(VkPipelineStageFlags2 stages) {
    if (stages & (VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_2_BOTTOM_OF_PIPE_BIT))
        return ALL_WORK;
    VkPipelineStageFlags2 graphics =
        VK_PIPELINE_STAGE_2_ALL_GRAPHICS_BIT | VK_PIPELINE_STAGE_2_COLOR_ATTACHMENT_OUTPUT_BIT;
    return !!(stages & VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT) << STAGE_COMPUTE |
           !!(stages & TRANSFER_STAGES) << STAGE_TRANSFER |
           !!(stages & graphics) << STAGE_GRAPHICS | !!(stages & OTHER_STAGES) << STAGE_OTHER;
}

/* The work that a barrier's destination stages hold back. */
static uint32_t work_held(VkPipelineStageFlags2 stages) {
    if (stages & (VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_2_TOP_OF_PIPE_BIT))
        return ALL_WORK;
    VkPipelineStageFlags2 first = VK_PIPELINE_STAGE_2_DRAW_INDIRECT_BIT;
    VkPipelineStageFlags2 graphics = first | VK_PIPELINE_STAGE_2_ALL_GRAPHICS_BIT |
                                     VK_PIPELINE_STAGE_2_VERTEX_INPUT_BIT |
                                     VK_PIPELINE_STAGE_2_VERTEX_SHADER_BIT;
    return !!(stages & (first | VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT)) << STAGE_COMPUTE |
           !!(stages & TRANSFER_STAGES) << STAGE_TRANSFER |
           !!(stages & graphics) << STAGE_GRAPHICS | !!(stages & OTHER_STAGES) << STAGE_OTHER;
}

static void order(RecordingState *state, uint32_t awaited, uint32_t held) {
    uint32_t finished = awaited;
    for (Stage stage = 0; stage < STAGES; stage++) /* barriers chain through a shared stage */
        if (awaited >> stage & 1) finished |= ~state->unordered[stage];
    for (Stage stage = 0; stage < STAGES; stage++)
        if (held >> stage & 1) state->unordered[stage] &= ~finished;
}

/* A layout transition is work of its own, so no command's batch may take it in. */
#define CLOSE_AT_TRANSITIONS(buffer, count, images) \
    for (uint32_t i = 0; i < (count); i++) \
        if ((images)[i].oldLayout != (images)[i].newLayout) close_batch(buffer)

void note_barrier(Buffer *buffer, VkPipelineStageFlags2 from, VkPipelineStageFlags2 to,
                  uint32_t image_count, const VkImageMemoryBarrier *images) {
    if (buffer->state.pass.inside) return;
    CLOSE_AT_TRANSITIONS(buffer, image_count, images);
    order(&buffer->state, work_awaited(from), work_held(to));
}

#define NOTE_EACH(count, barriers) \
    for (uint32_t i = 0; i < (count); i++) { \
        note_barrier(buffer, (barriers)[i].srcStageMask, (barriers)[i].dstStageMask, 0, NULL); \
    }

void note_transitions(Buffer *buffer, const VkDependencyInfo *info) {
    CLOSE_AT_TRANSITIONS(buffer, info->imageMemoryBarrierCount, info->pImageMemoryBarriers);
}

void note_dependency(Buffer *buffer, const VkDependencyInfo *info) {
    note_transitions(buffer, info);
    NOTE_EACH(info->memoryBarrierCount, info->pMemoryBarriers);
    NOTE_EACH(info->bufferMemoryBarrierCount, info->pBufferMemoryBarriers);
    NOTE_EACH(info->imageMemoryBarrierCount, info->pImageMemoryBarriers);
}

static bool can_stamp(const Buffer *buffer) {
    return buffer->recording && !buffer->recording->suspended && !buffer->state.obstacle &&
           !buffer->state.per_tile;
}

static void barrier(const Buffer *buffer, VkPipelineStageFlags from, VkPipelineStageFlags to) {
    buffer->device->next.CmdPipelineBarrier(buffer->handle, from, to, 0, 0, NULL, 0, NULL, 0, NULL);
}

/* The last stage waits for all earlier work, and for the submission's semaphores whatever their mask. */
uint32_t write_stamp(Buffer *buffer) {
    if (!can_stamp(buffer) || buffer->state.stamped_outside) return NO_INDEX;
    Space *stamps = &buffer->recording->spaces[VALUE_KIND_STAMP];
    uint32_t view_mask = buffer->state.pass.inside ? buffer->state.pass.view_mask : 0;
    uint32_t other_views = view_mask ? __builtin_popcount(view_mask) - 1 : 0;
    Run query;
    if (!space_take(buffer->device, VALUE_KIND_STAMP, stamps, 1, other_views, &query))
        return NO_INDEX;
    buffer->device->next.CmdWriteTimestamp(buffer->handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                           query.slab->pool, query.first);
    /* Once lavapipe has drawn, it reads the clock only at its next barrier, a command too late.
       This one orders nothing. */
    if (buffer->device->quirks & QUIRK_LATE_STAMPS && !buffer->state.pass.inside)
        barrier(buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT);
    return stamps->count - 1;
}

void end_batch_at(Buffer *buffer, uint32_t stamp) {
    RecordingState *state = &buffer->state;
    if (!state->batch.open || !buffer->recording) return;
    state->batch.open = false;
    for (size_t i = state->batch.first_command; i < buffer->recording->commands.count; i++) {
        CommandRecord *command = &buffer->recording->commands.items[i];
        if (command->begin_stamp == state->batch.begin_stamp) command->end_stamp = stamp;
    }
}

void close_batch(Buffer *buffer) {
    if (buffer->state.batch.open && !buffer->state.pass.inside)
        end_batch_at(buffer, write_stamp(buffer));
}

void break_batch(Buffer *buffer) {
    close_batch(buffer);
    memset(buffer->state.unordered, EARLIER_WORK, sizeof buffer->state.unordered);
}

static void start_batch(Buffer *buffer, Stage stage, bool by_shader, CommandRecord *command) {
    RecordingState *state = &buffer->state;
    /* A dispatch that times itself may overlap work that is not being timed alone. */
    uint32_t overlapped = state->unordered[stage] & (by_shader ? ~EARLIER_WORK : ALL_WORK);
    /* A stamp holds nothing back, so without this a command could run before its start. */
    if (overlapped && !keeps_overlap(state)) {
        barrier(buffer, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
        order(state, ALL_WORK, ALL_WORK);
        if (overlapped & ~EARLIER_WORK) command->flags |= COMMAND_FLAG_SERIALISED;
    }
    uint32_t stamp = write_stamp(buffer);
    end_batch_at(buffer, stamp);
    state->batch =
        (Batch){stamp != NO_INDEX, by_shader, buffer->recording->commands.count, stamp, 0};
}

/* A buffer that is stamped from outside is one batch. */
static void join_outer_batch(Buffer *buffer, CommandRecord *command) {
    Recording *recording = buffer->recording;
    Space *stamps = &recording->spaces[VALUE_KIND_STAMP];
    if (!recording->outer_stamps.slab) {
        Run pair;
        if (!space_take(buffer->device, VALUE_KIND_STAMP, stamps, 2, 0, &pair)) return;
        recording->outer_stamps = pair;
        buffer->state.outer_stamp = stamps->count - 2;
    }
    command->begin_stamp = buffer->state.outer_stamp;
}

/* Its stamps enclose other work too if it ends inside a pass, or runs secondaries that have stamps
   of their own. They then serve only to check the dispatches that time themselves. */
void close_outer_batch(Buffer *buffer) {
    Recording *recording = buffer->recording;
    if (!recording || !recording->outer_stamps.slab) return;
    bool exact = !recording->suspended && !recording->resumes && recording->simultaneous;
    EACH(command, recording->commands)
        if (command->begin_stamp == buffer->state.outer_stamp &&
            (exact || command->slot != NO_INDEX))
            command->end_stamp = command->begin_stamp + 1;
}

/* Gives the command that is about to be recorded its begin stamp. */
void join_batch(Buffer *buffer, Stage stage, bool by_shader, CommandRecord *command) {
    RecordingState *state = &buffer->state;
    if (!can_stamp(buffer)) return;
    if (state->stamped_outside) {
        join_outer_batch(buffer, command);
        return;
    }
    if (state->timed_alone) command->flags |= COMMAND_FLAG_TIMED_ALONE;
    bool overlaps = keeps_overlap(state) && state->unordered[stage] & state->batch.stages;
    bool needs_no_stamp = by_shader && state->batch.by_shader;
    if (!state->batch.open || !(overlaps || needs_no_stamp))
        start_batch(buffer, stage, by_shader, command);
    else if (!overlaps) command->flags |= COMMAND_FLAG_AFTER_BARRIER;
    state->batch.by_shader &= by_shader;
    command->begin_stamp = state->batch.begin_stamp;
    state->batch.stages |= 1u << stage;
    for (Stage later = 0; later < STAGES; later++) state->unordered[later] |= 1u << stage;
}
