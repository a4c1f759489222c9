/* A layer that goes just above lavapipe and makes it an odd device. In Python: tests/support/faults.py.

   With no setting it changes nothing, and only checks the rules in fault_rules.h, which validation
   misses. Each setting is an environment variable with the prefix FAULT_:
     QUEUES=1          two queues in family 0, a transfer-only family, and one without timestamps
     FLOW_FAMILY=1     with QUEUES, the second family is for optical flow alone
     HIDE=TEXT         hides the extensions with TEXT in their name; "query_reset" hides the feature
     REFUSE=NAME       after the program calls vkArmFaults, vkNAME runs out of memory,
                       from call REFUSE_FROM (1) on, REFUSE_COUNT times (for ever)
     DAWDLE=NAME       after that call, vkNAME sends the process SIGUSR1 and takes half a second
     LATE_COUNTS=1     no statistics query is available before the first vkWaitForFences
     DRIVER=ID         the VkDriverId that it claims
     LOSE_AT=N         work hangs from the Nth submit after that call, and the call LOSE_IN (WaitForFences
                       or QueueSubmit) then finds the device lost
     LOSE_AFTER_MS=N   after that call, a WaitForFences that lasts this long finds the device lost
     LOG=FOLDER        gets the files `labels` and `stamps`, and each shader module
   fault_clock.h has the clock's settings, fault_compiler.h the compiler's, and fault_memory.h the memory's. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include "vulkan.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REPEAT(i, count) for (uint32_t i = 0; i < (count); i++)
#define LOCKED(...) do { pthread_mutex_lock(&lock); __VA_ARGS__; pthread_mutex_unlock(&lock); } while (0)

/* Every device is lavapipe's, so one table of the functions below serves them all. */
static struct Hook {
    const char *name;
    PFN_vkVoidFunction own, *below;
} hooks[64];
static uint32_t hook_count;

#define HOOK(Result, Name, ...) \
    static PFN_vk##Name next_##Name; \
    static Result hook_##Name(__VA_ARGS__); \
    __attribute__((constructor)) static void add_##Name(void) { \
        hooks[hook_count++] = (struct Hook){"vk" #Name, (PFN_vkVoidFunction)hook_##Name, (void *)&next_##Name}; \
    } \
    static Result hook_##Name(__VA_ARGS__)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static PFN_vkGetInstanceProcAddr next_instance_proc;
static PFN_vkGetDeviceProcAddr next_device_proc;
static _Atomic bool armed, hung, lost, has_waited;
static VkDevice last_device;
static uint32_t submit_count;

static double number(const char *name, double fallback) {
    return getenv(name) ? strtod(getenv(name), NULL) : fallback;
}

static bool is_set(const char *name, const char *value) {
    return getenv(name) && !strcmp(getenv(name), value);
}

static FILE *open_log(const char *name) {
    char path[4096];
    if (!getenv("FAULT_LOG")) return NULL;
    snprintf(path, sizeof path, "%s/%s", getenv("FAULT_LOG"), name);
    return fopen(path, "a");
}

static bool refuses(const char *name) {
    static _Atomic uint32_t calls;
    if (armed && is_set("FAULT_DAWDLE", name)) kill(getpid(), SIGUSR1), usleep(500000);
    if (!armed || !is_set("FAULT_REFUSE", name)) return false;
    double past = ++calls - number("FAULT_REFUSE_FROM", 1);
    return past >= 0 && past < number("FAULT_REFUSE_COUNT", 1e9);
}
#define MAY_REFUSE(Name) if (refuses(#Name)) return VK_ERROR_OUT_OF_DEVICE_MEMORY

static void *find_in_chain(const void *chain, VkStructureType type) {
    const VkBaseInStructure *node = chain;
    while (node && node->sType != type) node = node->pNext;
    return (void *)node;
}

#include "fault_clock.h"
#include "fault_rules.h"
#include "fault_queues.h"
#include "fault_compiler.h"
#include "fault_memory.h"

HOOK(VkResult, EnumerateDeviceExtensionProperties, VkPhysicalDevice physical, const char *layer,
     uint32_t *count, VkExtensionProperties *out) {
    VkExtensionProperties all[512];
    uint32_t total = LENGTH(all), kept = 0;
    VkResult result = next_EnumerateDeviceExtensionProperties(physical, layer, &total, all);
    if (result != VK_SUCCESS) return result;
    REPEAT(i, total)
        if (!getenv("FAULT_HIDE") || !strstr(all[i].extensionName, getenv("FAULT_HIDE"))) all[kept++] = all[i];
    if (getenv("FAULT_STATISTICS")) all[kept++] = (VkExtensionProperties){STATISTICS_EXTENSION, 1};
    if (!out || *count > kept) *count = kept;
    if (out) memcpy(out, all, *count * sizeof *out);
    return *count < kept ? VK_INCOMPLETE : VK_SUCCESS;
}

HOOK(void, GetPhysicalDeviceFeatures2, VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *features) {
    next_GetPhysicalDeviceFeatures2(physical, features);
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR *compiler =
        find_in_chain(features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
    if (compiler && getenv("FAULT_STATISTICS")) compiler->pipelineExecutableInfo = VK_TRUE;
    VkPhysicalDeviceHostQueryResetFeatures *reset =
        find_in_chain(features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES);
    if (reset && is_set("FAULT_HIDE", "query_reset")) reset->hostQueryReset = VK_FALSE;
}

HOOK(VkResult, CreateShaderModule, VkDevice device, const VkShaderModuleCreateInfo *info,
     const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    static _Atomic uint32_t count;
    MAY_REFUSE(CreateShaderModule);
    char name[32];
    snprintf(name, sizeof name, "%u.spv", count++);
    FILE *log = open_log(name);
    if (log) fwrite(info->pCode, 1, info->codeSize, log), fclose(log);
    VkResult result = next_CreateShaderModule(device, info, allocator, module);
    keep_code_size(*module, info->codeSize);
    return result;
}

HOOK(void, CmdBeginDebugUtilsLabelEXT, VkCommandBuffer commands, const VkDebugUtilsLabelEXT *label) {
    FILE *log = open_log("labels");
    if (log) fprintf(log, "%s\n", label->pLabelName), fclose(log);
    next_CmdBeginDebugUtilsLabelEXT(commands, label);
}

HOOK(VkResult, CreateFence, VkDevice device, const VkFenceCreateInfo *info,
     const VkAllocationCallbacks *allocator, VkFence *fence) {
    MAY_REFUSE(CreateFence);
    return next_CreateFence(device, info, allocator, fence);
}

HOOK(VkResult, AllocateCommandBuffers, VkDevice device, const VkCommandBufferAllocateInfo *info,
     VkCommandBuffer *buffers) {
    MAY_REFUSE(AllocateCommandBuffers);
    return next_AllocateCommandBuffers(device, info, buffers);
}

/* Returns the host time at which the counter wraps. */
static int64_t arm_faults(void) {
    armed = true;
    return counter.wrap_ns;
}

static PFN_vkVoidFunction intercept(const char *name, PFN_vkVoidFunction below) {
    REPEAT(i, below ? hook_count : 0) {
        size_t length = strlen(hooks[i].name);
        if (strncmp(name, hooks[i].name, length)) continue;
        if (name[length] && strcmp(name + length, "KHR") && strcmp(name + length, "EXT")) continue;
        if (!*hooks[i].below) *hooks[i].below = below;
        return hooks[i].own;
    }
    return below;
}

static LoaderInfo *link_info(const void *chain, VkStructureType type) {
    LoaderInfo *info = find_in_chain(chain, type);
    return info->function == LAYER_LINK_INFO ? info : link_info(info->pNext, type);
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *instance) {
    LoaderInfo *loader = link_info(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    next_instance_proc = loader->instance_link->get_instance_proc;
    loader->instance_link = loader->instance_link->next;
    return ((PFN_vkCreateInstance)next_instance_proc(NULL, "vkCreateInstance"))(info, allocator, instance);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device) {
    LoaderInfo *loader = link_info(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    PFN_vkCreateDevice create = (void *)loader->device_link->get_instance_proc(NULL, "vkCreateDevice");
    next_device_proc = loader->device_link->get_device_proc;
    loader->device_link = loader->device_link->next;
    VkDeviceQueueCreateInfo one = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, 0, 1, &(float){1}};
    VkDeviceCreateInfo real = *info;
    real.queueCreateInfoCount = 1;
    real.pQueueCreateInfos = &one;
    VkResult result = create(physical, &real, allocator, device);
    last_device = *device;
    return result;
}

static PFN_vkVoidFunction device_proc(VkDevice device, const char *name) {
    if (!strcmp(name, "vkGetDeviceProcAddr")) return (PFN_vkVoidFunction)device_proc;
    if (!strcmp(name, "vkArmFaults")) return (PFN_vkVoidFunction)arm_faults;
    if (statistics_function(name)) return statistics_function(name);
    return intercept(name, next_device_proc(device, name));
}

static PFN_vkVoidFunction instance_proc(VkInstance instance, const char *name) {
    if (!strcmp(name, "vkGetInstanceProcAddr")) return (PFN_vkVoidFunction)instance_proc;
    if (!strcmp(name, "vkCreateInstance")) return (PFN_vkVoidFunction)create_instance;
    if (!strcmp(name, "vkCreateDevice")) return (PFN_vkVoidFunction)create_device;
    PFN_vkVoidFunction below = instance ? next_instance_proc(instance, name) : NULL;
    bool is_own = strstr(name, "PhysicalDevice") || strstr(name, "Enumerate") || strstr(name, "DebugUtils");
    return is_own ? intercept(name, below) : below;
}

__attribute__((visibility("default"))) VkResult vkNegotiateLoaderLayerInterfaceVersion(LayerInterface *interface) {
    interface->version = LAYER_INTERFACE_VERSION;
    interface->get_instance_proc = instance_proc;
    interface->get_device_proc = device_proc;
    interface->get_physical_device_proc = NULL;
    return VK_SUCCESS;
}
