/* Asks the rewriter, in another process, for a version of a kernel that reads the clock. */
#include "kernels/kernels.h"

#define PATIENCE_S 5
#define MOST_REPLY_BYTES (256u << 20)

/* After one time-out no other pipeline waits. */
static bool rewriter_stuck;

/* Returns the reply's payload, followed by a zero byte, or NULL if no whole reply came. */
static void *ask(const Device *device, uint32_t offset, const char *entry, const void *code,
                 size_t code_bytes, RewriteReplyRecord *reply, Scratch *scratch) {
    if (LOAD(rewriter_stuck)) return NULL;
    RewriteRequestRecord request = {.push_offset = offset,
                                    .abilities = device->abilities,
                                    .entry_bytes = strlen(entry),
                                    .code_bytes = code_bytes};
    Connection connection;
    bool answered = connection_open(&connection, control->rewriter_socket, PATIENCE_S) &&
                    connection_send(&connection, &request, sizeof request) &&
                    connection_send(&connection, entry, request.entry_bytes) &&
                    connection_send(&connection, code, code_bytes) &&
                    connection_receive(&connection, reply, sizeof *reply) &&
                    reply->payload_bytes < MOST_REPLY_BYTES;
    void *payload = answered ? scratch_copy(scratch, NULL, 0, reply->payload_bytes + 1) : NULL;
    if (payload && !connection_receive(&connection, payload, reply->payload_bytes)) payload = NULL;
    if (connection.timed_out) STORE(rewriter_stuck, true);
    connection_close(&connection);
    return payload;
}

static Rewritten refused(Rewrite outcome) { return (Rewritten){.outcome = outcome}; }

/* Points `info`, which is the layer's copy, at rewritten code if there is any to be had. */
Rewritten rewrite_stage(Device *device, VkComputePipelineCreateInfo *info, Scratch *scratch) {
    if (!device->wants_shader_timing || !capture_running()) return refused(REWRITE_NOT_ASKED);
    if (!device->times_shaders || info->stage.stage != VK_SHADER_STAGE_COMPUTE_BIT)
        return refused(REWRITE_DEVICE_UNFIT);
    const SlotLayout *slot = STATE(device, PIPELINE_LAYOUT, info->layout);
    if (!slot) return refused(REWRITE_LAYOUT_FULL);

    VkShaderModuleCreateInfo own = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    const Module *module = STATE(device, SHADER_MODULE, info->stage.module);
    if (module) {
        own.pCode = module->code;
        own.codeSize = module->code_bytes;
    }
    VkShaderModuleCreateInfo *code =
        info->stage.module ? &own : chain_edit(&info->stage.pNext, own.sType, scratch);
    if (!code || !code->codeSize) return refused(REWRITE_NO_CODE);

    RewriteReplyRecord reply;
    void *payload =
        ask(device, slot->offset, info->stage.pName, code->pCode, code->codeSize, &reply, scratch);
    if (!payload) return refused(REWRITE_NO_ANSWER);
    if (!reply.rewritten) return (Rewritten){REWRITE_DECLINED, .refusal = payload};
    code->pCode = payload;
    code->codeSize = reply.payload_bytes;
    Rewritten rewritten = {REWRITE_DONE, .slot = *slot};
    if (!info->stage.module) return rewritten;
    if (device->next.CreateShaderModule(device->handle, code, NULL, &rewritten.module))
        return refused(REWRITE_DRIVER_REFUSED);
    info->stage.module = rewritten.module;
    return rewritten;
}
