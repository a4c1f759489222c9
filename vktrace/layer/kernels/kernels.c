/* What the capture and the labels know of each shader module, pipeline and shader object. */
#include <stdio.h>

#include "kernels/kernels.h"

#define MOST_LABELS 64 /* of one kernel */

Module *module_new(Device *device, const void *code, size_t bytes) {
    size_t kept_bytes = device->times_shaders ? bytes : 0;
    Module *module = allocate(sizeof *module + kept_bytes);
    if (!module) return NULL;
    *module = (Module){new_object_id(), hash_bytes(0, code, bytes), kept_bytes};
    if (kept_bytes) memcpy(module->code, code, kept_bytes);
    CAPTURE(STREAM_MODULE, ModuleRecord, .code_blob = capture_blob(code, bytes), .id = module->id);
    return module;
}

static void module_free(void *state) {
    Module *module = state;
    if (module) capture_destruction(module->id);
    free(module);
}

VkResult hook_CreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    VkResult result = device->next.CreateShaderModule(handle, info, allocator, module);
    record_call(OPERATION_CreateShaderModule, start_ns, result, 0, 0);
    if (result == VK_SUCCESS)
        keep_state(device, VK_OBJECT_TYPE_SHADER_MODULE, KEY(*module),
                   module_new(device, info->pCode, info->codeSize), module_free);
    return result;
}

void hook_DestroyShaderModule(VkDevice handle, VkShaderModule module,
                              const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, SHADER_MODULE, module);
    device->next.DestroyShaderModule(handle, module, allocator);
}

/* Another thread may be reading an old label, so each lives as long as the kernel, and a kernel
   that is renamed for ever goes back to its first. So does an empty text: the layer made that one
   up. Only other tools see these labels; the trace takes its names from the capture. */
void kernel_set_label(Kernel *kernel, const char *text) {
    size_t bytes = strnlen(text, LABEL_BYTES - 1), count = 0;
    while (bytes && (text[bytes] & 0xC0) == 0x80) bytes--; /* cut between UTF-8 characters */
    Label *label = NULL;
    for (Label *older = kernel->labels; older; older = older->older, count++) {
        label = older;
        if (!strncmp(label->text, text, bytes) && !label->text[bytes]) {
            STORE(kernel->label, label);
            return;
        }
    }
    if (bytes && count < MOST_LABELS) {
        if (!(label = allocate(sizeof *label + bytes + 1))) return;
        label->older = kernel->labels;
        memcpy(label->text, text, bytes);
        kernel->labels = label;
    }
    STORE(kernel->label, label);
}

static void destroy_stand_in(const Device *device, VkShaderEXT stand_in) {
    if (stand_in) device->next.DestroyShaderEXT(device->handle, stand_in, NULL);
}

void kernel_free(void *state) {
    Kernel *kernel = state;
    if (!kernel) return;
    capture_destruction(kernel->id);
    destroy_stand_in(kernel->device, kernel->stand_in);
    for (Label *label = kernel->labels, *older; label; label = older) {
        older = label->older;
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

typedef struct {
    uint64_t hash;
    uint32_t module_id; /* 0 if its code is not known */
    Module *inlined;    /* if its code came with it. The caller frees this. */
} StageFacts;

static StageFacts examine_stage(Device *device, const VkPipelineShaderStageCreateInfo *stage) {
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
    const char *entry = stage->pName ? stage->pName : "";
    hash = hash_bytes(hash + hash_constants(stage->pSpecializationInfo), entry, strlen(entry));
    return (StageFacts){hash, module ? module->id : 0, inlined};
}

/* The fragment shader stands for a graphics pipeline, and the first ray generation shader for a
   ray-tracing one. Failing those, the last stage does. */
static bool is_final(VkShaderStageFlagBits stage) {
    return stage == VK_SHADER_STAGE_FRAGMENT_BIT || stage == VK_SHADER_STAGE_RAYGEN_BIT_KHR;
}

static void link_libraries(Device *device, const void *chain, Kernel *kernel) {
    const VkPipelineLibraryCreateInfoKHR *linked =
        chain_find(chain, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR);
    for (uint32_t i = 0; linked && i < linked->libraryCount; i++) {
        const Kernel *library = STATE(device, PIPELINE, linked->pLibraries[i]);
        if (!library) continue;
        kernel->hash += library->hash;
        if (library->lead.stage && !is_final(kernel->lead.stage)) kernel->lead = library->lead;
    }
}

static Lead capture_lead(const VkPipelineShaderStageCreateInfo *stage, uint32_t module_id) {
    const VkDebugUtilsObjectNameInfoEXT *module_name =
        chain_find(stage->pNext, VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT);
    if (module_name && module_id && !stage->module)
        CAPTURE(STREAM_NAME, NameRecord, .name_text = capture_text(module_name->pObjectName),
                .object = module_id);
    VkSpecializationInfo constants = {0};
    if (stage->pSpecializationInfo) constants = *stage->pSpecializationInfo;
    Lead lead = {.stage = stage->stage, .module_id = module_id};
    lock(&capture_lock);
    if (capture_running()) {
        lead.entry_text = capture_text(stage->pName);
        lead.constant_map_blob = capture_blob(
            constants.pMapEntries, constants.mapEntryCount * sizeof *constants.pMapEntries);
        lead.constant_data_blob = capture_blob(constants.pData, constants.dataSize);
    }
    unlock(&capture_lock);
    return lead;
}

Kernel *kernel_new(Device *device, KernelSource source) {
    Kernel *kernel = allocate_essential(sizeof *kernel);
    if (!kernel) {
        destroy_stand_in(device, source.rewritten.stand_in);
        return NULL;
    }
    *kernel = (Kernel){.id = new_object_id(),
                       .slot = source.rewritten.slot,
                       .device = device,
                       .stand_in = source.rewritten.stand_in};
    const VkPipelineShaderStageCreateInfo *leader = NULL;
    StageFacts of_leader = {0};
    for (uint32_t i = 0; i < source.stage_count; i++) {
        StageFacts facts = examine_stage(device, &source.stages[i]);
        kernel->hash += facts.hash;
        bool leads = !leader || !is_final(leader->stage);
        module_free(leads ? of_leader.inlined : facts.inlined);
        if (!leads) continue;
        leader = &source.stages[i];
        of_leader = facts;
    }
    if (leader) kernel->lead = capture_lead(leader, of_leader.module_id);
    link_libraries(device, source.chain, kernel);

    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%.200s %08x",
             leader && leader->pName ? leader->pName : "pipeline", (unsigned)(kernel->hash >> 32));
    kernel_set_label(kernel, label);
    const Lead *lead = &kernel->lead;
    CAPTURE(STREAM_KERNEL, KernelRecord, .hash = kernel->hash, .entry_text = lead->entry_text,
            .constant_map_blob = lead->constant_map_blob,
            .constant_data_blob = lead->constant_data_blob,
            .refusal_text = capture_text(source.rewritten.refusal), .id = kernel->id,
            .module = lead->module_id, .rewrite = source.rewritten.outcome,
            .context = thread_context);
    module_free(of_leader.inlined);
    return kernel;
}

uint32_t keep_kernel(Device *device, VkObjectType type, uint64_t handle, Kernel *kernel) {
    uint32_t id = kernel ? kernel->id : 0;
    if (id && handle && handle_add(device, type, handle, kernel, kernel_free)) return id;
    kernel_free(kernel);
    return 0;
}
