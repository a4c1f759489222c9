/* Part of fault_layer.c: logs the commands that reach the driver to FAULT_LOG/calls, a line each.

   With FAULT_APART=1, push constants for other stages never reach the compute stage, as on NVK.
   With FAULT_COMPILE_MS=N, the device stands still for that long before the second dispatch that is
   recorded after vkArmFaults, as lavapipe does while it compiles a kernel. */
#include <stdarg.h>

static void log_call(const char *format, ...) {
    FILE *log = open_log("calls");
    if (!log) return;
    va_list values;
    va_start(values, format);
    vfprintf(log, format, values);
    va_end(values);
    fputc('\n', log);
    fclose(log);
}

#define BELOW(Name) ((PFN_vk##Name)next_device_proc(last_device, "vk" #Name))

static VkEvent reached, released;

static void *release_later(void *unused) {
    while (BELOW(GetEventStatus)(last_device, reached) != VK_EVENT_SET) usleep(1000);
    usleep(number("FAULT_COMPILE_MS", 0) * 1000);
    BELOW(SetEvent)(last_device, released);
    return unused;
}

static void stand_still(VkCommandBuffer commands) {
    VkEventCreateInfo info = {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
    BELOW(CreateEvent)(last_device, &info, NULL, &reached);
    BELOW(CreateEvent)(last_device, &info, NULL, &released);
    BELOW(CmdSetEvent)(commands, reached, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    BELOW(CmdWaitEvents)(commands, 1, &released, VK_PIPELINE_STAGE_HOST_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         0, NULL, 0, NULL, 0, NULL);
    pthread_create(&(pthread_t){0}, NULL, release_later, NULL);
}

HOOK(void, CmdSetEvent2, VkCommandBuffer commands, VkEvent event, const VkDependencyInfo *info) {
    log_call("event");
    next_CmdSetEvent2(commands, event, info);
}

HOOK(void, CmdDispatch, VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    static uint32_t count;
    if (armed && getenv("FAULT_COMPILE_MS") && ++count == 2) stand_still(commands);
    log_call("dispatch");
    next_CmdDispatch(commands, x, y, z);
}

HOOK(void, CmdPushConstants, VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
     uint32_t offset, uint32_t bytes, const void *values) {
    if (stages & VK_SHADER_STAGE_COMPUTE_BIT || !getenv("FAULT_APART"))
        next_CmdPushConstants(commands, layout, stages, offset, bytes, values);
}
