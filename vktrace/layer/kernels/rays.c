/* Creating ray-tracing pipelines. With a deferred operation the driver compiles them later, on the
   threads that join it, and only then fills in their handles. */
#include "kernels/kernels.h"

/* The state of a deferred operation: kernels that await their pipelines. */
typedef struct {
    const VkPipeline *pipelines; /* the program keeps these valid until the operation completes */
    uint32_t count;
    Kernel *kernels[];
} Awaited;

static Kernel *ray_kernel(Device *device, const VkRayTracingPipelineCreateInfoKHR *info) {
    return kernel_new(device, (KernelSource){.chain = info->pLibraryInfo,
                                             .stages = info->pStages,
                                             .stage_count = info->stageCount});
}

static void awaited_free(void *state) {
    Awaited *awaited = state;
    for (uint32_t i = 0; i < awaited->count; i++) kernel_free(awaited->kernels[i]);
    free(awaited);
}

static void await_pipelines(Device *device, VkDeferredOperationKHR operation, uint32_t count,
                            const VkRayTracingPipelineCreateInfoKHR *infos,
                            const VkPipeline *pipelines) {
    Awaited *awaited = allocate(sizeof *awaited + count * sizeof *awaited->kernels);
    if (!awaited) return;
    *awaited = (Awaited){.pipelines = pipelines, .count = count};
    for (uint32_t i = 0; i < count; i++) awaited->kernels[i] = ray_kernel(device, &infos[i]);
    keep_state(device, VK_OBJECT_TYPE_DEFERRED_OPERATION_KHR, KEY(operation), awaited,
               awaited_free);
}

VkResult hook_CreateRayTracingPipelinesKHR(VkDevice handle, VkDeferredOperationKHR operation,
                                           VkPipelineCache cache, uint32_t count,
                                           const VkRayTracingPipelineCreateInfoKHR *infos,
                                           const VkAllocationCallbacks *allocator,
                                           VkPipeline *pipelines) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    VkResult result = device->next.CreateRayTracingPipelinesKHR(handle, operation, cache, count,
                                                                infos, allocator, pipelines);
    bool deferred = result == VK_OPERATION_DEFERRED_KHR;
    if (deferred) await_pipelines(device, operation, count, infos, pipelines);
    uint32_t first_id = 0;
    for (uint32_t i = 0; !deferred && i < count; i++) {
        Kernel *kernel = pipelines[i] ? ray_kernel(device, &infos[i]) : NULL;
        uint32_t id = keep_kernel(device, VK_OBJECT_TYPE_PIPELINE, KEY(pipelines[i]), kernel);
        if (!first_id) first_id = id;
    }
    record_call(OPERATION_CreateRayTracingPipelinesKHR, start_ns, result, first_id,
                deferred ? 0 : count);
    return result;
}

typedef struct {
    uint32_t first_id, count;
} Compiled;

/* Several threads may learn of the completion at once. The lock keeps each from returning to the
   program, which could then free `pipelines` or bind one, before all are known. */
static Compiled complete(Device *device, VkDeferredOperationKHR operation) {
    Compiled compiled = {0};
    lock(&device->lock);
    Awaited *awaited = TAKE_STATE(device, DEFERRED_OPERATION_KHR, operation);
    for (uint32_t i = 0; awaited && i < awaited->count; i++) {
        uint32_t id = keep_kernel(device, VK_OBJECT_TYPE_PIPELINE, KEY(awaited->pipelines[i]),
                                  awaited->kernels[i]);
        if (!compiled.first_id) compiled.first_id = id;
        compiled.count++;
    }
    unlock(&device->lock);
    free(awaited);
    return compiled;
}

VkResult hook_DeferredOperationJoinKHR(VkDevice handle, VkDeferredOperationKHR operation) {
    Device *device = find_device(handle);
    bool compiles = STATE(device, DEFERRED_OPERATION_KHR, operation);
    int64_t start_ns = now_ns();
    VkResult result = device->next.DeferredOperationJoinKHR(handle, operation);
    if (!compiles) return result;
    Compiled compiled = result == VK_SUCCESS ? complete(device, operation) : (Compiled){0};
    record_call(OPERATION_DeferredOperationJoinKHR, start_ns, result, compiled.first_id,
                compiled.count);
    return result;
}

VkResult hook_GetDeferredOperationResultKHR(VkDevice handle, VkDeferredOperationKHR operation) {
    Device *device = find_device(handle);
    VkResult result = device->next.GetDeferredOperationResultKHR(handle, operation);
    if (result != VK_NOT_READY) complete(device, operation);
    return result;
}

void hook_DestroyDeferredOperationKHR(VkDevice handle, VkDeferredOperationKHR operation,
                                      const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, DEFERRED_OPERATION_KHR, operation);
    device->next.DestroyDeferredOperationKHR(handle, operation, allocator);
}
