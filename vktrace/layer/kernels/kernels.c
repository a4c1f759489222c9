/* What the capture and the labels know of each shader module, pipeline and shader object. */
#include <stdio.h>

#include "kernels/kernels.h"

Module *module_new(Device *device, const void *code, size_t bytes) {
    size_t kept_bytes = device->times_shaders ? bytes : 0;
    Module *module = allocate(sizeof *module + kept_bytes);
    if (!module) return NULL;
    *module = (Module){new_object_id(), hash_bytes(0, code, bytes), kept_bytes};
    if (kept_bytes) memcpy(module->code, code, kept_bytes);
    CAPTURE(STREAM_MODULE, ModuleRecord, .code_blob = capture_blob(code, bytes), .id = module->id);
    return module;
}

VkResult hook_CreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    VkResult result = device->next.CreateShaderModule(handle, info, allocator, module);
    record_call(OPERATION_CreateShaderModule, start_ns, result, 0, 0);
    if (result == VK_SUCCESS)
        keep_state(device, VK_OBJECT_TYPE_SHADER_MODULE, KEY(*module),
                   module_new(device, info->pCode, info->codeSize), free);
    return result;
}

void hook_DestroyShaderModule(VkDevice handle, VkShaderModule module,
                              const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, SHADER_MODULE, module);
    device->next.DestroyShaderModule(handle, module, allocator);
}

/* Another thread may be reading the old label, so that lives as long as the kernel. */
void kernel_set_label(Kernel *kernel, const char *text) {
    size_t bytes = strnlen(text, LABEL_BYTES - 1);
    while (bytes && (text[bytes] & 0xC0) == 0x80) bytes--; /* cut between UTF-8 characters */
    Label *current = LOAD(kernel->label);
    if (!bytes || (current && !strncmp(current->text, text, bytes) && !current->text[bytes]))
        return;
    Label *label = allocate(sizeof *label + bytes + 1);
    if (!label) return;
    label->replaced = current;
    memcpy(label->text, text, bytes);
    STORE(kernel->label, label);
}

static void kernel_free(void *state) {
    Kernel *kernel = state;
    for (Label *label = kernel->label, *older; label; label = older) {
        older = label->replaced;
        free(label);
    }
    free_essential(kernel);
}

/* A sum, so that the order and layout of the constants do not matter. */
static uint64_t hash_constants(const VkSpecializationInfo *constants) {
    uint64_t hash = 0;
    for (uint32_t i = 0; constants && i < constants->mapEntryCount; i++) {
        const VkSpecializationMapEntry *entry = &constants->pMapEntries[i];
        if (entry->size && entry->offset + entry->size <= constants->dataSize)
            hash += hash_bytes(entry->constantID, (const char *)constants->pData + entry->offset,
                               entry->size);
    }
    return hash;
}

/* Returns the hash of a stage, and sets `module_id` if its code is known. */
static uint64_t hash_stage(Device *device, const VkPipelineShaderStageCreateInfo *stage,
                           uint32_t *module_id) {
    const VkShaderModuleCreateInfo *code =
        chain_find(stage->pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    const VkPipelineShaderStageModuleIdentifierCreateInfoEXT *identifier = chain_find(
        stage->pNext, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_MODULE_IDENTIFIER_CREATE_INFO_EXT);
    Module *inlined =
        !stage->module && code ? module_new(device, code->pCode, code->codeSize) : NULL;
    const Module *module = inlined ? inlined : STATE(device, SHADER_MODULE, stage->module);
    uint64_t hash = module ? module->hash : 0;
    if (!module && identifier)
        hash = hash_bytes(0, identifier->pIdentifier, identifier->identifierSize);
    *module_id = module ? module->id : 0;
    free(inlined);
    const char *entry = stage->pName ? stage->pName : "";
    return hash_bytes(hash + hash_constants(stage->pSpecializationInfo), entry, strlen(entry));
}

static uint64_t hash_libraries(Device *device, const void *chain) {
    const VkPipelineLibraryCreateInfoKHR *linked =
        chain_find(chain, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    uint64_t hash = 0;
    for (uint32_t i = 0; linked && i < linked->libraryCount; i++) {
        const Kernel *library = STATE(device, PIPELINE, linked->pLibraries[i]);
        if (library) hash += library->hash;
    }
    return hash;
}

/* Returns the new kernel's id, or 0 if there was no memory for it. */
uint32_t add_kernel(Device *device, KernelSource source) {
    Kernel *kernel = allocate_essential(sizeof *kernel);
    if (!kernel) return 0;
    *kernel = (Kernel){new_object_id(), hash_libraries(device, source.chain), NULL,
                       source.rewritten.slot};
    VkPipelineShaderStageCreateInfo last = {0};
    uint32_t module_id = 0;
    for (uint32_t i = 0; i < source.stage_count; i++) {
        uint32_t stage_module_id;
        kernel->hash += hash_stage(device, &source.stages[i], &stage_module_id);
        if (last.stage == VK_SHADER_STAGE_FRAGMENT_BIT) continue;
        last = source.stages[i];
        module_id = stage_module_id;
    }
    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%.200s %08x", last.pName ? last.pName : "pipeline",
             (unsigned)(kernel->hash >> 32));
    kernel_set_label(kernel, label);

    VkSpecializationInfo constants = {0};
    if (last.pSpecializationInfo) constants = *last.pSpecializationInfo;
    const VkDebugUtilsObjectNameInfoEXT *module_name =
        chain_find(last.pNext, VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT);
    if (module_name && module_id && !last.module)
        CAPTURE(STREAM_NAME, NameRecord, .name_text = capture_text(module_name->pObjectName),
                .object = module_id);
    uint32_t id = kernel->id;
    CAPTURE(STREAM_KERNEL, KernelRecord, .hash = kernel->hash,
            .entry_text = capture_text(last.pName),
            .constant_map_blob = capture_blob(
                constants.pMapEntries, constants.mapEntryCount * sizeof *constants.pMapEntries),
            .constant_data_blob = capture_blob(constants.pData, constants.dataSize),
            .refusal_text = capture_text(source.rewritten.refusal), .id = id, .module = module_id,
            .rewrite = source.rewritten.outcome, .context = thread_context);
    keep_state(device, source.type, source.handle, kernel, kernel_free);
    return handle_find(device, source.type, source.handle) ? id : 0;
}
