/* What is hardest on a dispatch that times itself. */
#include "rig.h"

#define COMPUTE VK_SHADER_STAGE_COMPUTE_BIT
#define LATE_SIZE 128 /* late.comp's invocations */

static void use(const Rig *rig, VkCommandBuffer commands, VkPipeline kernel, VkPipelineLayout layout) {
    if (kernel) vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &rig->set, 0, NULL);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y) {
    vkCmdDispatch(commands, x, y, 1);
    barrier(commands);
}

static void finish(Rig *rig, VkCommandBuffer commands, uint32_t dispatches, uint32_t runs) {
    end(commands);
    REPEAT(i, runs) run(rig, rig->queues, commands);
    report("dispatches", dispatches * runs);
}

/* X Y ROUNDS RUNS: one workgroup with a slow subgroup; a grid with nothing slow; grids with a slow
   workgroup at the start, in the middle and at the end; and a grid with one slow subgroup. */
CASE(stragglers) {
    Rig *rig = rig_open((Options){0});
    uint32_t x = argument(0, 1), y = argument(1, 1), rounds = argument(2, 1), middle = x * y / 2 + 3;
    uint32_t pushes[][4] = {{0, 69, 71, rounds},               {0, 0, 0, 0},
                            {0, 0, LATE_SIZE, rounds},         {middle, 0, LATE_SIZE, rounds},
                            {x * y - 1, 0, LATE_SIZE, rounds}, {middle, 69, 71, rounds}};
    VkPipelineLayout layout = new_layout(rig, sizeof *pushes);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    use(rig, commands, new_pipeline(rig, new_module(rig, "late.comp"), "main", layout), layout);
    REPEAT(i, LENGTH(pushes)) {
        vkCmdPushConstants(commands, layout, COMPUTE, 0, sizeof *pushes, pushes[i]);
        dispatch(commands, i ? x : 1, i ? y : 1);
    }
    finish(rig, commands, LENGTH(pushes), argument(3, 1));
    rig_close(rig);
}

/* Push constants fill the device's room, and are pushed once. A kernel that reads only the last
   word runs on each side of one that reads them all. */
CASE(every_word_read) {
    Rig *rig = rig_open((Options){0});
    uint32_t words = rig->properties.limits.maxPushConstantsSize < 256 ? 32 : 64, values[64];
    REPEAT(i, words) values[i] = i + 1;
    VkPipelineLayout layout = new_layout(rig, words * 4);
    VkShaderModule modules[] = {new_module(rig, words == 32 ? "last_of_128.comp" : "last_of_256.comp"),
                                new_module(rig, words == 32 ? "sum_of_128.comp" : "sum_of_256.comp")};
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdPushConstants(commands, layout, COMPUTE, 0, words * 4, values);
    REPEAT(i, 3) {
        use(rig, commands, new_pipeline(rig, modules[i % 2], "main", layout), layout);
        dispatch(commands, 1, 1);
    }
    finish(rig, commands, 3, 2);
    REQUIRE(rig->data.words[1] == 2 * (2 * words + words * (words + 1) / 2));
    rig_close(rig);
}

/* The first word is 5 for compute and then 6 for vertices. A kernel with no push constants, whose
   address goes there, runs before one that counts in the word that it names. */
CASE(pushes_by_stage) {
    Rig *rig = rig_open((Options){0});
    VkPipelineLayout bare = new_layout(rig, 0), for_vertices;
    CHECK(vkCreatePipelineLayout(rig->device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_VERTEX_BIT, 0, 4}),
        NULL, &for_vertices));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE_LAYOUT, for_vertices);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdPushConstants(commands, rig->layout, COMPUTE, 0, sizeof(Push), &(Push){5, 0});
    vkCmdPushConstants(commands, for_vertices, VK_SHADER_STAGE_VERTEX_BIT, 0, 4, &(uint32_t){6});
    use(rig, commands, new_pipeline(rig, new_module(rig, "fixed.comp"), "main", bare), bare);
    dispatch(commands, 1, 1);
    use(rig, commands, rig->count, rig->layout);
    dispatch(commands, 1, 1);
    finish(rig, commands, 2, 1);
    report("for_compute", rig->data.words[5]);
    report("for_vertices", rig->data.words[6]);
    rig_close(rig);
}

/* A long dispatch and a barrier; then a short dispatch and a fill that may overlap it. After another
   barrier comes a fill alone, and after a third a dispatch of no workgroups and one of one. */
CASE(beside_a_transfer) {
    Rig *rig = rig_open((Options){0});
    VkBuffer filled = new_buffer(rig, 64).handle;
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, rig->spin, (Push){0, 20000});
    dispatch(commands, 1, 1);
    bind_kernel(rig, commands, rig->count, (Push){0});
    vkCmdDispatch(commands, 1, 1, 1);
    REPEAT(i, 2) {
        vkCmdFillBuffer(commands, filled, 0, 64, i);
        barrier(commands);
    }
    REPEAT(i, 2) dispatch(commands, i, 1);
    finish(rig, commands, 4, 3);
    rig_close(rig);
}

/* Like FFmpeg, it does not ask whether the device offers what the kernel needs. */
CASE(unsized_array) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    use(rig, commands, new_kernel(rig, "unsized.comp"), rig->layout);
    dispatch(commands, 1, 1);
    finish(rig, commands, 1, 1);
    REQUIRE(rig->data.words[0] == 1);
    rig_close(rig);
}

static VkShaderEXT new_shader(Rig *rig, VkShaderCodeTypeEXT type, const void *code, size_t bytes) {
    VkShaderEXT shader;
    CHECK(FN(rig, vkCreateShadersEXT)(rig->device, 1, INFO(VkShaderCreateInfoEXT, SHADER_CREATE_INFO_EXT,
        .stage = COMPUTE, .codeType = type, .codeSize = bytes, .pCode = code, .pName = "main",
        .setLayoutCount = 1, .pSetLayouts = &rig->set_layout, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){COMPUTE, 0, sizeof(Push)}), NULL, &shader));
    rig_own(rig, VK_OBJECT_TYPE_SHADER_EXT, shader);
    return shader;
}

/* A shader object runs, and then one that is made from its binary. */
CASE(shader_binary) {
    Rig *rig = rig_open((Options){.extensions = {"VK_EXT_shader_object"}, .chain = INFO(
        VkPhysicalDeviceShaderObjectFeaturesEXT, PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT, NULL, VK_TRUE)});
    VkShaderModuleCreateInfo code = load_shader("count.comp");
    VkShaderEXT shaders[2] = {new_shader(rig, VK_SHADER_CODE_TYPE_SPIRV_EXT, code.pCode, code.codeSize)};
    static _Alignas(16) char binary[1 << 20];
    size_t bytes = sizeof binary;
    CHECK(FN(rig, vkGetShaderBinaryDataEXT)(rig->device, shaders[0], &bytes, binary));
    report("binary_bytes", bytes);
    shaders[1] = new_shader(rig, VK_SHADER_CODE_TYPE_BINARY_EXT, binary, bytes);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    use(rig, commands, VK_NULL_HANDLE, rig->layout);
    vkCmdPushConstants(commands, rig->layout, COMPUTE, 0, sizeof(Push), &(Push){0});
    REPEAT(i, 2) {
        FN(rig, vkCmdBindShadersEXT)(commands, 1, &(VkShaderStageFlagBits){COMPUTE}, &shaders[i]);
        dispatch(commands, 1, 1);
    }
    finish(rig, commands, 2, 1);
    REQUIRE(rig->data.words[0] == 2);
    rig_close(rig);
}

/* BETWEEN_BUFFERS: a fill overwrites what a dispatch may be reading, with no barrier between. */
CASE(missing_barrier) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer buffers[] = {begin_new(rig, rig->queues, 0), begin_new(rig, rig->queues, 0)};
    bind_kernel(rig, buffers[0], rig->count, (Push){0});
    vkCmdDispatch(buffers[0], 1, 1, 1);
    vkCmdFillBuffer(buffers[argument(0, 0)], rig->data.handle, 0, 4, 0);
    VkSubmitInfo submissions[2];
    REPEAT(i, 2) {
        end(buffers[i]);
        submissions[i] = *INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &buffers[i]);
    }
    /* In one call, since validation forgets a submission once any fence has shown its end. */
    CHECK(vkQueueSubmit(rig->queues->handle, 2, submissions, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(rig->queues->handle));
    rig_close(rig);
}
