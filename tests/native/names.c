/* Labels, object names, and the sources of kernels. */
#include "rig.h"

#define LABEL(text) INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text)
#define OPEN(commands, text) FN(rig, vkCmdBeginDebugUtilsLabelEXT)(commands, LABEL(text))
#define CLOSE(commands) FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands)

/* Dispatches by number: frame( 0 step( 1 | 2 inner( 3 4 ) | 5 ) 6 ), in three submissions. */
CASE(spanning_labels) {
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer parts[3], inner = new_commands(rig, rig->queues->pool, true);
    begin(inner, 0);
    OPEN(inner, "inner \"\xff\n");
    count_up(rig, inner, 0, 2);
    CLOSE(inner);
    end(inner);
    /* Recorded last to first, since only the order of submission counts. */
    for (int i = 2; i >= 0; i--) {
        parts[i] = begin_new(rig, rig->queues, 0);
        count_up(rig, parts[i], 0, 1);
        if (i == 0) OPEN(parts[i], "step");
        if (i == 1) vkCmdExecuteCommands(parts[i], 1, &inner);
        if (i == 2) CLOSE(parts[i]);
        if (i != 1) count_up(rig, parts[i], 0, 1);
        end(parts[i]);
    }
    set_name(rig, VK_OBJECT_TYPE_COMMAND_BUFFER, parts[1], "middle");
    set_name(rig, VK_OBJECT_TYPE_QUEUE, rig->queues->handle, "main queue");
    FN(rig, vkQueueBeginDebugUtilsLabelEXT)(rig->queues->handle, LABEL("frame"));
    REPEAT(i, 3) run(rig, rig->queues, parts[i]);
    FN(rig, vkQueueEndDebugUtilsLabelEXT)(rig->queues->handle);
    rig_finish(rig);
}

/* ON_QUEUE: 10,000 submissions of one dispatch, each after a label that never closes. */
CASE(open_labels) {
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer commands = begin_new(rig, rig->queues, SIMULTANEOUS);
    if (!argument(0, 0)) OPEN(commands, "graph");
    count_up(rig, commands, 0, 1);
    end(commands);
    REPEAT(i, 10000) {
        if (argument(0, 0)) FN(rig, vkQueueBeginDebugUtilsLabelEXT)(rig->queues->handle, LABEL("graph"));
        submit(rig->queues, (Batch){&commands, .count = 1});
        if (i % 100 == 99) CHECK(vkQueueWaitIdle(rig->queues->handle));
    }
    rig_finish(rig);
}

/* One dispatch of each kernel, each with one source of names fewer than the one before. */
CASE(kernels) {
    static const struct {
        const char *shader, *entry, *module_name, *pipeline_name;
    } KERNELS[] = {
        {"names.spvasm", "scatter", "a module", "a pipeline"},
        {"names.spvasm", "scatter", "a module", ""},
        {"count.comp", "main", "compute", NULL}, /* which says only the stage */
        {"names.spvasm", "gather", NULL, NULL},
        {"sourced.spvasm", "main", NULL, NULL},
        {"idle.comp", "main", NULL, NULL},
    };
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, LENGTH(KERNELS)) {
        VkShaderModuleCreateInfo code = load_shader(KERNELS[i].shader);
        VkShaderModule module;
        CHECK(vkCreateShaderModule(rig->device, &code, NULL, &module));
        if (KERNELS[i].module_name) set_name(rig, VK_OBJECT_TYPE_SHADER_MODULE, module, KERNELS[i].module_name);
        VkPipeline pipeline = new_pipeline(rig, module, KERNELS[i].entry, rig->layout);
        vkDestroyShaderModule(rig->device, module, NULL); /* so the next may get its handle */
        bind_kernel(rig, commands, pipeline, (Push){0});
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
        if (KERNELS[i].pipeline_name) set_name(rig, VK_OBJECT_TYPE_PIPELINE, pipeline, KERNELS[i].pipeline_name);
    }
    end(commands);
    run(rig, rig->queues, commands);
    report("dispatches", LENGTH(KERNELS));
    rig_close(rig);
}

/* Two dispatches of the entry point `gather`, whose names were removed by "" and by NULL. */
CASE(removed) {
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, 2) {
        VkShaderModule module = new_module(rig, "names.spvasm");
        VkPipeline pipeline = new_pipeline(rig, module, "gather", rig->layout);
        REPEAT(step, 2) {
            const char *name = step ? "" : "withdrawn";
            set_name(rig, VK_OBJECT_TYPE_SHADER_MODULE, module, name);
            /* Mesa answers NULL with an error. */
            FN(rig, vkSetDebugUtilsObjectNameEXT)(rig->device, INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                NULL, VK_OBJECT_TYPE_PIPELINE, (uintptr_t)pipeline, step && i ? NULL : name));
            set_name(rig, VK_OBJECT_TYPE_QUEUE, rig->queues->handle, name);
            set_name(rig, VK_OBJECT_TYPE_COMMAND_BUFFER, commands, name);
        }
        bind_kernel(rig, commands, pipeline, (Push){0});
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
    end(commands);
    run(rig, rig->queues, commands);
    report("dispatches", 2);
    rig_close(rig);
}

/* The counting kernel from a module, from code chained to its pipeline, and as a shader object. */
CASE(sources) {
    Rig *rig = rig_open((Options){.labels = true, .extensions = {"VK_EXT_shader_object", "VK_KHR_maintenance5"},
        .chain = INFO(VkPhysicalDeviceShaderObjectFeaturesEXT, PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT,
            INFO(VkPhysicalDeviceMaintenance5Features, PHYSICAL_DEVICE_MAINTENANCE_5_FEATURES, NULL, VK_TRUE), VK_TRUE)});
    const VkShaderStageFlagBits COMPUTE = VK_SHADER_STAGE_COMPUTE_BIT;
    VkShaderModuleCreateInfo code = load_shader("count.comp");
    VkPipeline inlined;
    CHECK(vkCreateComputePipelines(rig->device, VK_NULL_HANDLE, 1, INFO(VkComputePipelineCreateInfo,
        COMPUTE_PIPELINE_CREATE_INFO, .layout = rig->layout,
        .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = COMPUTE, .pName = "main",
            .pNext = INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT, .pNext = &code,
                          .objectType = VK_OBJECT_TYPE_SHADER_MODULE, .pObjectName = "inline"))), NULL, &inlined));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE, inlined);
    VkShaderEXT shader;
    CHECK(FN(rig, vkCreateShadersEXT)(rig->device, 1, INFO(VkShaderCreateInfoEXT, SHADER_CREATE_INFO_EXT,
        .stage = COMPUTE, .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT, .codeSize = code.codeSize, .pCode = code.pCode,
        .pName = "main", .setLayoutCount = 1, .pSetLayouts = &rig->set_layout, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){COMPUTE, 0, sizeof(Push)}), NULL, &shader));
    rig_own(rig, VK_OBJECT_TYPE_SHADER_EXT, shader);
    set_name(rig, VK_OBJECT_TYPE_SHADER_EXT, shader, "object");
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    REPEAT(i, 2) {
        if (i) FN(rig, vkCmdBindShadersEXT)(commands, 1, &COMPUTE, &shader);
        else vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, inlined);
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}
