/* Part of fault_layer.c: gives lavapipe's compiler what other drivers' have. For one thread only.
     STATISTICS=1   each compute pipeline has one statistic, "Code Bytes": the size of its module
     DEFER=1        a ray-tracing pipeline with a deferred operation is compiled when that is joined */

#define STATISTICS_EXTENSION VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME

static struct {
    const void *handle;
    size_t bytes;
} code_sizes[256];
static _Atomic uint32_t code_size_count;

static void keep_code_size(const void *handle, size_t bytes) {
    if (!getenv("FAULT_STATISTICS")) return;
    uint32_t index = code_size_count++;
    code_sizes[index].handle = handle;
    code_sizes[index].bytes = bytes;
}

static size_t code_size(const void *handle) {
    for (uint32_t i = code_size_count; i--;)
        if (code_sizes[i].handle == handle) return code_sizes[i].bytes;
    return 0;
}

HOOK(VkResult, CreateComputePipelines, VkDevice device, VkPipelineCache cache, uint32_t count,
     const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *allocator, VkPipeline *pipelines) {
    VkResult result = next_CreateComputePipelines(device, cache, count, infos, allocator, pipelines);
    REPEAT(i, count)
        if (infos[i].flags & VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR)
            keep_code_size(pipelines[i], code_size(infos[i].stage.module));
    return result;
}

static VkResult get_executables(VkDevice device, const VkPipelineInfoKHR *info, uint32_t *count,
                                VkPipelineExecutablePropertiesKHR *executables) {
    (void)device, (void)info;
    *count = 1;
    strcpy(executables->name, "compute");
    return VK_SUCCESS;
}

static VkResult get_statistics(VkDevice device, const VkPipelineExecutableInfoKHR *info, uint32_t *count,
                               VkPipelineExecutableStatisticKHR *statistics) {
    (void)device;
    *count = 1;
    strcpy(statistics->name, "Code Bytes");
    statistics->format = VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR;
    statistics->value.u64 = code_size(info->pipeline);
    return VK_SUCCESS;
}

static PFN_vkVoidFunction statistics_function(const char *name) {
    if (!getenv("FAULT_STATISTICS")) return NULL;
    if (!strcmp(name, "vkGetPipelineExecutablePropertiesKHR")) return (PFN_vkVoidFunction)get_executables;
    return strcmp(name, "vkGetPipelineExecutableStatisticsKHR") ? NULL : (PFN_vkVoidFunction)get_statistics;
}

static struct {
    const VkRayTracingPipelineCreateInfoKHR *info;
    VkPipeline *pipeline;
} deferred;

HOOK(VkResult, CreateRayTracingPipelinesKHR, VkDevice device, VkDeferredOperationKHR operation, VkPipelineCache cache,
     uint32_t count, const VkRayTracingPipelineCreateInfoKHR *infos, const VkAllocationCallbacks *allocator,
     VkPipeline *pipelines) {
    if (!operation || !getenv("FAULT_DEFER"))
        return next_CreateRayTracingPipelinesKHR(device, operation, cache, count, infos, allocator, pipelines);
    deferred.info = infos;
    deferred.pipeline = pipelines;
    return VK_OPERATION_DEFERRED_KHR;
}

HOOK(VkResult, DeferredOperationJoinKHR, VkDevice device, VkDeferredOperationKHR operation) {
    if (!deferred.info) return next_DeferredOperationJoinKHR(device, operation);
    return next_CreateRayTracingPipelinesKHR(device, VK_NULL_HANDLE, VK_NULL_HANDLE, 1, deferred.info, NULL, deferred.pipeline);
}
