/* Turns the user's timing mode into the way in which one recording is timed. */
#include "recording/buffer.h"

/* One recording in this many is timed alone: more at first, so that a short run gets figures. */
#define EARLY_RECORDINGS 1024
#define EARLY_ONE_IN 16
#define LATER_ONE_IN 64
/* A buffer that has been recorded this often is unlikely to be kept and run for ever. */
#define OFTEN_RECORDED 16

/* Steps of the golden ratio spread the choices evenly, whatever the period of the program's loop. */
static bool is_chosen(uint32_t number) {
    uint32_t one_in = number < EARLY_RECORDINGS ? EARLY_ONE_IN : LATER_ONE_IN;
    return number * 0x9E3779B9u < UINT32_MAX / one_in;
}

/* With no shader clock, kernels that share a batch get figures only from such recordings. */
static bool is_timed_alone(Buffer *buffer, VkCommandBufferUsageFlags usage) {
    Device *device = buffer->device;
    bool passing = usage & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT ||
                   ++buffer->recording_count > OFTEN_RECORDED;
    return !device->times_shaders && passing && is_chosen(ADD(device->passing_recordings, 1));
}

/* Two runs at once would each write a stamp inside the buffer, with no reset between them. */
static bool may_race(const Buffer *buffer) {
    return buffer->recording->simultaneous && !buffer->secondary &&
           buffer->device->queues_in_family[buffer->pool->family] > 1;
}

void choose_timing(Buffer *buffer, VkCommandBufferUsageFlags usage) {
    RecordingState *state = &buffer->state;
    state->timing = LOAD(control->timing);
    /* With no probe that reads the clock, only stamps can give each dispatch a slice. */
    bool inspected = LOAD(control->inspect) || buffer->device->abilities & ABILITY_COUNTING;
    if (inspected && rewrites_shaders(state->timing)) state->timing = TIMING_MODE_COMMANDS;
    state->stamps_draws = !keeps_overlap(state) && !(buffer->device->quirks & QUIRK_DEFERRED_DRAWS);
    if (state->timing != TIMING_MODE_AUTO) return;
    state->stamped_outside = may_race(buffer);
    state->timed_alone = !state->stamped_outside && is_timed_alone(buffer, usage);
    if (state->timed_alone) state->timing = TIMING_MODE_COMMANDS;
}
