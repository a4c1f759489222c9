/* Enables the extensions and features that tracing can use, where the device has them. */
#include "device/device.h"

typedef struct {
    Ability ability;
    const char *extension; /* NULL for a member of VkPhysicalDeviceFeatures */
    VkStructureType type;  /* of its feature structure, if it has one */
    size_t offset;
    size_t offset_in_1_2; /* in VkPhysicalDeviceVulkan12Features, if it was promoted there */
} Feature;

/* FEATURES and SHADER_TIMING, from vktrace/layer/abilities.py. */
#include "abilities.inc"
#define SLOT_NEEDS (SHADER_TIMING & ~ABILITY_SHADER_CLOCK)

typedef struct {
    Device *device;
    VkDeviceCreateInfo *info;
    Scratch *scratch;
    const char **enabled;
    VkExtensionProperties *offered;
    uint32_t offered_count;
} Request;

static VkBool32 *member(const void *structure, size_t offset) {
    return (VkBool32 *)((char *)structure + offset);
}

static bool is_enabled(const VkDeviceCreateInfo *info, const char *extension) {
    return has_name(info->ppEnabledExtensionNames, info->enabledExtensionCount, extension);
}

static bool is_offered(const Request *request, const char *extension) {
    for (uint32_t i = 0; i < request->offered_count; i++)
        if (!strcmp(request->offered[i].extensionName, extension)) return true;
    return false;
}

static void enable_extension(Request *request, const char *extension) {
    if (!is_enabled(request->info, extension))
        request->enabled[request->info->enabledExtensionCount++] = extension;
}

/* Sets a member of a structure in the program's chain, on a copy if it must change. */
static bool set_in_chain(Request *request, VkStructureType type, size_t offset) {
    if (*member(chain_find(request->info->pNext, type), offset)) return true;
    void *copy = chain_edit(&request->info->pNext, type, request->scratch);
    if (copy) *member(copy, offset) = VK_TRUE;
    return copy;
}

static bool enable_core_feature(Request *request, size_t offset) {
    VkPhysicalDeviceFeatures offered;
    request->device->instance->next.GetPhysicalDeviceFeatures(request->device->physical, &offered);
    if (!*member(&offered, offset)) return false;
    VkStructureType features2 = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    if (chain_find(request->info->pNext, features2))
        return set_in_chain(request, features2,
                            offsetof(VkPhysicalDeviceFeatures2, features) + offset);
    const VkPhysicalDeviceFeatures *own = request->info->pEnabledFeatures;
    void *copy = scratch_copy(request->scratch, own, own ? sizeof *own : 0, sizeof *own);
    if (!copy) return false;
    *member(copy, offset) = VK_TRUE;
    request->info->pEnabledFeatures = copy;
    return true;
}

static bool enable_chained_feature(Request *request, const Feature *feature) {
    size_t bytes = structure_size(feature->type);
    VkBaseInStructure *fresh = scratch_copy(request->scratch, NULL, 0, bytes);
    if (!fresh) return false;
    fresh->sType = feature->type;
    VkPhysicalDeviceFeatures2 offered = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                         .pNext = fresh};
    request->device->instance->next.GetPhysicalDeviceFeatures2(request->device->physical, &offered);
    if (!*member(fresh, feature->offset)) return false;

    VkStructureType gathered = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    if (feature->offset_in_1_2 && chain_find(request->info->pNext, gathered))
        return set_in_chain(request, gathered, feature->offset_in_1_2);
    if (chain_find(request->info->pNext, feature->type))
        return set_in_chain(request, feature->type, feature->offset);
    memset(fresh, 0, bytes);
    *fresh = (VkBaseInStructure){feature->type, request->info->pNext};
    *member(fresh, feature->offset) = VK_TRUE;
    request->info->pNext = fresh;
    return true;
}

static bool enable_feature(Request *request, const Feature *feature) {
    if (!feature->extension) return enable_core_feature(request, feature->offset);
    bool in_core = feature->offset_in_1_2 && request->device->api_version >= VK_API_VERSION_1_2;
    if (!request->device->instance->has_properties2) return false;
    if (!in_core && !is_offered(request, feature->extension)) return false;
    if (feature->type && !enable_chained_feature(request, feature)) return false;
    if (!in_core) enable_extension(request, feature->extension);
    return true;
}

/* The loader aborts on a spelling that the driver lacks, so each goes with its extension. */
static bool enable_calibration(Request *request, const char *extension, const char *function) {
    Device *device = request->device;
    if (!device->instance->has_properties2 || !is_offered(request, extension)) return false;
    PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsKHR list_domains =
        (void *)device->instance->get_proc(device->instance->handle, function);
    VkTimeDomainKHR domains[16];
    uint32_t count = LENGTH(domains);
    if (!list_domains || list_domains(device->physical, &count, domains) < 0) return false;
    bool has_device_clock = false;
    for (uint32_t i = 0; i < count; i++) {
        has_device_clock |= domains[i] == VK_TIME_DOMAIN_DEVICE_KHR;
        device->has_host_clock |= domains[i] == HOST_TIME_DOMAIN;
    }
    if (has_device_clock) enable_extension(request, extension);
    return has_device_clock;
}

uint32_t wanted_abilities(void) {
    uint32_t wanted = ABILITY_CALIBRATION | ABILITY_HOST_RESET;
    if (LOAD(control->counters))
        wanted |= ABILITY_PIPELINE_STATISTICS | ABILITY_COMPILER_STATISTICS | ABILITY_MEMORY_BUDGET;
    TimingMode timing = LOAD(control->timing);
    if (LOAD(control->inspect))
        wanted |= SLOT_NEEDS | ABILITY_COUNTING | ABILITY_COMPILER_STATISTICS;
    else if (rewrites_shaders(timing)) wanted |= SHADER_TIMING | ABILITY_UNIT_ID;
    return capture_running() ? wanted : 0;
}

static bool allows_rewriting(const Device *device, const VkDeviceCreateInfo *info) {
    static const char *const CONFLICTS[] = {
        /* A rewritten kernel could run without the layer seeing it bound, with a stray address. */
        "VK_AMDX_shader_enqueue",
        "VK_EXT_device_generated_commands",
        "VK_EXT_shader_module_identifier",
        "VK_KHR_pipeline_binary",
        "VK_NV_command_buffer_inheritance",
        "VK_NV_device_generated_commands_compute",
        /* Some layouts and shaders may have no push constants, and a push unbinds the heaps. */
        "VK_ARM_data_graph",
        "VK_EXT_descriptor_heap",
        /* A command may bring its own layout, which would lack the added bytes. */
        "VK_NV_per_stage_descriptor_set",
        /* It cannot be enabled together with the feature that slots need. */
        "VK_EXT_buffer_device_address",
    };
    for (size_t i = 0; i < LENGTH(CONFLICTS); i++)
        if (is_enabled(info, CONFLICTS[i])) return false;
    return device->has_vulkan_1_1 && !device->grouped;
}

static uint32_t slot_needs(const VkDeviceCreateInfo *info) {
    const VkPhysicalDeviceVulkan12Features *gathered =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    const VkPhysicalDeviceVulkanMemoryModelFeatures *own =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
    bool memory_model =
        (gathered && gathered->vulkanMemoryModel) || (own && own->vulkanMemoryModel);
    return SLOT_NEEDS | (memory_model ? ABILITY_DEVICE_SCOPE : 0);
}

bool can_time_shaders(const Device *device, const VkDeviceCreateInfo *info) {
    uint32_t needs = slot_needs(info) | ABILITY_SHADER_CLOCK;
    return !(needs & ~device->abilities) && allows_rewriting(device, info);
}

static bool can_combine_lanes(const Device *device) {
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &subgroups};
    device->instance->next.GetPhysicalDeviceProperties2(device->physical, &all);
    VkSubgroupFeatureFlags needs =
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT;
    return (subgroups.supportedOperations & needs) == needs;
}

/* These serve the layer itself, so a trace says nothing of a device that lacks them. */
static uint32_t helpful_abilities(const Device *device, const VkDeviceCreateInfo *info) {
    bool has_conditions = is_enabled(info, VK_EXT_CONDITIONAL_RENDERING_EXTENSION_NAME);
    return (has_conditions ? ABILITY_PIPELINE_STATISTICS : 0) |
           (device->on_cpu && device->has_vulkan_1_1 ? ABILITY_HOST_MEMORY : 0);
}

/* Changes `info`, which is the layer's copy, and returns the abilities that it now enables. */
uint32_t add_abilities(Device *device, VkDeviceCreateInfo *info, Scratch *scratch) {
    uint32_t wanted = wanted_abilities(), added = 0;
    if (wanted) wanted |= helpful_abilities(device, info);
    if (!allows_rewriting(device, info)) wanted &= ~(SHADER_TIMING | ABILITY_UNIT_ID);
    if (wanted & SLOT_NEEDS) wanted |= slot_needs(info);
    Request request = {device, info, .scratch = scratch};
    PFN_vkEnumerateDeviceExtensionProperties list =
        device->instance->next.EnumerateDeviceExtensionProperties;
    if (!wanted || list(device->physical, NULL, &request.offered_count, NULL) < 0) return 0;
    request.offered =
        scratch_copy(scratch, NULL, 0, request.offered_count * sizeof *request.offered);
    request.enabled = scratch_copy(scratch, info->ppEnabledExtensionNames,
                                   info->enabledExtensionCount * sizeof(char *),
                                   (LENGTH(FEATURES) + 1) * sizeof(char *));
    if (!request.offered || !request.enabled) return 0;
    if (list(device->physical, NULL, &request.offered_count, request.offered) < 0) return 0;
    info->ppEnabledExtensionNames = request.enabled;

    if (enable_calibration(&request, "VK_KHR_calibrated_timestamps",
                           "vkGetPhysicalDeviceCalibrateableTimeDomainsKHR") ||
        enable_calibration(&request, "VK_EXT_calibrated_timestamps",
                           "vkGetPhysicalDeviceCalibrateableTimeDomainsEXT"))
        added |= ABILITY_CALIBRATION;
    for (const Feature *feature = FEATURES; feature < FEATURES + LENGTH(FEATURES); feature++)
        if (wanted & feature->ability && enable_feature(&request, feature))
            added |= feature->ability;
    if (wanted & ABILITY_COUNTING && !(slot_needs(info) & ~added) && can_combine_lanes(device))
        added |= ABILITY_COUNTING;
    return added;
}
