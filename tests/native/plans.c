/* Runs a plan of commands and barriers from tests/support/plans.py: `plans FILE`.

   Buffer 1 lies over the second half of buffer 0. Buffer 2 has memory of its own, and the host
   reads buffer 3, whose hash is reported. Offsets and sizes are in bytes. */
#include "images.h"

#define COMPUTE VK_PIPELINE_BIND_POINT_COMPUTE
#define MOST_SETS 4096

typedef enum { WRITTEN, COPIED, TEMPLATE, WHOLE, INDIRECT, DYNAMIC, PUSHED, PUSHED_TEMPLATE } Way;
enum { PLAIN_LAYOUT, DYNAMIC_LAYOUT, PUSH_LAYOUT, LAYOUTS };
typedef struct {
    uint32_t words, rounds, first[2];
    int32_t salt;
    float scale;
} Stir;

static Rig *rig;
static VkBuffer buffers[4];
static Buffer results;
static uint64_t buffer_bytes;
static VkDescriptorPool pool;
static VkDescriptorSetLayout set_layouts[LAYOUTS];
static VkPipelineLayout layouts[LAYOUTS];
static VkPipeline pipelines[LAYOUTS];
static VkDescriptorUpdateTemplate templates[LAYOUTS];
static VkCommandBuffer commands, primary;

static VkDescriptorType type_of(int layout) {
    return layout == DYNAMIC_LAYOUT ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

static void make_buffers(uint64_t bytes) {
    const char *names[] = {"whole", "alias", "apart", "results"};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    buffer_bytes = bytes;
    REPEAT(i, 3) {
        CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = i == 1 ? bytes / 2 : bytes,
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
                     VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT), NULL, &buffers[i]));
        VkMemoryRequirements needs;
        vkGetBufferMemoryRequirements(rig->device, buffers[i], &needs);
        if (i != 1) {
            CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
                .memoryTypeIndex = memory_type(rig, needs.memoryTypeBits, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)), NULL, &memory));
            rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
        }
        rig_own(rig, VK_OBJECT_TYPE_BUFFER, buffers[i]);
        CHECK(vkBindBufferMemory(rig->device, buffers[i], memory, i == 1 ? bytes / 2 : 0));
    }
    results = new_buffer(rig, 2 * bytes);
    buffers[3] = results.handle;
    REPEAT(i, 4) set_name(rig, VK_OBJECT_TYPE_BUFFER, buffers[i], names[i]);
}

static void make_kernels(void) {
    VkShaderModule module = new_module(rig, "stir.comp");
    REPEAT(i, LAYOUTS) {
        VkDescriptorSetLayoutBinding bindings[] = {{1, type_of(i), 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL},
                                                   {0, type_of(i), 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}};
        CHECK(vkCreateDescriptorSetLayout(rig->device, INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .flags = i == PUSH_LAYOUT ? VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT : 0,
            .bindingCount = 2, .pBindings = bindings), NULL, &set_layouts[i]));
        rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, set_layouts[i]);
        CHECK(vkCreatePipelineLayout(rig->device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO,
            .setLayoutCount = 1, .pSetLayouts = &set_layouts[i], .pushConstantRangeCount = 1,
            .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Stir)}), NULL, &layouts[i]));
        rig_own(rig, VK_OBJECT_TYPE_PIPELINE_LAYOUT, layouts[i]);
        pipelines[i] = new_pipeline(rig, module, "main", layouts[i]);
        set_name(rig, VK_OBJECT_TYPE_PIPELINE, pipelines[i], "stir");
        VkDescriptorUpdateTemplateEntry entries[] = {{1, 0, 1, type_of(i), sizeof(VkDescriptorBufferInfo), 0},
                                                     {0, 0, 1, type_of(i), 0, 0}};
        CHECK(vkCreateDescriptorUpdateTemplate(rig->device, INFO(VkDescriptorUpdateTemplateCreateInfo,
            DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO, .descriptorUpdateEntryCount = 2, .pDescriptorUpdateEntries = entries,
            .templateType = i == PUSH_LAYOUT, .descriptorSetLayout = set_layouts[i], .pipelineBindPoint = COMPUTE,
            .pipelineLayout = layouts[i]), NULL, &templates[i]));
    }
    VkDescriptorPoolSize sizes[] = {{type_of(PLAIN_LAYOUT), 2 * MOST_SETS}, {type_of(DYNAMIC_LAYOUT), 2 * MOST_SETS}};
    CHECK(vkCreateDescriptorPool(rig->device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = MOST_SETS, .poolSizeCount = 2, .pPoolSizes = sizes), NULL, &pool));
    rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_POOL, pool);
}

static VkDescriptorSet new_set(int layout) {
    VkDescriptorSet set;
    CHECK(vkAllocateDescriptorSets(rig->device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = pool, .descriptorSetCount = 1, .pSetLayouts = &set_layouts[layout]), &set));
    return set;
}

/* n: way, source, its offset, target, its offset, bytes, workgroups, rounds, salt, and the buffer
   and offset of indirect counts. */
static void dispatch(const uint64_t *n) {
    Way way = n[0];
    int layout = way >= PUSHED ? PUSH_LAYOUT : way == DYNAMIC ? DYNAMIC_LAYOUT : PLAIN_LAYOUT;
    VkDescriptorBufferInfo infos[] = {{buffers[n[1]], n[2], n[5]}, {buffers[n[3]], n[4], n[5]}};
    Stir push = {.words = n[5] / 4, .rounds = n[7], .salt = -(int32_t)n[8], .scale = -2.5};
    uint32_t offsets[2];
    REPEAT(i, 2) {
        offsets[i] = infos[i].offset;
        if (way == WHOLE) push.first[i] = offsets[i] / 4, infos[i].range = VK_WHOLE_SIZE;
        if (way == WHOLE || way == DYNAMIC) infos[i].offset = 0;
    }
    VkDescriptorSet set = way >= PUSHED ? VK_NULL_HANDLE : new_set(layout);
    /* One write runs on from the first binding into the second. */
    VkWriteDescriptorSet write = *INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .descriptorCount = 2,
        .dstSet = way == COPIED ? new_set(layout) : set, .descriptorType = type_of(layout), .pBufferInfo = infos);
    VkCopyDescriptorSet copy = *INFO(VkCopyDescriptorSet, COPY_DESCRIPTOR_SET, .srcSet = write.dstSet, .dstSet = set,
                                     .descriptorCount = 2);
    vkCmdBindPipeline(commands, COMPUTE, pipelines[layout]);
    if (way == PUSHED) FN(rig, vkCmdPushDescriptorSetKHR)(commands, COMPUTE, layouts[layout], 0, 1, &write);
    else if (way == PUSHED_TEMPLATE)
        FN(rig, vkCmdPushDescriptorSetWithTemplateKHR)(commands, templates[layout], layouts[layout], 0, infos);
    else if (way == TEMPLATE) vkUpdateDescriptorSetWithTemplate(rig->device, set, templates[layout], infos);
    else vkUpdateDescriptorSets(rig->device, 1, &write, 0, NULL);
    if (way == COPIED) vkUpdateDescriptorSets(rig->device, 0, NULL, 1, &copy);
    if (set) vkCmdBindDescriptorSets(commands, COMPUTE, layouts[layout], 0, 1, &set, 2 * (way == DYNAMIC), offsets);
    vkCmdPushConstants(commands, layouts[layout], VK_SHADER_STAGE_COMPUTE_BIT, 0, 8, &push);
    vkCmdPushConstants(commands, layouts[layout], VK_SHADER_STAGE_COMPUTE_BIT, 8, sizeof push - 8, push.first);
    if (way == INDIRECT) vkCmdDispatchIndirect(commands, buffers[n[9]], n[10]);
    else vkCmdDispatch(commands, n[6], 1, 1);
}

/* n: the call's version, stages and accesses before, those after, and a buffer's range if n[7]. */
static void plan_barrier(const uint64_t *n) {
    bool ranged = n[7];
#define ACCESSES .srcAccessMask = n[2], .dstAccessMask = n[4]
#define STAGES .srcStageMask = n[1], .dstStageMask = n[3]
#define RANGE .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED, .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED, \
              .buffer = buffers[n[5]], .offset = n[6], .size = n[7]
    if (n[0] == 1)
        vkCmdPipelineBarrier(commands, n[1], n[3], 0, !ranged, INFO(VkMemoryBarrier, MEMORY_BARRIER, ACCESSES),
                             ranged, INFO(VkBufferMemoryBarrier, BUFFER_MEMORY_BARRIER, ACCESSES, RANGE), 0, NULL);
    else
        vkCmdPipelineBarrier2(commands, INFO(VkDependencyInfo, DEPENDENCY_INFO,
            .memoryBarrierCount = !ranged, .pMemoryBarriers = INFO(VkMemoryBarrier2, MEMORY_BARRIER_2, STAGES, ACCESSES),
            .bufferMemoryBarrierCount = ranged,
            .pBufferMemoryBarriers = INFO(VkBufferMemoryBarrier2, BUFFER_MEMORY_BARRIER_2, STAGES, ACCESSES, RANGE)));
}

typedef enum { GO_ON, WAIT, POLL, WAIT_AND_REPORT } Ending;

static void plan_submit(Ending ending, uint32_t times) {
    static VkFence fence;
    if (!fence) fence = new_fence(rig);
    end(commands);
    REPEAT(i, times) {
        int64_t start_ns = now_ns();
        submit(rig->queues, (Batch){&commands, 1, .fence = ending == GO_ON ? VK_NULL_HANDLE : fence});
        while (ending == POLL && vkGetFenceStatus(rig->device, fence) == VK_NOT_READY) sleep_ms(0.1);
        if (ending != GO_ON) wait_fence(rig, fence);
        if (ending == WAIT_AND_REPORT) printf("step_ns %lld\n", (long long)(now_ns() - start_ns));
    }
    commands = begin_new(rig, rig->queues, SIMULTANEOUS * (ending == GO_ON && times > 1));
}

static void follow(const char *word, const uint64_t *n) {
#define IS(name) !strcmp(word, name)
#define TEXELS(offset) &(VkBufferImageCopy){offset, .imageSubresource = {COLOUR, 0, 0, 1}, .imageExtent = {SIDE, SIDE, 1}}
    static VkImage image;
    if (IS("buffers")) make_buffers(n[0]);
    else if (IS("dispatch")) dispatch(n);
    else if (IS("barrier")) plan_barrier(n);
    else if (IS("copy")) vkCmdCopyBuffer(commands, buffers[n[0]], buffers[n[2]], 1, &(VkBufferCopy){n[1], n[3], n[4]});
    else if (IS("fill")) vkCmdFillBuffer(commands, buffers[n[0]], n[1], n[2], n[3]);
    else if (IS("label")) FN(rig, vkCmdBeginDebugUtilsLabelEXT)(commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT,
        .pLabelName = "label")), FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands);
    else if (IS("event")) {
        VkEvent event;
        CHECK(vkCreateEvent(rig->device, INFO(VkEventCreateInfo, EVENT_CREATE_INFO), NULL, &event));
        rig_own(rig, VK_OBJECT_TYPE_EVENT, event);
        vkCmdSetEvent(commands, event, VK_PIPELINE_STAGE_TRANSFER_BIT);
    } else if (IS("image")) image = new_image(rig, commands, RGBA, 1);
    else if (IS("upload")) vkCmdCopyBufferToImage(commands, buffers[n[0]], image, GENERAL, 1, TEXELS(n[1]));
    else if (IS("download")) vkCmdCopyImageToBuffer(commands, image, GENERAL, buffers[n[0]], 1, TEXELS(n[1]));
    else if (IS("secondary")) {
        primary = commands;
        begin(commands = new_commands(rig, rig->queues->pool, true), SIMULTANEOUS * n[0]);
    } else if (IS("execute")) {
        end(commands);
        REPEAT(i, n[0]) vkCmdExecuteCommands(primary, 1, &commands);
        commands = primary;
    } else if (IS("submit")) plan_submit(n[0], n[1]);
    else fail(__FILE__, __LINE__, word, 0);
}

int main(int argc, char **argv) {
    FILE *plan = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!plan) fail(__FILE__, __LINE__, "usage: plans FILE", 0);
    rig = rig_open((Options){.labels = true, .extensions = {"VK_KHR_push_descriptor"}});
    make_kernels();
    commands = begin_new(rig, rig->queues, 0);
    for (char line[256]; fgets(line, sizeof line, plan);) {
        const char *word = strtok(line, " \n");
        uint64_t numbers[12] = {0};
        for (int i = 0; i < 12; i++) {
            const char *text = strtok(NULL, " \n");
            if (text) numbers[i] = strtoull(text, NULL, 0);
        }
        follow(word, numbers);
    }
    fclose(plan);
    CHECK(vkDeviceWaitIdle(rig->device));
    uint32_t hash = 0;
    REPEAT(i, buffer_bytes / 2) hash = (hash ^ results.words[i]) * 0x01000193u + 1;
    report("hash", hash);
    REPEAT(i, LAYOUTS) vkDestroyDescriptorUpdateTemplate(rig->device, templates[i], NULL);
    rig_close(rig);
}
