/* A small kit for Vulkan test programs. Any failure ends the program with status 70.

   A program is a list of CASE(name) { ... } blocks, run as `PROGRAM NAME [NUMBER...]`,
   unless it has a main of its own. Objects made here are destroyed by rig_close. */
#pragma once
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vulkan.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REPEAT(i, count) for (uint32_t i = 0, i##_end = (count); i < i##_end; i++)
#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))
#define CHECK(call) do { \
    VkResult checked = (call); \
    if (checked != VK_SUCCESS) fail(__FILE__, __LINE__, #call, checked); \
} while (0)
/* INFO(VkFenceCreateInfo, FENCE_CREATE_INFO, .flags = 0) points at a structure in this block. */
#define INFO(Type, TYPE, ...) (&(Type){.sType = VK_STRUCTURE_TYPE_##TYPE, __VA_ARGS__})
/* A function that the oldest supported loader does not export. */
#define FN(rig, name) ((PFN_##name)rig_function(rig, #name))
#define CASE(name) \
    static void case_##name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, case_##name); } \
    static void case_##name(void)

#define ONE_TIME VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
#define SIMULTANEOUS VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
#define MAX_QUEUES 16
#define RIG_WORDS 16384
#define LOCAL_SIZE 32 /* of every kernel in shaders/ */

typedef struct {
    VkQueue handle;
    uint32_t family, valid_bits;
    VkQueueFlags flags;
    VkCommandPool pool; /* its buffers can be reset one by one */
} Queue;

typedef struct {
    VkBuffer handle;
    uint32_t *words; /* mapped, coherent and zeroed */
} Buffer;

typedef struct {
    uint32_t api; /* 0 for the loader's newest */
    /* Unless bare, the device has whichever of timeline semaphores, multiview,
       synchronization2 and dynamic rendering are core in its version. */
    bool bare;
    bool labels; /* VK_EXT_debug_utils */
    const char *extensions[8];
    const VkPhysicalDeviceFeatures *features;
    const void *chain; /* more feature structures */
    VkInstance instance; /* to share one with another rig of the same version */
} Options;

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice device;
    uint32_t api; /* that both the instance and the device have */
    bool real_gpu;
    /* Up to two of each graphics, compute or transfer family. The first can do everything. */
    Queue queues[MAX_QUEUES];
    uint32_t queue_count;
    Buffer data; /* RIG_WORDS words, at binding 0 of `set` */
    VkDescriptorSetLayout set_layout;
    VkDescriptorSet set;
    VkPipelineLayout layout; /* `set_layout` and a Push */
    /* Each dispatch of `count` adds 1 to data.words[word]. One of `spin` does too,
       after `rounds` of arithmetic (at most 60,000 on lavapipe) in each invocation. */
    VkPipeline count, spin;
    struct Owned *owned;
} Rig;

typedef struct {
    uint32_t word, rounds;
} Push;

typedef struct {
    const VkCommandBuffer *buffers;
    uint32_t count;
    VkSemaphore wait, signal;          /* timeline semaphores, or else with values of 0 */
    uint64_t wait_value, signal_value;
    VkPipelineStageFlags wait_stages;  /* 0 for all commands */
    VkFence fence;
    bool submit2;
} Batch;

_Noreturn void fail(const char *file, int line, const char *what, int result);
void unmet(const char *file, int line, const char *condition);
void add_case(const char *name, void (*run)(void));
long argument(int index, long fallback); /* the numbers after the case's name, from 0 */
void report(const char *name, int64_t value); /* prints a fact for the test to read */
int64_t now_ns(void);
void sleep_ms(double milliseconds);
bool input_ended(void); /* never waits */

Rig *rig_open(Options options);
void rig_close(Rig *rig);
void rig_finish(Rig *rig); /* reports data.words[0] as its `dispatches`, and closes it */
PFN_vkVoidFunction rig_function(const Rig *rig, const char *name);
void rig_own(Rig *rig, VkObjectType type, void *handle);
/* The first queue that has all of `wanted` and none of `unwanted`, or NULL. */
Queue *find_queue(Rig *rig, VkQueueFlags wanted, VkQueueFlags unwanted);
void set_name(Rig *rig, VkObjectType type, void *handle, const char *name);

uint32_t memory_type(const Rig *rig, uint32_t allowed, VkMemoryPropertyFlags wanted);
Buffer new_buffer(Rig *rig, VkDeviceSize bytes);
Buffer new_buffer_for(Rig *rig, VkDeviceSize bytes, VkBufferUsageFlags more_usage);
/* "count.comp" is read from count.comp.spv beside the program. The code lasts until exit. */
VkShaderModuleCreateInfo load_shader(const char *name);
VkShaderModule new_module(Rig *rig, const char *name);
VkPipelineLayout new_layout(Rig *rig, uint32_t push_bytes);
VkPipeline new_pipeline(Rig *rig, VkShaderModule module, const char *entry, VkPipelineLayout layout);
VkPipeline new_kernel(Rig *rig, const char *name);
VkFence new_fence(Rig *rig);
VkSemaphore new_timeline(Rig *rig);
VkQueryPool new_queries(Rig *rig, VkQueryType type, uint32_t count); /* compute invocations */
VkCommandPool new_pool(Rig *rig, const Queue *queue);
VkCommandBuffer new_commands(Rig *rig, VkCommandPool pool, bool secondary);

void begin(VkCommandBuffer commands, VkCommandBufferUsageFlags usage);
void end(VkCommandBuffer commands);
VkCommandBuffer begin_new(Rig *rig, const Queue *queue, VkCommandBufferUsageFlags usage);
void bind_kernel(const Rig *rig, VkCommandBuffer commands, VkPipeline pipeline, Push push);
void barrier(VkCommandBuffer commands); /* from everything, to everything and the host */
/* Binds `count`, then records `times` dispatches of one workgroup with a barrier after each. */
void count_up(const Rig *rig, VkCommandBuffer commands, uint32_t word, uint32_t times);

VkResult try_submit(const Queue *queue, Batch batch);
void submit(const Queue *queue, Batch batch);
void wait_fence(const Rig *rig, VkFence fence); /* and resets it */
void wait_timeline(const Rig *rig, VkSemaphore timeline, uint64_t value);
void signal_timeline(const Rig *rig, VkSemaphore timeline, uint64_t value);
void run(const Rig *rig, const Queue *queue, VkCommandBuffer commands); /* waits on a new fence */
