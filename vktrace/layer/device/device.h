/* What every part knows of an instance and of a device. Parts above keep their own state behind
   the pointers that are only declared here. */
#pragma once
#include "containers/containers.h"

#define PUSH_WORDS 64
#define PUSH_WORD_BYTES sizeof(uint32_t)

typedef struct {
    VkInstance handle;
    uint32_t api_version; /* as the program asked */
    bool has_vulkan_1_1, has_labels, has_properties2;
    PFN_vkGetInstanceProcAddr get_proc;
    InstanceTable next;
} Instance;

typedef struct Device {
    Instance *instance;
    VkPhysicalDevice physical;
    VkDevice handle;
    PFN_vkGetDeviceProcAddr get_proc;
    DeviceTable next;
    uint32_t id, api_version, push_bytes;
    uint32_t abilities, quirks; /* sets of Ability and of Quirk */
    bool grouped, reads_on_host, has_host_clock, validated;
    bool times_shaders; /* it rewrites kernels: to count, with ABILITY_COUNTING, or else to time */
    bool has_vulkan_1_1, on_cpu;
    bool inspected;    /* it keeps a journal */
    Rewrite rewrite;   /* REWRITE_DONE if it times shaders, or else why not */
    bool keeps_ranges; /* no range of push constants may be stretched */
    VkPhysicalDeviceMemoryProperties memory;
    VkQueueFamilyProperties *families;
    uint32_t *queues_in_family; /* those that the program created */
    uint32_t family_count, queue_count;
    uint32_t passing_recordings; /* a count of those that may be timed alone */
    int64_t collected_early_ns;  /* when a wait last began by collecting */
    struct Store *store;
    struct Queue *queues;
    struct Monitor *monitor;

    Lock lock; /* guards what follows, and the state of the queues */
    bool lost, inherited, busy;
    int64_t calibrated_ns;
    uint64_t window_serial;
    HeapRecord heaps[VK_MAX_MEMORY_HEAPS];
} Device;

/* An object shares its dispatch key with the instance or device it is of. */
#define DISPATCH_KEY(handle) KEY(*(void **)(handle))
#define STATE(device, type, handle) handle_find(device, VK_OBJECT_TYPE_##type, KEY(handle))
#define TAKE_STATE(device, type, handle) handle_take(device, VK_OBJECT_TYPE_##type, KEY(handle))
#define DROP_STATE(device, type, handle) handle_drop(device, VK_OBJECT_TYPE_##type, KEY(handle))
static inline Instance *find_instance(const void *handle) {
    return handle_find(NULL, VK_OBJECT_TYPE_INSTANCE, DISPATCH_KEY(handle));
}
static inline Device *find_device(const void *handle) {
    return handle_find(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(handle));
}

static inline bool rewrites_shaders(TimingMode timing) {
    return timing == TIMING_MODE_AUTO || timing == TIMING_MODE_SHADER;
}

/* Makes a queue or command buffer that the loader has not seen usable in the layers below. The
   loader's callback for this takes its global lock, which is outside all of the layer's. */
static inline void adopt(const Device *device, void *handle) {
    *(void **)handle = *(void **)device->handle;
}

/* abilities.c */
uint32_t wanted_abilities(void);
uint32_t add_abilities(Device *device, VkDeviceCreateInfo *info, Scratch *scratch);
bool can_time_shaders(const Device *device, const VkDeviceCreateInfo *info);

/* proof.c */
Rewrite prove_shader_clock(Device *device, const VkDeviceCreateInfo *info);

/* quirks.c */
uint32_t find_quirks(const VkPhysicalDeviceDriverProperties *driver);

/* samples.c */
void count_allocated(Device *device, uint32_t heap, int64_t change_bytes);
/* These need the device's lock. */
void calibrate(Device *device);
void sample_heaps(Device *device, bool unchanged_too);
void note_window(Device *device);
