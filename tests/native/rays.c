/* Ray tracing, with a ray generation shader that only counts its invocations. */
#include "rig.h"

#define TABLE_BYTES 256 /* of the shader binding table, after which comes the count */

enum { DIRECT, DEFERRED, FROM_LIBRARY };

static Rig *rig;

static VkDeviceAddress new_table(uint32_t **words) {
    VkBuffer buffer;
    CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 2 * TABLE_BYTES,
        .usage = VK_BUFFER_USAGE_SHADER_BINDING_TABLE_BIT_KHR | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT), NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(rig->device, buffer, &needs);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
        INFO(VkMemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT),
        needs.size, memory_type(rig, needs.memoryTypeBits,
            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)), NULL, &memory));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_BUFFER, buffer);
    CHECK(vkBindBufferMemory(rig->device, buffer, memory, 0));
    CHECK(vkMapMemory(rig->device, memory, 0, VK_WHOLE_SIZE, 0, (void **)words));
    memset(*words, 0, 2 * TABLE_BYTES);
    return vkGetBufferDeviceAddress(rig->device, INFO(VkBufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer));
}

static VkPipeline compile(const VkRayTracingPipelineCreateInfoKHR *info, bool deferred) {
    VkDeferredOperationKHR operation = VK_NULL_HANDLE;
    if (deferred) CHECK(FN(rig, vkCreateDeferredOperationKHR)(rig->device, NULL, &operation));
    VkPipeline pipeline = VK_NULL_HANDLE;
    VkResult result = FN(rig, vkCreateRayTracingPipelinesKHR)(rig->device, operation, VK_NULL_HANDLE, 1, info, NULL, &pipeline);
    REQUIRE(result >= 0);
    report("deferred", result == VK_OPERATION_DEFERRED_KHR);
    if (result == VK_OPERATION_DEFERRED_KHR) {
        while (FN(rig, vkDeferredOperationJoinKHR)(rig->device, operation) == VK_THREAD_IDLE_KHR) sleep_ms(1);
        CHECK(FN(rig, vkGetDeferredOperationResultKHR)(rig->device, operation));
    }
    if (deferred) FN(rig, vkDestroyDeferredOperationKHR)(rig->device, operation, NULL);
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE, pipeline);
    return pipeline;
}

static VkPipeline new_ray_pipeline(VkPipelineLayout layout, long how) {
    VkPipelineShaderStageCreateInfo stages[2];
    VkRayTracingShaderGroupCreateInfoKHR groups[2];
    REPEAT(i, 2) {
        stages[i] = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .pName = "main",
                          .stage = i ? VK_SHADER_STAGE_MISS_BIT_KHR : VK_SHADER_STAGE_RAYGEN_BIT_KHR,
                          .module = new_module(rig, i ? "rays.rmiss" : "rays.rgen"));
        set_name(rig, VK_OBJECT_TYPE_SHADER_MODULE, stages[i].module, i ? "sky" : "camera");
        groups[i] = *INFO(VkRayTracingShaderGroupCreateInfoKHR, RAY_TRACING_SHADER_GROUP_CREATE_INFO_KHR,
                          .generalShader = i, VK_SHADER_UNUSED_KHR, VK_SHADER_UNUSED_KHR, VK_SHADER_UNUSED_KHR);
    }
    VkRayTracingPipelineCreateInfoKHR info = *INFO(VkRayTracingPipelineCreateInfoKHR, RAY_TRACING_PIPELINE_CREATE_INFO_KHR,
        .stageCount = 2, stages, 2, groups, .maxPipelineRayRecursionDepth = 1, .layout = layout);
    if (how != FROM_LIBRARY) return compile(&info, how == DEFERRED);
    info.flags = VK_PIPELINE_CREATE_LIBRARY_BIT_KHR;
    info.pLibraryInterface = INFO(VkRayTracingPipelineInterfaceCreateInfoKHR, RAY_TRACING_PIPELINE_INTERFACE_CREATE_INFO_KHR);
    VkPipeline library = compile(&info, false);
    info.flags = info.stageCount = info.groupCount = 0;
    info.pLibraryInfo = INFO(VkPipelineLibraryCreateInfoKHR, PIPELINE_LIBRARY_CREATE_INFO_KHR, .libraryCount = 1, &library);
    return compile(&info, false);
}

/* HOW the pipeline is made. Launches of 16×8×2 and 4×4×1, with a dispatch between them. */
CASE(rays) {
    rig = rig_open((Options){.labels = true,
        .extensions = {"VK_KHR_ray_tracing_pipeline", "VK_KHR_acceleration_structure",
                       "VK_KHR_deferred_host_operations", "VK_KHR_pipeline_library"},
        .chain = INFO(VkPhysicalDeviceRayTracingPipelineFeaturesKHR, PHYSICAL_DEVICE_RAY_TRACING_PIPELINE_FEATURES_KHR,
            INFO(VkPhysicalDeviceBufferDeviceAddressFeatures, PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
                 .bufferDeviceAddress = VK_TRUE), .rayTracingPipeline = VK_TRUE)});
    VkPipelineLayout layout;
    VkPushConstantRange range = {VK_SHADER_STAGE_RAYGEN_BIT_KHR, 0, sizeof(VkDeviceAddress)};
    CHECK(vkCreatePipelineLayout(rig->device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &range), NULL, &layout));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE_LAYOUT, layout);
    VkPipeline pipeline = new_ray_pipeline(layout, argument(0, DIRECT));
    uint32_t *words;
    VkDeviceAddress table = new_table(&words), count = table + TABLE_BYTES;
    CHECK(FN(rig, vkGetRayTracingShaderGroupHandlesKHR)(rig->device, pipeline, 0, 1, 32, words));

    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR, pipeline);
    VkStridedDeviceAddressRegionKHR generation = {table, 32, 32}, none = {0};
    REPEAT(i, 2) {
        vkCmdPushConstants(commands, layout, range.stageFlags, 0, sizeof count, &count);
        FN(rig, vkCmdTraceRaysKHR)(commands, &generation, &none, &none, &none, i ? 4 : 16, i ? 4 : 8, i ? 1 : 2);
        barrier(commands);
        if (!i) count_up(rig, commands, 0, 1);
    }
    end(commands);
    run(rig, rig->queues, commands);
    report("rays", words[TABLE_BYTES / 4]);
    report("dispatches", 2 + rig->data.words[0]);
    rig_close(rig);
}
