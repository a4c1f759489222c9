/* Part of fault_layer.c: logs the commands that reach the driver to FAULT_LOG/calls, a line each.

   With FAULT_APART=1, push constants for other stages never reach the compute stage, as on NVK. */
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

HOOK(void, CmdDispatch, VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    log_call("dispatch");
    next_CmdDispatch(commands, x, y, z);
}

HOOK(void, CmdPushConstants, VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
     uint32_t offset, uint32_t bytes, const void *values) {
    if (stages & VK_SHADER_STAGE_COMPUTE_BIT || !getenv("FAULT_APART"))
        next_CmdPushConstants(commands, layout, stages, offset, bytes, values);
}
