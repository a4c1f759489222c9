/* What goes around each command that does work: a record, stamps, a label and counters. */
#include "device/journal.h"
#include "recording/buffer.h"

/* Returns the record's index, or NO_INDEX if nothing is being recorded. */
uint32_t add_command(Buffer *buffer, CommandRecord command) {
    command.context = thread_context;
    if (!buffer->recording || !APPEND(buffer->recording->commands, command)) return NO_INDEX;
    const Device *device = buffer->device;
    if (device->inspected) JOURNAL(COMMAND, KEY(buffer->handle), command.operation, command.kernel);
    return buffer->recording->commands.count - 1;
}

bool begin_label(Buffer *buffer, const char *text) {
    VkDebugUtilsLabelEXT label = {VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = text};
    if (buffer->state.labels)
        buffer->device->next.CmdBeginDebugUtilsLabelEXT(buffer->handle, &label);
    return buffer->state.labels;
}

void end_label(Buffer *buffer) { buffer->device->next.CmdEndDebugUtilsLabelEXT(buffer->handle); }

/* Only one statistics query may be active, and under multiview drivers disagree on the slots. */
static void begin_statistic(Buffer *buffer, CommandTraits traits, CommandRecord *command) {
    RecordingState *state = &buffer->state;
    bool multiview = state->pass.inside && state->pass.view_mask;
    if (!buffer->recording || state->obstacle || state->active_queries || state->per_tile ||
        state->stamped_outside || multiview)
        return;
    if (buffer->device->quirks & QUIRK_FRAGILE_QUERIES && state->graphics_touched &&
        !state->bound[BIND_GRAPHICS].id)
        return;
    int kind =
        traits.stage == STAGE_COMPUTE ? VALUE_KIND_DISPATCH_STATISTIC : VALUE_KIND_DRAW_STATISTIC;
    Space *space = &buffer->recording->spaces[kind];
    Run query;
    if (!space_take(buffer->device, kind, space, 1, 0, &query)) return;
    command->statistic = space->count - 1;
    state->command.statistic = query;
    buffer->device->next.CmdBeginQuery(buffer->handle, query.slab->pool, query.first, 0);
}

/* Stamps are written whether or not a condition discards a command that has no slot. A count of its
   invocations tells which, and is worth its cost if the stamps could give the command a time. */
static bool counts_under_condition(const Buffer *buffer, Stage stage) {
    const RecordingState *state = &buffer->state;
    const Device *device = buffer->device;
    if (stage == STAGE_COMPUTE && device->quirks & QUIRK_COUNTS_DISCARDED) return false;
    return device->abilities & ABILITY_PIPELINE_STATISTICS &&
           (state->counters || !state->pass.inside || state->stamps_draws);
}

void begin_command(Buffer *buffer, CommandTraits traits, Size size) {
    RecordingState *state = &buffer->state;
    const Binding *bound = traits.bind_point == BIND_NONE ? NULL : &state->bound[traits.bind_point];
    CommandRecord command = untimed_command(traits.operation);
    command.flags = size.flags;
    command.obstacle = state->obstacle;
    command.kernel = bound ? bound->id : 0;
    memcpy(command.size, size.words, sizeof command.size);
    state->work_count++;
    state->query_ended = false;
    count_recorded_command();
    bool rewritten = bound && bound->slot.room.layout;
    if (state->pushed.overwritten && traits.stage != STAGE_TRANSFER)
        restore_push_constants(buffer, rewritten ? &bound->slot : NULL);
    uint64_t address = rewritten ? take_slot(buffer, &command) : 0;
    bool by_shader = address && !(bound->slot.probe & PROBE_COUNTING);
    /* Beginning and ending a query take microseconds, which a batch of its own must leave out. */
    state->command.statistic.slab = NULL;
    bool counted = state->counters && traits.counted;
    if (state->conditional && traits.discardable) {
        command.flags |= COMMAND_FLAG_CONDITIONAL;
        if (!address) counted = traits.counted && counts_under_condition(buffer, traits.stage);
    }
    bool alone = !keeps_overlap(state) && !by_shader;
    state->command.counted_outside = counted && alone;
    if (state->command.counted_outside) {
        close_batch(buffer);
        state->pass.last_stamp = NO_INDEX;
        begin_statistic(buffer, traits, &command);
    }
    if (state->pass.inside) {
        command.flags |= COMMAND_FLAG_IN_PASS;
        if (state->stamps_draws)
            command.begin_stamp =
                state->pass.last_stamp != NO_INDEX ? state->pass.last_stamp : write_stamp(buffer);
    } else {
        join_batch(buffer, traits.stage, by_shader, &command);
    }
    if (counted && !alone) begin_statistic(buffer, traits, &command);
    if (rewritten) push_address(buffer, address);
    const char *text = bound && bound->id ? bound->label : OPERATIONS[traits.operation].name;
    state->command.labelled = begin_label(buffer, text);
    state->command.index = add_command(buffer, command);
}

void end_command(Buffer *buffer) {
    RecordingState *state = &buffer->state;
    if (state->command.labelled) end_label(buffer);
    if (state->pass.inside && state->command.index != NO_INDEX) {
        CommandRecord *command = &buffer->recording->commands.items[state->command.index];
        if (command->begin_stamp != NO_INDEX)
            command->end_stamp = state->pass.last_stamp = write_stamp(buffer);
    }
    Run query = state->command.statistic;
    if (!query.slab) return;
    if (state->command.counted_outside) close_batch(buffer);
    state->pass.last_stamp = NO_INDEX;
    buffer->device->next.CmdEndQuery(buffer->handle, query.slab->pool, query.first);
}

/* A performance query may have to be its buffer's last command. */
void end_own_query(Buffer *buffer) {
    close_batch(buffer);
    buffer->state.active_queries--;
    buffer->state.query_ended = true;
}

/* Copies what it needs, since a pipeline may be renamed or destroyed while it is bound. */
static void bind(Buffer *buffer, BindPoint point, Kernel *kernel) {
    Binding *bound = &buffer->state.bound[point];
    const Label *label = kernel ? LOAD(kernel->label) : NULL;
    bound->id = label ? kernel->id : 0;
    bound->slot = kernel ? kernel->slot : (SlotLayout){0};
    if (label) strcpy(bound->label, label->text);
}

void bind_pipeline(Buffer *buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    Kernel *kernel = STATE(buffer->device, PIPELINE, pipeline);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) bind(buffer, BIND_COMPUTE, kernel);
    if (point == VK_PIPELINE_BIND_POINT_GRAPHICS) bind(buffer, BIND_GRAPHICS, kernel);
    if (point == VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR) bind(buffer, BIND_RAYS, kernel);
}

/* Follows the program's own call. The fragment shader stands for a set of graphics shaders. */
void bind_shaders(Buffer *buffer, uint32_t count, const VkShaderStageFlagBits *stages,
                  const VkShaderEXT *shaders) {
    for (uint32_t i = 0; i < count; i++) {
        Kernel *kernel = shaders ? STATE(buffer->device, SHADER_EXT, shaders[i]) : NULL;
        if (kernel && kernel->stand_in)
            buffer->device->next.CmdBindShadersEXT(buffer->handle, 1, &stages[i],
                                                   &kernel->stand_in);
        if (stages[i] == VK_SHADER_STAGE_COMPUTE_BIT) bind(buffer, BIND_COMPUTE, kernel);
        if (stages[i] == VK_SHADER_STAGE_FRAGMENT_BIT) bind(buffer, BIND_GRAPHICS, kernel);
    }
}
