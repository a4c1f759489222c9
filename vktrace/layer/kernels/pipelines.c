/* Creating pipelines and shader objects, and asking the driver's compiler about them. */
#include "kernels/kernels.h"

/* A chained 64-bit set of flags overrides the plain one. */
static bool ask_for_statistics(const Device *device, const void **chain,
                               VkPipelineCreateFlags *flags, Scratch *scratch) {
    if (!(device->abilities & ABILITY_COMPILER_STATISTICS)) return false;
    VkStructureType type = VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO;
    const VkPipelineCreateFlags2CreateInfo *wide = chain_find(*chain, type);
    /* Libraries and what links them must agree on the flag, so all of those go without. */
    if ((wide ? wide->flags : *flags) & VK_PIPELINE_CREATE_LIBRARY_BIT_KHR ||
        chain_find(*chain, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR))
        return false;
    /* So must a binary and the pipeline that it came from, perhaps in an untraced run. */
    const VkPipelineBinaryInfoKHR *binaries =
        chain_find(*chain, VK_STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR);
    if ((binaries && binaries->binaryCount) ||
        (wide && wide->flags & VK_PIPELINE_CREATE_2_CAPTURE_DATA_BIT_KHR))
        return false;
    VkPipelineCreateFlags2CreateInfo *copy = chain_edit(chain, type, scratch);
    if (copy) copy->flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    if (!wide) *flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    return copy || !wide;
}

static double statistic_value(const VkPipelineExecutableStatisticKHR *statistic) {
    switch (statistic->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return statistic->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: return statistic->value.i64;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR: return statistic->value.u64;
    default: return statistic->value.f64;
    }
}

static void record_statistics(Device *device, VkPipeline pipeline, uint32_t kernel_id,
                              Scratch *scratch) {
    enum { MOST_EXECUTABLES = 8, MOST_STATISTICS = 64 };
    VkPipelineExecutablePropertiesKHR *executables =
        scratch_copy(scratch, NULL, 0, MOST_EXECUTABLES * sizeof *executables);
    VkPipelineExecutableStatisticKHR *statistics =
        scratch_copy(scratch, NULL, 0, MOST_STATISTICS * sizeof *statistics);
    if (!executables || !statistics) return;
    for (int i = 0; i < MOST_EXECUTABLES; i++)
        executables[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR;
    for (int i = 0; i < MOST_STATISTICS; i++)
        statistics[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
    uint32_t executable_count = MOST_EXECUTABLES;
    VkPipelineInfoKHR whole = {VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, NULL, pipeline};
    if (device->next.GetPipelineExecutablePropertiesKHR(device->handle, &whole, &executable_count,
                                                        executables) < 0)
        return;
    for (uint32_t i = 0; i < executable_count; i++) {
        uint32_t count = MOST_STATISTICS;
        VkPipelineExecutableInfoKHR part = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL,
                                            pipeline, i};
        if (device->next.GetPipelineExecutableStatisticsKHR(device->handle, &part, &count,
                                                            statistics) < 0)
            return;
        for (uint32_t j = 0; j < count; j++)
            CAPTURE(STREAM_STATISTIC, StatisticRecord,
                    .executable_text = capture_text(executables[i].name),
                    .name_text = capture_text(statistics[j].name),
                    .value = statistic_value(&statistics[j]), .kernel = kernel_id);
    }
}

/* What the layer changed in one pipeline's creation. */
typedef struct {
    bool has_statistics;
    Rewritten rewritten;
    VkPipeline
        original; /* of a rewritten one: the program's own code, compiled for its statistics */
} Changes;

/* Returns the kernel's id, or 0 if the pipeline was not created. */
static uint32_t add_pipeline(Device *device, VkPipeline pipeline, KernelSource source,
                             const Changes *changes, Scratch *scratch) {
    if (!pipeline) return 0;
    if (changes) source.rewritten = changes->rewritten;
    uint32_t id =
        keep_kernel(device, VK_OBJECT_TYPE_PIPELINE, KEY(pipeline), kernel_new(device, source));
    if (!id || !changes || !changes->has_statistics) return id;
    VkPipeline measured = changes->rewritten.outcome == REWRITE_DONE ? changes->original : pipeline;
    if (measured) record_statistics(device, measured, id, scratch);
    return id;
}

/* A probe adds registers and instructions, so the statistics come from compiling the code once more
   as it is. That goes first, and uses no cache, so that what the program can read back afterwards
   is of the pipelines that it gets. */
static void compile_originals(Device *device, uint32_t count,
                              const VkComputePipelineCreateInfo *infos, Changes *changes,
                              Scratch *scratch) {
    if (!device->times_shaders || !(device->abilities & ABILITY_COMPILER_STATISTICS)) return;
    VkPipeline *originals = scratch_copy(scratch, NULL, 0, count * sizeof *originals);
    if (!originals) return;
    device->next.CreateComputePipelines(device->handle, VK_NULL_HANDLE, count, infos, NULL,
                                        originals);
    for (uint32_t i = 0; i < count; i++) changes[i].original = originals[i];
}

/* Rewriting is no work of the program's, so its call is timed from the end of that. */
static int64_t after_rewriting(const Device *device, int64_t start_ns) {
    if (!device->times_shaders) return start_ns;
    record_call(OPERATION_Rewrite, start_ns, VK_SUCCESS, 0, 0);
    return now_ns();
}

VkResult hook_CreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                     const VkComputePipelineCreateInfo *infos,
                                     const VkAllocationCallbacks *allocator,
                                     VkPipeline *pipelines) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    Scratch scratch = {0};
    VkComputePipelineCreateInfo *copies = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    Changes *changes = copies ? scratch_copy(&scratch, NULL, 0, count * sizeof *changes) : NULL;
    for (uint32_t i = 0; changes && i < count; i++)
        changes[i].has_statistics =
            ask_for_statistics(device, &copies[i].pNext, &copies[i].flags, &scratch);
    if (changes) compile_originals(device, count, copies, changes, &scratch);
    bool any_rewritten = false;
    for (uint32_t i = 0; changes && i < count; i++) {
        changes[i].rewritten = rewrite_stage(device, &copies[i], &scratch);
        any_rewritten |= changes[i].rewritten.outcome == REWRITE_DONE;
    }
    start_ns = after_rewriting(device, start_ns);
    VkResult result = device->next.CreateComputePipelines(
        handle, cache, count, changes ? copies : infos, allocator, pipelines);
    for (uint32_t i = 0; any_rewritten && i < count; i++) {
        Rewritten *rewritten = &changes[i].rewritten;
        if (rewritten->module) device->next.DestroyShaderModule(handle, rewritten->module, NULL);
        if (result >= 0) continue;
        if (pipelines[i]) device->next.DestroyPipeline(handle, pipelines[i], allocator);
        copies[i].stage = infos[i].stage;
        *rewritten = (Rewritten){.outcome = REWRITE_DRIVER_REFUSED};
    }
    if (any_rewritten && result < 0)
        result =
            device->next.CreateComputePipelines(handle, cache, count, copies, allocator, pipelines);

    uint32_t first_id = 0;
    for (uint32_t i = 0; i < count; i++) {
        KernelSource source = {
            .chain = infos[i].pNext, .stages = &infos[i].stage, .stage_count = 1};
        uint32_t id =
            add_pipeline(device, pipelines[i], source, changes ? &changes[i] : NULL, &scratch);
        if (changes && changes[i].original)
            device->next.DestroyPipeline(handle, changes[i].original, NULL);
        if (!id && pipelines[i] && changes && changes[i].rewritten.outcome == REWRITE_DONE) {
            /* Without its state nobody would push its slot's address. */
            device->next.DestroyPipeline(handle, pipelines[i], allocator);
            pipelines[i] = VK_NULL_HANDLE;
            result = VK_ERROR_OUT_OF_HOST_MEMORY;
        }
        if (!first_id) first_id = id;
    }
    scratch_free(&scratch);
    record_call(OPERATION_CreateComputePipelines, start_ns, result, first_id, count);
    return result;
}

/* A library without shader state may hold anything in its stages. */
static bool has_stages(const VkGraphicsPipelineCreateInfo *info) {
    const VkGraphicsPipelineLibraryCreateInfoEXT *part =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT);
    if (part)
        return info->pStages &&
               part->flags & (VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT |
                              VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT);
    const VkPipelineLibraryCreateInfoKHR *linked =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    return info->pStages && !(linked && linked->libraryCount);
}

VkResult hook_CreateGraphicsPipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                      const VkGraphicsPipelineCreateInfo *infos,
                                      const VkAllocationCallbacks *allocator,
                                      VkPipeline *pipelines) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    Scratch scratch = {0};
    VkGraphicsPipelineCreateInfo *copies = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    Changes *changes = copies ? scratch_copy(&scratch, NULL, 0, count * sizeof *changes) : NULL;
    for (uint32_t i = 0; changes && i < count; i++)
        changes[i].has_statistics =
            ask_for_statistics(device, &copies[i].pNext, &copies[i].flags, &scratch);
    VkResult result = device->next.CreateGraphicsPipelines(
        handle, cache, count, changes ? copies : infos, allocator, pipelines);
    uint32_t first_id = 0;
    for (uint32_t i = 0; i < count; i++) {
        KernelSource source = {.chain = infos[i].pNext,
                               .stages = infos[i].pStages,
                               .stage_count = has_stages(&infos[i]) ? infos[i].stageCount : 0};
        uint32_t id =
            add_pipeline(device, pipelines[i], source, changes ? &changes[i] : NULL, &scratch);
        if (!first_id) first_id = id;
    }
    scratch_free(&scratch);
    record_call(OPERATION_CreateGraphicsPipelines, start_ns, result, first_id, count);
    return result;
}

void hook_DestroyPipeline(VkDevice handle, VkPipeline pipeline,
                          const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, PIPELINE, pipeline);
    device->next.DestroyPipeline(handle, pipeline, allocator);
}

static uint32_t add_shader(Device *device, VkShaderEXT shader, const VkShaderCreateInfoEXT *info,
                           Rewritten rewritten) {
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = info->codeSize, .pCode = info->pCode};
    VkPipelineShaderStageCreateInfo stage = {.pNext = &code, .stage = info->stage};
    if (info->codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT) {
        stage.pName = info->pName;
        stage.pSpecializationInfo = info->pSpecializationInfo;
    }
    KernelSource source = {.stages = &stage, .stage_count = 1, .rewritten = rewritten};
    return keep_kernel(device, VK_OBJECT_TYPE_SHADER_EXT, KEY(shader), kernel_new(device, source));
}

VkResult hook_CreateShadersEXT(VkDevice handle, uint32_t count, const VkShaderCreateInfoEXT *infos,
                               const VkAllocationCallbacks *allocator, VkShaderEXT *shaders) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    Scratch scratch = {0};
    VkShaderCreateInfoEXT *copies = scratch_copy(&scratch, infos, count * sizeof *infos, 0);
    Rewritten *rewritten =
        copies ? scratch_copy(&scratch, NULL, 0, count * sizeof *rewritten) : NULL;
    for (uint32_t i = 0; rewritten && i < count; i++) {
        /* Their ranges must stay identical to those of the layouts that they are used with. */
        PushRoom room = make_room(device, &copies[i].pPushConstantRanges,
                                  &copies[i].pushConstantRangeCount, &scratch);
        rewritten[i] = rewrite_shader(device, &copies[i], room, &scratch);
    }
    start_ns = after_rewriting(device, start_ns);
    VkResult result =
        device->next.CreateShadersEXT(handle, count, copies ? copies : infos, allocator, shaders);
    uint32_t first_id = 0;
    for (uint32_t i = 0; i < count; i++) {
        Rewritten own = rewritten ? rewritten[i] : (Rewritten){0};
        if (!shaders[i]) {
            if (own.stand_in) device->next.DestroyShaderEXT(handle, own.stand_in, NULL);
            continue;
        }
        uint32_t id = add_shader(device, shaders[i], &infos[i], own);
        if (!first_id) first_id = id;
    }
    scratch_free(&scratch);
    record_call(OPERATION_CreateShadersEXT, start_ns, result, first_id, count);
    return result;
}

void hook_DestroyShaderEXT(VkDevice handle, VkShaderEXT shader,
                           const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, SHADER_EXT, shader);
    device->next.DestroyShaderEXT(handle, shader, allocator);
}
