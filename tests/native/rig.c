#include "rig.h"

#include <libgen.h>
#include <poll.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_NS 60000000000ull

struct Owned {
    struct Owned *next;
    VkObjectType type;
    void *handle;
};

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static uint32_t case_count;
static int argument_count;
static char **arguments;

void fail(const char *file, int line, const char *what, int result) {
    fprintf(stderr, "%s:%d: failed (%d): %s\n", file, line, result, what);
    fflush(NULL);
    _exit(70);
}

/* On a driver that executes nothing, wrong results must not keep the later calls from being made. */
void unmet(const char *file, int line, const char *condition) {
    if (!getenv("RIG_NO_RESULTS")) fail(file, line, condition, 0);
}

void add_case(const char *name, void (*body)(void)) {
    REQUIRE(case_count < LENGTH(cases));
    cases[case_count].name = name;
    cases[case_count++].run = body;
}

__attribute__((weak)) int main(int argc, char **argv) {
    argument_count = argc - 2;
    arguments = argv + 2;
    REPEAT(i, case_count)
        if (argc > 1 && !strcmp(argv[1], cases[i].name)) return cases[i].run(), 0;
    fail(__FILE__, __LINE__, "no such case", 0);
}

long argument(int index, long fallback) {
    return index < argument_count ? strtol(arguments[index], NULL, 0) : fallback;
}

void report(const char *name, int64_t value) {
    printf("%s=%lld\n", name, (long long)value);
    fflush(stdout);
}

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

void sleep_ms(double milliseconds) { usleep(milliseconds * 1000); }

bool input_ended(void) { return poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0; }

PFN_vkVoidFunction rig_function(const Rig *rig, const char *name) {
    PFN_vkVoidFunction function = vkGetDeviceProcAddr(rig->device, name);
    if (!function) fail(__FILE__, __LINE__, name, 0);
    return function;
}

void rig_own(Rig *rig, VkObjectType type, void *handle) {
    struct Owned *owned = malloc(sizeof *owned);
    *owned = (struct Owned){.type = type, .handle = handle};
    owned->next = __atomic_exchange_n(&rig->owned, owned, __ATOMIC_ACQ_REL);
}

static void open_instance(Rig *rig, Options options) {
    rig->api = options.api;
    if (!rig->api) CHECK(vkEnumerateInstanceVersion(&rig->api));
    rig->instance = options.instance;
    if (rig->instance) return;
    CHECK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO,
        .pApplicationInfo = INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = rig->api),
        .enabledExtensionCount = options.labels,
        .ppEnabledExtensionNames = (const char *[]){"VK_EXT_debug_utils"}), NULL, &rig->instance));
    rig_own(rig, VK_OBJECT_TYPE_INSTANCE, rig->instance);
}

static void choose_device(Rig *rig) {
    VkPhysicalDevice found[16];
    uint32_t count = LENGTH(found);
    CHECK(vkEnumeratePhysicalDevices(rig->instance, &count, found));
    REQUIRE(count);
    for (uint32_t i = 0; i < count && !rig->real_gpu; i++) {
        rig->physical = found[i];
        vkGetPhysicalDeviceProperties(found[i], &rig->properties);
        rig->real_gpu = rig->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    }
    if (rig->properties.apiVersion < rig->api) rig->api = rig->properties.apiVersion;
}

static const void *usual_features(const Rig *rig, const void *chain, VkBaseInStructure (*room)[2]) {
    static const struct {
        VkStructureType type;
        uint32_t api;
    } USUAL[] = {
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MULTIVIEW_FEATURES, VK_API_VERSION_1_1},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, VK_API_VERSION_1_2},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SYNCHRONIZATION_2_FEATURES, VK_API_VERSION_1_3},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DYNAMIC_RENDERING_FEATURES, VK_API_VERSION_1_3},
    };
    REPEAT(i, LENGTH(USUAL)) {
        if (rig->api < USUAL[i].api) break;
        /* Each is switched on by the word that follows its header. */
        room[i][0] = (VkBaseInStructure){USUAL[i].type, chain};
        memcpy(&room[i][1], &(VkBool32){VK_TRUE}, sizeof(VkBool32));
        chain = room[i];
    }
    return chain;
}

static void open_device(Rig *rig, Options options) {
    VkQueueFamilyProperties families[MAX_QUEUES / 2];
    VkDeviceQueueCreateInfo queues[LENGTH(families)];
    uint32_t family_count, used = 0, extension_count = 0;
    static const float PRIORITIES[] = {1, 1};
    const VkQueueFlags ORDINARY = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT |
        VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    /* SwiftShader does not lower a count that is too large. */
    vkGetPhysicalDeviceQueueFamilyProperties(rig->physical, &family_count, NULL);
    if (family_count > LENGTH(families)) family_count = LENGTH(families);
    vkGetPhysicalDeviceQueueFamilyProperties(rig->physical, &family_count, families);
    REPEAT(i, family_count)
        if (!(families[i].queueFlags & ~ORDINARY) && families[i].queueFlags & 7)
            queues[used++] = *INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
                .queueFamilyIndex = i, .queueCount = families[i].queueCount > 1 ? 2 : 1,
                .pQueuePriorities = PRIORITIES);
    while (options.extensions[extension_count]) extension_count++;
    VkBaseInStructure room[4][2] = {0};
    CHECK(vkCreateDevice(rig->physical, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO,
        .pNext = options.bare ? options.chain : usual_features(rig, options.chain, room),
        .queueCreateInfoCount = used, .pQueueCreateInfos = queues,
        .enabledExtensionCount = extension_count, .ppEnabledExtensionNames = options.extensions,
        .pEnabledFeatures = options.features), NULL, &rig->device));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE, rig->device);
    REPEAT(i, used) REPEAT(index, queues[i].queueCount) {
        Queue *queue = &rig->queues[rig->queue_count++];
        queue->family = queues[i].queueFamilyIndex;
        queue->flags = families[queue->family].queueFlags;
        queue->valid_bits = families[queue->family].timestampValidBits;
        vkGetDeviceQueue(rig->device, queue->family, index, &queue->handle);
        queue->pool = new_pool(rig, queue);
    }
}

static void make_set(Rig *rig) {
    const VkDescriptorType STORAGE = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    CHECK(vkCreateDescriptorSetLayout(rig->device,
        INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1,
             .pBindings = &(VkDescriptorSetLayoutBinding){0, STORAGE, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}),
        NULL, &rig->set_layout));
    rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, rig->set_layout);
    VkDescriptorPool pool;
    CHECK(vkCreateDescriptorPool(rig->device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){STORAGE, 1}), NULL, &pool));
    rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_POOL, pool);
    CHECK(vkAllocateDescriptorSets(rig->device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = pool, .descriptorSetCount = 1, .pSetLayouts = &rig->set_layout), &rig->set));
    vkUpdateDescriptorSets(rig->device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET,
        .dstSet = rig->set, .descriptorCount = 1, .descriptorType = STORAGE,
        .pBufferInfo = &(VkDescriptorBufferInfo){rig->data.handle, 0, VK_WHOLE_SIZE}), 0, NULL);
}

Rig *rig_open(Options options) {
    Rig *rig = calloc(1, sizeof *rig);
    open_instance(rig, options);
    choose_device(rig);
    open_device(rig, options);
    rig->data = new_buffer(rig, RIG_WORDS * 4);
    make_set(rig);
    rig->layout = new_layout(rig, sizeof(Push));
    rig->count = new_kernel(rig, "count.comp");
    rig->spin = new_kernel(rig, "spin.comp");
    return rig;
}

void rig_close(Rig *rig) {
#define DESTROY(TYPE, function) \
    case VK_OBJECT_TYPE_##TYPE: function(rig->device, owned->handle, NULL); break
    for (struct Owned *owned; (owned = rig->owned); free(owned)) {
        rig->owned = owned->next;
        switch (owned->type) {
            DESTROY(BUFFER, vkDestroyBuffer);
            DESTROY(COMMAND_POOL, vkDestroyCommandPool);
            DESTROY(DESCRIPTOR_POOL, vkDestroyDescriptorPool);
            DESTROY(DESCRIPTOR_SET_LAYOUT, vkDestroyDescriptorSetLayout);
            DESTROY(DEVICE_MEMORY, vkFreeMemory);
            DESTROY(EVENT, vkDestroyEvent);
            DESTROY(FENCE, vkDestroyFence);
            DESTROY(FRAMEBUFFER, vkDestroyFramebuffer);
            DESTROY(IMAGE, vkDestroyImage);
            DESTROY(IMAGE_VIEW, vkDestroyImageView);
            DESTROY(PIPELINE, vkDestroyPipeline);
            DESTROY(PIPELINE_LAYOUT, vkDestroyPipelineLayout);
            DESTROY(QUERY_POOL, vkDestroyQueryPool);
            DESTROY(RENDER_PASS, vkDestroyRenderPass);
            DESTROY(SEMAPHORE, vkDestroySemaphore);
            DESTROY(SHADER_EXT, FN(rig, vkDestroyShaderEXT));
            DESTROY(SHADER_MODULE, vkDestroyShaderModule);
            case VK_OBJECT_TYPE_DEVICE: vkDestroyDevice(rig->device, NULL); break;
            case VK_OBJECT_TYPE_INSTANCE: vkDestroyInstance(rig->instance, NULL); break;
            default: fail(__FILE__, __LINE__, "unknown object type", owned->type);
        }
    }
    free(rig);
}

void rig_finish(Rig *rig) {
    report("dispatches", rig->data.words[0]);
    rig_close(rig);
}

Queue *find_queue(Rig *rig, VkQueueFlags wanted, VkQueueFlags unwanted) {
    REPEAT(i, rig->queue_count)
        if ((rig->queues[i].flags & (wanted | unwanted)) == wanted) return &rig->queues[i];
    return NULL;
}

void set_name(Rig *rig, VkObjectType type, void *handle, const char *name) {
    CHECK(FN(rig, vkSetDebugUtilsObjectNameEXT)(rig->device,
        INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
             .objectType = type, .objectHandle = (uintptr_t)handle, .pObjectName = name)));
}

uint32_t memory_type(const Rig *rig, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(rig->physical, &memory);
    REPEAT(i, memory.memoryTypeCount)
        if (allowed >> i & 1 && (memory.memoryTypes[i].propertyFlags & wanted) == wanted) return i;
    fail(__FILE__, __LINE__, "no such memory type", 0);
}

Buffer new_buffer(Rig *rig, VkDeviceSize bytes) { return new_buffer_for(rig, bytes, 0); }

Buffer new_buffer_for(Rig *rig, VkDeviceSize bytes, VkBufferUsageFlags more_usage) {
    uint32_t families[MAX_QUEUES], family_count = 0;
    REPEAT(i, rig->queue_count)
        if (!i || rig->queues[i].family != rig->queues[i - 1].family)
            families[family_count++] = rig->queues[i].family;
    Buffer buffer;
    CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_INDEX_BUFFER_BIT | more_usage,
        .sharingMode = family_count > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = family_count, .pQueueFamilyIndices = families), NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(rig->device, buffer.handle, &needs);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size, .memoryTypeIndex = memory_type(rig, needs.memoryTypeBits,
            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)), NULL, &memory));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_BUFFER, buffer.handle);
    CHECK(vkBindBufferMemory(rig->device, buffer.handle, memory, 0));
    CHECK(vkMapMemory(rig->device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer.words));
    memset(buffer.words, 0, bytes);
    return buffer;
}

VkShaderModuleCreateInfo load_shader(const char *name) {
    static uint32_t code[1 << 18];
    static size_t used_words;
    char program[4096], path[4200];
    snprintf(program, sizeof program, "%s", (const char *)getauxval(AT_EXECFN));
    snprintf(path, sizeof path, "%s/%s.spv", dirname(program), name);
    FILE *file = fopen(path, "rb");
    REQUIRE(file && !fseek(file, 0, SEEK_END));
    size_t words = ftell(file) / 4, first = __atomic_fetch_add(&used_words, words, __ATOMIC_RELAXED);
    rewind(file);
    REQUIRE(first + words <= LENGTH(code) && fread(code + first, 4, words, file) == words);
    fclose(file);
    return *INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
                 .codeSize = words * 4, .pCode = code + first);
}

#define CREATE(Type, TYPE, create, ...) \
    Type made; \
    CHECK(create(rig->device, __VA_ARGS__, NULL, &made)); \
    rig_own(rig, VK_OBJECT_TYPE_##TYPE, made); \
    return made

VkShaderModule new_module(Rig *rig, const char *name) {
    VkShaderModuleCreateInfo info = load_shader(name);
    CREATE(VkShaderModule, SHADER_MODULE, vkCreateShaderModule, &info);
}

VkPipelineLayout new_layout(Rig *rig, uint32_t push_bytes) {
    CREATE(VkPipelineLayout, PIPELINE_LAYOUT, vkCreatePipelineLayout,
        INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
             .pSetLayouts = &rig->set_layout, .pushConstantRangeCount = push_bytes > 0,
             .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, push_bytes}));
}

VkPipeline new_pipeline(Rig *rig, VkShaderModule module, const char *entry, VkPipelineLayout layout) {
    CREATE(VkPipeline, PIPELINE, vkCreateComputePipelines, VK_NULL_HANDLE, 1,
        INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
             .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
                            .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = entry)));
}

VkPipeline new_kernel(Rig *rig, const char *name) {
    return new_pipeline(rig, new_module(rig, name), "main", rig->layout);
}

VkFence new_fence(Rig *rig) {
    CREATE(VkFence, FENCE, vkCreateFence, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO));
}

VkSemaphore new_timeline(Rig *rig) {
    CREATE(VkSemaphore, SEMAPHORE, vkCreateSemaphore, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO,
        .pNext = INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO,
                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)));
}

VkQueryPool new_queries(Rig *rig, VkQueryType type, uint32_t count) {
    CREATE(VkQueryPool, QUERY_POOL, vkCreateQueryPool, INFO(VkQueryPoolCreateInfo, QUERY_POOL_CREATE_INFO,
        .queryType = type, .queryCount = count,
        .pipelineStatistics = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT));
}

VkCommandPool new_pool(Rig *rig, const Queue *queue) {
    CREATE(VkCommandPool, COMMAND_POOL, vkCreateCommandPool,
        INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = queue->family,
             .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT));
}

VkCommandBuffer new_commands(Rig *rig, VkCommandPool pool, bool secondary) {
    VkCommandBuffer commands;
    CHECK(vkAllocateCommandBuffers(rig->device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool, .commandBufferCount = 1,
        .level = secondary ? VK_COMMAND_BUFFER_LEVEL_SECONDARY : VK_COMMAND_BUFFER_LEVEL_PRIMARY), &commands));
    return commands;
}

void begin(VkCommandBuffer commands, VkCommandBufferUsageFlags usage) {
    CHECK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, .flags = usage,
        .pInheritanceInfo = INFO(VkCommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO))));
}

void end(VkCommandBuffer commands) { CHECK(vkEndCommandBuffer(commands)); }

VkCommandBuffer begin_new(Rig *rig, const Queue *queue, VkCommandBufferUsageFlags usage) {
    VkCommandBuffer commands = new_commands(rig, queue->pool, false);
    begin(commands, usage);
    return commands;
}

void bind_kernel(const Rig *rig, VkCommandBuffer commands, VkPipeline pipeline, Push push) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, rig->layout, 0, 1, &rig->set, 0, NULL);
    vkCmdPushConstants(commands, rig->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push, &push);
}

void barrier(VkCommandBuffer commands) {
    const VkPipelineStageFlags ALL = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, ALL, ALL | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
        INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
             .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT), 0, NULL, 0, NULL);
}

void count_up(const Rig *rig, VkCommandBuffer commands, uint32_t word, uint32_t times) {
    bind_kernel(rig, commands, rig->count, (Push){.word = word});
    REPEAT(i, times) {
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
}

static VkResult submit2(const Queue *queue, Batch batch) {
    VkCommandBufferSubmitInfo buffers[batch.count + 1];
    REPEAT(i, batch.count)
        buffers[i] = *INFO(VkCommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = batch.buffers[i]);
    return vkQueueSubmit2(queue->handle, 1, INFO(VkSubmitInfo2, SUBMIT_INFO_2,
        .commandBufferInfoCount = batch.count, .pCommandBufferInfos = buffers,
        .waitSemaphoreInfoCount = !!batch.wait, .signalSemaphoreInfoCount = !!batch.signal,
        .pWaitSemaphoreInfos = INFO(VkSemaphoreSubmitInfo, SEMAPHORE_SUBMIT_INFO,
            .semaphore = batch.wait, .value = batch.wait_value, .stageMask = batch.wait_stages),
        .pSignalSemaphoreInfos = INFO(VkSemaphoreSubmitInfo, SEMAPHORE_SUBMIT_INFO,
            .semaphore = batch.signal, .value = batch.signal_value,
            .stageMask = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT)), batch.fence);
}

VkResult try_submit(const Queue *queue, Batch batch) {
    if (!batch.wait_stages) batch.wait_stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    if (batch.submit2) return submit2(queue, batch);
    const void *values = INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = !!batch.wait, .pWaitSemaphoreValues = &batch.wait_value,
        .signalSemaphoreValueCount = !!batch.signal, .pSignalSemaphoreValues = &batch.signal_value);
    return vkQueueSubmit(queue->handle, 1, INFO(VkSubmitInfo, SUBMIT_INFO,
        .pNext = batch.wait_value || batch.signal_value ? values : NULL,
        .commandBufferCount = batch.count, .pCommandBuffers = batch.buffers,
        .waitSemaphoreCount = !!batch.wait, .pWaitSemaphores = &batch.wait,
        .pWaitDstStageMask = &batch.wait_stages,
        .signalSemaphoreCount = !!batch.signal, .pSignalSemaphores = &batch.signal), batch.fence);
}

void submit(const Queue *queue, Batch batch) { CHECK(try_submit(queue, batch)); }

void wait_fence(const Rig *rig, VkFence fence) {
    CHECK(vkWaitForFences(rig->device, 1, &fence, VK_TRUE, PATIENCE_NS));
    CHECK(vkResetFences(rig->device, 1, &fence));
}

void wait_timeline(const Rig *rig, VkSemaphore timeline, uint64_t value) {
    CHECK(vkWaitSemaphores(rig->device, INFO(VkSemaphoreWaitInfo, SEMAPHORE_WAIT_INFO,
        .semaphoreCount = 1, .pSemaphores = &timeline, .pValues = &value), PATIENCE_NS));
}

void signal_timeline(const Rig *rig, VkSemaphore timeline, uint64_t value) {
    CHECK(vkSignalSemaphore(rig->device, INFO(VkSemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO,
        .semaphore = timeline, .value = value)));
}

void run(const Rig *rig, const Queue *queue, VkCommandBuffer commands) {
    VkFence fence;
    CHECK(vkCreateFence(rig->device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));
    submit(queue, (Batch){&commands, 1, .fence = fence});
    wait_fence(rig, fence);
    vkDestroyFence(rig->device, fence, NULL);
}
