/* The layer's state, and what its files offer each other.

   Locks, outermost first: devices_lock, Queue.submit_lock, Device.lock, Device.store_lock,
   handles_lock, capture_lock. None is held while the program waits. */
#pragma once
#include "capture.h"

#define LABEL_BYTES 256
#define PUSH_WORDS 64

/* Generated tables. */
typedef struct {
    const char *name;
    size_t offset;
    uint32_t core_version; /* 0 for an extension's spelling */
} Slot;
typedef struct {
    const char *name;
    PFN_vkVoidFunction function;
} Hook;
extern const Slot INSTANCE_SLOTS[], DEVICE_SLOTS[];
extern const Hook HOOKS[];

typedef struct {
    uint8_t bytes, extent[3];
} TexelBlock;
TexelBlock texel_block(VkFormat format);

typedef struct {
    VkFormat format;
    VkExtent3D extent;
    uint32_t levels, layers, samples;
} Image;

typedef struct Device Device;
typedef struct Queue Queue;
typedef struct Buffer Buffer;

typedef struct {
    VkInstance handle;
    uint32_t api_version;
    bool has_labels, has_properties2;
    PFN_vkGetInstanceProcAddr get_proc;
    InstanceTable next;
} Instance;

/* store.c: queries and device memory, lent in chunks of large slabs. Besides the ValueKinds,
   there is host-visible memory that device-side copies land in. */
enum { STORE_LANDING = VALUE_KINDS, STORE_KINDS };
typedef struct Slab {
    struct Slab *next;
    VkQueryPool pool;
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceAddress address;
    uint64_t *mapped;
} Slab;
typedef struct Chunk {
    struct Chunk *next;
    const Slab *slab;
    uint32_t first;
} Chunk;
typedef struct {
    Chunk *first, *last;
} FreeChunks;
/* Neighbouring queries or 64-bit words. Padding is reset but never read. */
typedef struct {
    const Slab *slab;
    uint32_t first, count, padding;
} Run;
typedef struct {
    VECTOR(Run) runs;
    Chunk *chunks;
    FreeChunks *home; /* where they came from */
    uint32_t room, count;
} Space;
#define MOST_VALUES_PER_QUERY 2
extern const uint32_t VALUES_PER_QUERY[VALUE_KINDS];
bool space_take(Device *device, int kind, Space *space, uint32_t count, uint32_t padding, Run *got);
bool space_add_run(Space *space, Run run);
bool space_take_landing(Queue *queue, Space *space, uint32_t words);
void space_release(Device *device, Space *space);
void store_destroy(Device *device);

/* What one pass of recording left in a command buffer. Submissions keep it alive. */
typedef struct {
    Queue *queue;
    uint64_t serial;
} Use;
typedef struct Recording {
    uint32_t references;
    Device *device;
    VECTOR(CommandRecord) commands;
    VECTOR(char) label_texts;
    VECTOR(struct Recording *) secondaries; /* those that own some of its queries */
    Space spaces[VALUE_KINDS];
    bool simultaneous;
    bool resumes;   /* begins inside another buffer's render pass */
    bool suspended; /* so far, ends inside a suspended one */
    /* Under the device's lock. */
    bool written, contested, had_couriers;
    uint64_t first_command;
    VECTOR(Use) uses; /* the latest on each queue that may still be running */
    uint64_t courier_round;
} Recording;

static inline bool has_queries(const Recording *recording) {
    for (int kind = 0; recording && kind < VALUE_KINDS; kind++)
        if (recording->spaces[kind].count) return true;
    return false;
}

/* How to push a slot's address to a kernel that reads the clock. All zero for any other. */
typedef struct {
    VkPipelineLayout layout;
    VkShaderStageFlags stages;
    uint32_t offset;
} SlotLayout;

/* The program's own push constants, with a bit in each mask for each word. */
typedef struct {
    uint64_t set, overwritten;
    struct {
        VkPipelineLayout layout;
        VkShaderStageFlags stages;
        uint32_t value;
    } words[PUSH_WORDS];
} PushedWords;

typedef struct Label {
    struct Label *replaced;
    char text[];
} Label;
typedef struct {
    uint32_t id;
    uint64_t hash;
    Label *label;
    SlotLayout slot;
} Kernel;

typedef enum { BIND_COMPUTE, BIND_GRAPHICS, BIND_NONE } BindPoint;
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
    bool open, by_shader;
    uint32_t first_command, begin_stamp, stages;
} Span;

/* Lasts from vkBeginCommandBuffer to the next. */
typedef struct {
    int64_t begin_ns;
    uint64_t work_count;
    TimingMode timing;
    Obstacle obstacle;
    bool labels, counters, per_tile;
    bool graphics_touched; /* graphics stages may have constants or descriptors */
    uint32_t active_queries, open_labels;
    Span span;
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
    Recording *recording;
    RecordingState state;
};

/* A batch whose queries or couriers the device may still be using. */
typedef struct Pending {
    struct Pending *next;
    uint64_t serial;
    uint32_t submission; /* its record; NO_INDEX if it is not traced */
    Outcome outcome;
    bool on_device; /* reset and copied by the layer's own command buffers, the couriers */
    VECTOR(Recording *) recordings;
    VECTOR(VkCommandBuffer) couriers;
    Space landings[VALUE_KINDS];
} Pending;
typedef struct {
    Pending *first, *last;
} PendingList;
typedef struct {
    VkFence fence;
    uint64_t serial;
} Marker;

struct Queue {
    Device *device;
    VkQueue handle;
    uint32_t id, family, index;
    VkDeviceQueueCreateFlags flags;
    pthread_mutex_t submit_lock; /* for internally synchronised queues, and unguarded labels */
    /* Under the device's lock. Serials count batches from 1. */
    uint64_t last_serial, submitted_serial;
    uint64_t done_serial;    /* known to have finished */
    uint64_t seen_serial;    /* known to the program too */
    uint64_t sighted_serial; /* and written to the capture */
    uint64_t marked_serial;  /* passed by one of the layer's own fences */
    VECTOR(Use) awaited;     /* the latest batch of each queue that its semaphores wait for */
    PendingList running, collected;
    VECTOR(Marker) markers;
    VkCommandPool courier_pool;
    VECTOR(VkCommandBuffer) idle_couriers;
    FreeChunks free_landings; /* under the store's lock */
};

struct Device {
    Device *next_device;
    Instance *instance;
    VkPhysicalDevice physical;
    VkDevice handle;
    PFN_vkGetDeviceProcAddr get_proc;
    DeviceTable next;
    uint32_t id, api_version, abilities, push_bytes;
    bool grouped, reads_on_host, has_host_clock, wants_shader_timing, times_shaders;
    bool fragile_queries, fragile_labels, defers_stamps, validated;
    VkPhysicalDeviceMemoryProperties memory;
    VkQueueFamilyProperties *families;
    Queue *queues;
    uint32_t family_count, queue_count;

    pthread_mutex_t lock;
    bool lost, inherited, busy, monitored, stopping;
    pthread_t monitor;
    pthread_cond_t wake;
    int64_t calibrated_ns;
    uint64_t window_serial, courier_round;
    HeapRecord heaps[VK_MAX_MEMORY_HEAPS];
    VECTOR(VkFence) idle_fences;
    VECTOR(uint64_t) values;

    pthread_mutex_t store_lock;
    Slab *slabs;
    uint64_t spare_bytes; /* how much more device memory slabs may take */
    FreeChunks free_chunks[VALUE_KINDS];
};

/* instance.c, device.c. An object shares its dispatch key with the instance or device it is of. */
#define DISPATCH_KEY(handle) KEY(*(void **)(handle))
#define STATE(device, type, handle) handle_find(device, VK_OBJECT_TYPE_##type, KEY(handle))
#define TAKE_STATE(device, type, handle) handle_take(device, VK_OBJECT_TYPE_##type, KEY(handle))
static inline Instance *find_instance(const void *handle) {
    return handle_find(NULL, VK_OBJECT_TYPE_INSTANCE, DISPATCH_KEY(handle));
}
static inline Device *find_device(const void *handle) {
    return handle_find(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(handle));
}
void fill_table(void *table, const Slot *slots, uint32_t api_version, const Instance *instance,
                const Device *device);
bool has_name(const char *const *names, uint32_t count, const char *name);
void keep_state(Device *device, VkObjectType type, uint64_t key, void *state);
void release_state(VkObjectType type, void *state);

/* abilities.c */
uint32_t wanted_abilities(void);
uint32_t add_abilities(Device *device, VkDeviceCreateInfo *info, Scratch *scratch);
bool can_time_shaders(const Device *device, const VkDeviceCreateInfo *info);

/* monitor.c. Functions marked "locked" need the device's lock. */
void monitor_start(Device *device);
Device *monitored_device(const Instance *instance); /* any one of its devices, or NULL */
void monitor_stop(Device *device);
void note_window(Device *device); /* locked */

/* memory.c */
void sample_heaps(Device *device, bool unchanged_too); /* locked */

/* buffers.c */
Buffer *find_buffer(VkCommandBuffer handle);
Recording *recording_hold(Recording *recording);
void recording_release(Recording *recording);
void buffer_free(Buffer *buffer);

/* commands.c */
typedef struct {
    Operation operation;
    Stage stage;
    BindPoint bind_point;
    bool counted;
} Work;
typedef struct {
    uint8_t flags;
    uint32_t words[3];
} Size;
void begin_command(Buffer *buffer, Work work, Size size);
void end_command(Buffer *buffer);
uint32_t add_command(Buffer *buffer, CommandRecord command);
bool begin_label(Buffer *buffer, const char *text);
void end_label(Buffer *buffer);
void bind_pipeline(Buffer *buffer, VkPipelineBindPoint point, VkPipeline pipeline);
void bind_shaders(Buffer *buffer, uint32_t count, const VkShaderStageFlagBits *stages,
                  const VkShaderEXT *shaders);

/* stamps.c */
uint32_t write_stamp(Buffer *buffer);
void join_span(Buffer *buffer, Stage stage, bool by_shader, CommandRecord *command);
void end_span_at(Buffer *buffer, uint32_t stamp);
void close_span(Buffer *buffer);
void break_span(Buffer *buffer);
void note_barrier(Buffer *buffer, VkPipelineStageFlags2 from, VkPipelineStageFlags2 to,
                  uint32_t image_count, const VkImageMemoryBarrier *images);
void note_transitions(Buffer *buffer, const VkDependencyInfo *info);
void note_dependency(Buffer *buffer, const VkDependencyInfo *info);

/* passes.c */
void begin_pass(Buffer *buffer, Operation operation, VkRenderPass pass);
void note_resumption(Buffer *buffer);
void begin_rendering(Buffer *buffer, const VkRenderingInfo *info);
void inherit_pass(Buffer *buffer, const VkCommandBufferInheritanceInfo *info);
void enter_pass(Buffer *buffer);
void next_subpass(Buffer *buffer);
void leave_pass(Buffer *buffer);
void end_pass(Buffer *buffer);

/* slots.c */
bool take_slot(Buffer *buffer, CommandRecord *command, uint64_t *address);
void push_slot(Buffer *buffer, uint64_t address);
void restore_push_constants(Buffer *buffer, const SlotLayout *slot);
void note_push(Buffer *buffer, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
               uint32_t bytes, const void *values);
void note_push2(Buffer *buffer, const VkPushConstantsInfo *info);
SlotLayout extend_ranges(const Device *device, const VkPushConstantRange **ranges, uint32_t *count,
                         Scratch *scratch);
void slot_layout_destroy(void *state);

/* kernels.c, rewrite.c */
typedef struct {
    uint32_t id;
    uint64_t hash;
    size_t code_bytes; /* 0 unless shaders are timed */
    uint32_t code[];
} Module;
typedef struct {
    Rewrite outcome;
    const char *refusal;
    SlotLayout slot;
    VkShaderModule module; /* the layer's own, to destroy after the call */
} Rewritten;
void kernel_free(Kernel *kernel);
void kernel_set_label(Kernel *kernel, const char *text);
Rewritten rewrite_stage(Device *device, VkComputePipelineCreateInfo *info, Scratch *scratch);
Module *module_new(Device *device, const void *code, size_t bytes);
typedef struct {
    VkObjectType type;
    uint64_t handle;
    const void *chain;
    const VkPipelineShaderStageCreateInfo *stages;
    uint32_t stage_count;
    Rewritten rewritten;
} KernelSource;
uint32_t add_kernel(Device *device, KernelSource source);

/* batches.c: one view of VkSubmitInfo and VkSubmitInfo2, over the layer's own copy. */
typedef struct {
    VkSubmitInfo *one;
    VkSubmitInfo2 *two;
} Batch;
typedef struct {
    VkSemaphore semaphore;
    uint64_t value;
} Point;
/* A place in a batch: the program's buffer number `original`, or else a courier. */
typedef struct {
    VkCommandBuffer courier;
    uint32_t original;
} Place;
uint32_t batch_buffer_count(Batch batch);
Buffer *batch_buffer(Batch batch, uint32_t index);
bool batch_wait(Batch batch, uint32_t index, Point *point);
bool batch_signal(Batch batch, uint32_t index, Point *point);
void batch_signal_at_end(Batch batch, Scratch *scratch);
bool batch_rearrange(Batch batch, const Place *places, uint32_t count, Scratch *scratch);

/* signals.c: which batch each fence and semaphore stands for. All locked. */
typedef struct {
    uint64_t value;
    Use use;
} Signal;
typedef VECTOR(Signal) Signals;
void signal_add(VkObjectType type, uint64_t key, uint64_t value, Use use);
void signal_withdraw(VkObjectType type, uint64_t key, Use from);
bool signal_seen(Device *device, VkObjectType type, uint64_t key, uint64_t value);
bool queue_seen(Use use);
void note_waits(Queue *queue, Batch batch);
bool queue_follows(const Queue *queue, Use use);

/* claims.c, couriers.c, readback.c. All locked. */
void add_couriers(Queue *queue, Pending *pending, Batch batch, Scratch *scratch);
VkFence take_fence(Device *device);
void claim_queries(Recording *recording, Use use, bool on_device);
void withdraw_claim(Recording *recording, Use first);
void reset_on_host(const Recording *recording);
void withdraw_batches(Use first);
void pending_append(PendingList *list, Pending *pending);
void collect(Device *device);
void collect_queue(Queue *queue);
void note_result(Device *device, VkResult result);
void queue_destroy(Queue *queue);
