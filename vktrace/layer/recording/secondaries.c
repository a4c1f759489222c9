/* Splices a secondary's commands and queries into the recording of the buffer that runs it. */
#include "recording/buffer.h"

static uint32_t shifted(uint32_t index, const Space *before) {
    return index == NO_INDEX ? NO_INDEX : index + before->count;
}

/* Commands with no stamps of their own share the batch that begins at `enclosing_stamp`. The slots
   of a secondary for simultaneous use are left to `move_slots`, if `moves_slots`, or else unused. */
static void splice(Recording *outer, Recording *inner, uint32_t enclosing_stamp, bool moves_slots) {
    if (!RESERVE(outer->commands, inner->commands.count) || !RESERVE(outer->secondaries, 1) ||
        !RESERVE(outer->label_texts, inner->label_texts.count) ||
        !RESERVE(outer->barriers, inner->barriers.count))
        return;
    EACH(original, inner->barriers) {
        BarrierRecord *barrier = &outer->barriers.items[outer->barriers.count++];
        *barrier = *original;
        barrier->next_command += outer->commands.count;
    }
    EACH(original, inner->commands) {
        CommandRecord command = *original;
        OperationKind kind = OPERATIONS[command.operation].kind;
        int statistics =
            kind == OPERATION_KIND_DRAW ? VALUE_KIND_DRAW_STATISTIC : VALUE_KIND_DISPATCH_STATISTIC;
        command.begin_stamp = shifted(command.begin_stamp, &outer->spaces[VALUE_KIND_STAMP]);
        command.end_stamp = shifted(command.end_stamp, &outer->spaces[VALUE_KIND_STAMP]);
        command.statistic = shifted(command.statistic, &outer->spaces[statistics]);
        int slots = command.sample_bits == LEAN_SLOT ? VALUE_KIND_LEAN_SLOT : VALUE_KIND_SLOT;
        command.slot = shifted(command.slot, &outer->spaces[slots]);
        if (inner->simultaneous && !moves_slots) command.slot = NO_INDEX;
        if (kind == OPERATION_KIND_LABEL_BEGIN) command.size[0] += outer->label_texts.count;
        bool is_work = kind != OPERATION_KIND_LABEL_BEGIN && kind != OPERATION_KIND_LABEL_END;
        if (enclosing_stamp != NO_INDEX && is_work && !(command.flags & COMMAND_FLAG_IN_PASS))
            command.begin_stamp = enclosing_stamp;
        outer->commands.items[outer->commands.count++] = command;
    }
    EACH(letter, inner->label_texts) outer->label_texts.items[outer->label_texts.count++] = *letter;
    if (!has_queries(inner)) return;
    outer->secondaries.items[outer->secondaries.count++] = recording_hold(inner);
    outer->lean_bytes += inner->lean_bytes;
    if (inner->simultaneous) return;
    end_sheet(outer->spaces);
    for (int kind = 0; kind < VALUE_KINDS; kind++)
        EACH(run, inner->spaces[kind].runs) space_add_run(&outer->spaces[kind], *run);
    outer->simultaneous = false; /* as Vulkan rules for a buffer that runs an ordinary secondary */
}

/* Every run of a secondary is pushed the same addresses. If it may run again, its caller moves the
   slots to some of its own in between, which makes later dispatches wait. */
static void move_slots(Buffer *buffer, const Recording *inner) {
    Moves moves = {0};
    if (plan_moves(buffer->device, inner->spaces, buffer->recording->spaces, &moves))
        record_moves(buffer->device, buffer->handle, moves.items, moves.count, false);
    record_clearing(buffer->device, buffer->handle, inner->spaces);
    free(moves.items);
}

/* Runs secondaries up to the first that leaves no pass suspended, and returns their number. */
static uint32_t execute_group(Buffer *buffer, uint32_t available, const VkCommandBuffer *handles) {
    RecordingState *state = &buffer->state;
    Recording *recording = buffer->recording;
    uint32_t count = 0;
    uint64_t work_count = 0;
    bool stamped = false, resumes = false, suspended = recording->suspended;
    do {
        const Buffer *secondary = find_buffer(handles[count++]);
        if (!secondary->state.work_count || !secondary->recording) continue;
        resumes |= !work_count && secondary->recording->resumes;
        work_count += secondary->state.work_count;
        stamped |= secondary->recording->spaces[VALUE_KIND_STAMP].count;
        suspended = secondary->recording->suspended;
    } while (count < available && (suspended || state->pass.inside));

    CommandRecord enclosing = {.begin_stamp = NO_INDEX};
    if (resumes) note_resumption(buffer);
    if (!state->pass.inside) {
        /* Secondaries with no work may still wait for events or change layouts. */
        if (stamped || resumes || !work_count) break_batch(buffer);
        else join_batch(buffer, STAGE_OTHER, false, &enclosing);
    }
    buffer->device->next.CmdExecuteCommands(buffer->handle, count, handles);
    const Recording *first = find_buffer(handles[0])->recording;
    bool moves_slots = count == 1 && first && first->simultaneous && has_slots(first->spaces) &&
                       !suspended && can_take_slots(buffer);
    for (uint32_t i = 0; i < count; i++) {
        Recording *inner = find_buffer(handles[i])->recording;
        if (inner) splice(recording, inner, enclosing.begin_stamp, moves_slots);
    }
    recording->suspended = suspended;
    if (!state->pass.inside) break_batch(buffer);
    if (moves_slots) move_slots(buffer, first);
    return count;
}

void hook_CmdExecuteCommands(VkCommandBuffer handle, uint32_t count,
                             const VkCommandBuffer *handles) {
    uint64_t work_count = 0;
    for (uint32_t i = 0; i < count; i++) work_count += find_buffer(handles[i])->state.work_count;
    Buffer *buffer = find_buffer(handle);
    RecordingState *state = &buffer->state;
    state->work_count += work_count;
    state->graphics_touched = true;
    state->pass.last_stamp = NO_INDEX;
    state->pushed = (PushedWords){0};
    if (!buffer->recording) buffer->device->next.CmdExecuteCommands(handle, count, handles);
    for (uint32_t done = 0; buffer->recording && done < count;)
        done += execute_group(buffer, count - done, handles + done);
}
