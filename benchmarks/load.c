/* The native load for overhead.py. Reports the median of each measurement, in picoseconds. */
#include <pthread.h>

#include "rig.h"

#define DISPATCHES 1000
#define WORKGROUPS 8
#define THREADS 8
#define MOST_SAMPLES 2000
#define UPDATED_WORDS (8 << 20)
#define GRID_WIDTH 1024

typedef struct {
    Rig *rig;
    VkPipeline kernel;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkQueryPool stamps; /* set for the baseline of two plain timestamps a command */
    VkFence fence;
    uint32_t dispatches, groups[2], rounds, barrier_every;
    pthread_barrier_t *gate;
    int64_t result_ns;
} Load;

static Load new_load(Rig *rig, VkPipeline kernel, bool stamped) {
    VkCommandPool pool = new_pool(rig, rig->queues);
    VkQueryPool stamps = stamped ? new_queries(rig, VK_QUERY_TYPE_TIMESTAMP, 2 * DISPATCHES) : NULL;
    return (Load){rig, kernel, pool, new_commands(rig, pool, false), stamps, new_fence(rig),
                  .dispatches = DISPATCHES, .groups = {WORKGROUPS, 1}, .barrier_every = 1};
}

static void record(Load *load) {
    const VkPipelineStageFlags COMPUTE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const VkMemoryBarrier MEMORY = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                    VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_SHADER_READ_BIT};
    VkCommandBuffer commands = load->commands;
    begin(commands, 0);
    if (load->stamps) vkCmdResetQueryPool(commands, load->stamps, 0, 2 * load->dispatches);
    bind_kernel(load->rig, commands, load->kernel, (Push){0, load->rounds});
    REPEAT(i, load->dispatches) {
        if (load->stamps)
            vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, load->stamps, 2 * i);
        vkCmdDispatch(commands, load->groups[0], load->groups[1], 1);
        if (load->stamps)
            vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, load->stamps, 2 * i + 1);
        if (load->barrier_every && (i + 1) % load->barrier_every == 0)
            vkCmdPipelineBarrier(commands, COMPUTE, COMPUTE, 0, 1, &MEMORY, 0, NULL, 0, NULL);
    }
    end(commands);
}

static void execute(Load *load) {
    submit(load->rig->queues, (Batch){&load->commands, 1, .fence = load->fence});
    wait_fence(load->rig, load->fence);
}

static void round_trip(Load *load) {
    record(load);
    execute(load);
}

static int ascending(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t median(int64_t *samples, uint32_t count) {
    qsort(samples, count, sizeof *samples, ascending);
    return samples[count / 2];
}

static int64_t median_ns(void (*step)(Load *), Load *load, uint32_t count) {
    int64_t samples[MOST_SAMPLES];
    REPEAT(i, count) {
        int64_t start_ns = now_ns();
        step(load);
        samples[i] = now_ns() - start_ns;
    }
    return median(samples, count);
}

static void *record_often(void *argument) {
    Load *load = argument;
    pthread_barrier_wait(load->gate);
    load->result_ns = median_ns(record, load, 100);
    return NULL;
}

static int64_t record_on_threads(const Load *like, uint32_t count) {
    Load loads[THREADS];
    pthread_t threads[THREADS];
    int64_t results_ns[THREADS];
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, count);
    REPEAT(i, count) {
        loads[i] = new_load(like->rig, like->kernel, like->stamps);
        loads[i].gate = &gate;
    }
    REPEAT(i, count) REQUIRE(!pthread_create(&threads[i], NULL, record_often, &loads[i]));
    REPEAT(i, count) {
        pthread_join(threads[i], NULL);
        results_ns[i] = loads[i].result_ns;
    }
    return median(results_ns, count);
}

static int64_t run_ns(Load *load, uint32_t barrier_every) {
    load->barrier_every = barrier_every;
    record(load);
    return median_ns(execute, load, load->rig->real_gpu ? 15 : 3);
}

/* Points the rig's descriptor at a buffer in the device's own memory. */
static void use_large_buffer(Rig *rig) {
    VkBuffer buffer;
    CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = UPDATED_WORDS * 4,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT), NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(rig->device, buffer, &needs);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = memory_type(rig, needs.memoryTypeBits, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)), NULL, &memory));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_BUFFER, buffer);
    CHECK(vkBindBufferMemory(rig->device, buffer, memory, 0));
    vkUpdateDescriptorSets(rig->device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = rig->set,
        .descriptorCount = 1, .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE}), 0, NULL);
}

/* A dispatch of tiny workgroups, whose invocations each update one number. */
static int64_t update_ps(Load load, const char *shader, uint32_t local_size) {
    load.kernel = new_kernel(load.rig, shader);
    load.groups[0] = GRID_WIDTH;
    load.groups[1] = UPDATED_WORDS / local_size / GRID_WIDTH;
    load.dispatches = load.rig->real_gpu ? 40 : 1;
    return run_ns(&load, 1) * 1000 / load.dispatches;
}

static Load open_load(bool stamped) {
    Rig *rig = rig_open((Options){0});
    return new_load(rig, new_kernel(rig, "busy.comp"), stamped);
}

/* Finds the rounds that add 9 µs to an empty kernel: about 10 µs in all on a real GPU. */
CASE(calibrate) {
    Load load = open_load(false);
    int64_t empty_ns = run_ns(&load, 1);
    load.rounds = 500;
    run_ns(&load, 1);
    report("rounds", 1 + 9000ll * DISPATCHES * load.rounds / (run_ns(&load, 1) - empty_ns));
    printf("device=%s\n", load.rig->properties.deviceName);
    rig_close(load.rig);
}

/* measure ROUNDS STAMPED */
CASE(measure) {
    Load load = open_load(argument(1, 0));
    load.rounds = argument(0, 500);
    run_ns(&load, 1); /* raises the device's clocks */
    report("barrier_each", run_ns(&load, 1) * 1000 / DISPATCHES);
    report("barrier_8", run_ns(&load, 8) * 1000 / DISPATCHES);
    report("barrier_none", run_ns(&load, 0) * 1000 / DISPATCHES);
    use_large_buffer(load.rig);
    report("tiny_32", update_ps(load, "update_32.comp", 32));
    report("tiny_256", update_ps(load, "update_256.comp", 256));
    load.rounds = 0;
    load.dispatches = load.barrier_every = 1;
    report("round_trip", median_ns(round_trip, &load, 1000) * 1000);
    report("record", record_on_threads(&load, 1) * 1000 / DISPATCHES);
    report("record_threads", record_on_threads(&load, THREADS) * 1000 / DISPATCHES);
    rig_close(load.rig);
}
