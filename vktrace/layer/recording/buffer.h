/* A command buffer while it is being recorded. Only this folder and the generated hooks see it. */
#pragma once
#include "kernels/kernels.h"
#include "recording/recording.h"

typedef struct Buffer Buffer;

/* The program's own push constants, with a bit in each mask for each word. A driver may keep the
   compute stage's apart from the others', or in the same place, so both values are remembered. */
enum { BANK_COMPUTE, BANK_OTHERS, BANKS };
typedef struct {
    VkPipelineLayout layout;
    VkShaderStageFlags stages;
    uint32_t value;
} PushedWord;
typedef struct {
    uint64_t set[BANKS], overwritten;
    uint64_t compute_is_later;
    PushedWord words[BANKS][PUSH_WORDS];
} PushedWords;

typedef enum { BIND_COMPUTE, BIND_GRAPHICS, BIND_RAYS, BIND_NONE } BindPoint;
typedef enum { STAGE_COMPUTE, STAGE_TRANSFER, STAGE_GRAPHICS, STAGE_OTHER, STAGES } Stage;

typedef struct {
    uint32_t id;
    SlotLayout slot;
    char label[LABEL_BYTES];
} Binding;

typedef struct {
    bool inside, takes_stamps, suspends, resumes, labelled;
    VkRenderPass handle;
    uint32_t subpass, view_mask;
    uint32_t command;    /* the pass's own record */
    uint32_t last_stamp; /* which the next draw can start from */
} PassState;

/* The commands that await their end stamp. */
typedef struct {
    bool open;
    bool by_shader; /* all of them time themselves */
    uint32_t first_command, begin_stamp, stages;
} Batch;

/* Lasts from vkBeginCommandBuffer to the next. */
typedef struct {
    uint64_t work_count;
    TimingMode timing;
    Obstacle obstacle;
    bool labels, counters, per_tile;
    bool repeats;     /* a secondary whose only obstacle is that it is for simultaneous use */
    bool timed_alone; /* one of the few recordings that `auto` times as `commands` does */
    bool stamps_draws;
    bool conditional;     /* conditional rendering is active, or may be inherited */
    bool stamped_outside; /* couriers write its only two stamps, of which this is the first: */
    uint32_t outer_stamp;
    bool query_ended;      /* the program's, and no work has come since */
    bool graphics_touched; /* graphics stages may have constants or descriptors */
    uint32_t active_queries, open_labels;
    Batch batch;
    uint8_t unordered[STAGES]; /* for each stage, the earlier stages that it may still overlap */
    PassState pass;
    /* What end_command must finish. */
    struct {
        uint32_t index;
        Run statistic;
        bool labelled, counted_outside;
    } command;
    PushedWords pushed;
    Binding bound[BIND_NONE];
} RecordingState;

typedef struct {
    Buffer *buffers;
    uint32_t family;
    bool protected;
} Pool;

struct Buffer {
    Device *device;
    VkCommandBuffer handle;
    Pool *pool;
    Buffer *next, **link;
    bool secondary;
    char *name;
    uint32_t recording_count;
    Recording *recording;
    RecordingState state;
};

/* Whether commands that may overlap share their stamps, and are not made to run alone. */
static inline bool keeps_overlap(const RecordingState *state) {
    return state->timing == TIMING_MODE_AUTO || state->timing == TIMING_MODE_BATCHES;
}

/* buffers.c */
Buffer *find_buffer(VkCommandBuffer handle);

/* modes.c */
void choose_timing(Buffer *buffer, VkCommandBufferUsageFlags usage);

/* commands.c */
typedef struct {
    Operation operation;
    Stage stage;
    BindPoint bind_point;
    bool counted, discardable;
} CommandTraits;
typedef struct {
    uint8_t flags;
    uint32_t words[3];
} Size;
static inline CommandRecord untimed_command(Operation operation) {
    return (CommandRecord){.operation = operation,
                           .begin_stamp = NO_INDEX,
                           .end_stamp = NO_INDEX,
                           .statistic = NO_INDEX,
                           .slot = NO_INDEX};
}
void begin_command(Buffer *buffer, CommandTraits traits, Size size);
void end_command(Buffer *buffer);
void end_own_query(Buffer *buffer);
uint32_t add_command(Buffer *buffer, CommandRecord command);
bool begin_label(Buffer *buffer, const char *text);
void end_label(Buffer *buffer);
void bind_pipeline(Buffer *buffer, VkPipelineBindPoint point, VkPipeline pipeline);
void bind_shaders(Buffer *buffer, uint32_t count, const VkShaderStageFlagBits *stages,
                  const VkShaderEXT *shaders);

/* stamps.c */
uint32_t write_stamp(Buffer *buffer);
void join_batch(Buffer *buffer, Stage stage, bool by_shader, CommandRecord *command);
void end_batch_at(Buffer *buffer, uint32_t stamp);
void close_batch(Buffer *buffer);
void close_outer_batch(Buffer *buffer);
void break_batch(Buffer *buffer);
void note_barrier(Buffer *buffer, VkPipelineStageFlags2 from, VkPipelineStageFlags2 to,
                  uint32_t image_count, const VkImageMemoryBarrier *images);
void note_transitions(Buffer *buffer, const VkDependencyInfo *info);
void note_dependency(Buffer *buffer, const VkDependencyInfo *info);

/* barriers.c */
void add_barrier(Buffer *buffer, VkPipelineStageFlags2 from, VkPipelineStageFlags2 to);
void add_dependency(Buffer *buffer, const VkDependencyInfo *info);

/* passes.c */
void begin_pass(Buffer *buffer, Operation operation, const VkRenderPassBeginInfo *info);
void note_resumption(Buffer *buffer);
void begin_rendering(Buffer *buffer, const VkRenderingInfo *info);
void inherit_pass(Buffer *buffer, const VkCommandBufferInheritanceInfo *info);
void enter_pass(Buffer *buffer);
void next_subpass(Buffer *buffer);
void leave_pass(Buffer *buffer);
void end_pass(Buffer *buffer);

/* slots.c */
bool can_take_slots(const Buffer *buffer);
uint64_t take_slot(Buffer *buffer, CommandRecord *command);
void send_slots_back(Buffer *buffer);

/* pushes.c */
void push_address(Buffer *buffer, uint64_t address);
void restore_push_constants(Buffer *buffer, const SlotLayout *slot);
void note_push(Buffer *buffer, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
               uint32_t bytes, const void *values);
void note_push2(Buffer *buffer, const VkPushConstantsInfo *info);
