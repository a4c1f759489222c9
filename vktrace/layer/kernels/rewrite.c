/* Asks the rewriter, in another process, for a version of a kernel that times or counts. */
#include "kernels/kernels.h"

#define PATIENCE_S 5
#define MOST_REPLY_BYTES (256u << 20)

/* After one time-out no other pipeline waits. */
static bool rewriter_stuck;

/* Returns the reply's payload, followed by a zero byte, or NULL if no whole reply came. */
static void *ask(const Device *device, SlotLayout slot, const char *entry, const void *code,
                 size_t code_bytes, RewriteReplyRecord *reply, Scratch *scratch) {
    if (LOAD(rewriter_stuck)) return NULL;
    RewriteRequestRecord request = {.room_offset = slot.room.offset,
                                    .room_end = slot.room.end,
                                    .room_added = slot.room.added,
                                    .probe = slot.probe,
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

/* A CPU's threads each begin at their own part of the grid. */
static Probe choose_probe(const Device *device, bool has_base) {
    if (device->abilities & ABILITY_COUNTING) return PROBE_COUNTING;
    Probe probe = LOAD(control->timing) == TIMING_MODE_SHADER ? PROBE_WORKGROUPS : PROBE_LEAN;
    return has_base || device->on_cpu ? probe | PROBE_ANY_ORDER : probe;
}

typedef struct {
    VkShaderStageFlagBits stage;
    const char *entry;
    PushRoom room;
    bool has_base; /* its dispatches may begin at any workgroup */
} Original;

/* A module's capabilities come first, after its header. */
static bool has_unsized_arrays(const VkShaderModuleCreateInfo *code) {
    enum { HEADER_WORDS = 5, OP_CAPABILITY = 2 << 16 | 17, RUNTIME_DESCRIPTOR_ARRAY = 5302 };
    const uint32_t *words = code->pCode;
    size_t count = code->codeSize / sizeof *words;
    for (size_t at = HEADER_WORDS; at + 1 < count && words[at] == OP_CAPABILITY; at += 2)
        if (words[at + 1] == RUNTIME_DESCRIPTOR_ARRAY) return true;
    return false;
}

/* Points `code`, which is the layer's own and may be NULL, at the rewritten SPIR-V. */
static Rewritten rewrite(Device *device, Original original, VkShaderModuleCreateInfo *code,
                         Scratch *scratch) {
    if (!capture_running()) return refused(REWRITE_NOT_ASKED);
    if (!device->times_shaders) return refused(device->rewrite);
    if (original.stage != VK_SHADER_STAGE_COMPUTE_BIT) return refused(REWRITE_DEVICE_UNFIT);
    if (!original.room.layout) return refused(REWRITE_LAYOUT_FULL);
    if (!code || !code->codeSize) return refused(REWRITE_NO_CODE);
    /* FFmpeg's kernels happen to work on such a driver, and crash it after the least change. */
    if (device->quirks & QUIRK_FRAGILE_ARRAYS && has_unsized_arrays(code))
        return (Rewritten){REWRITE_DECLINED,
                           .refusal =
                               "the driver lacks the unsized descriptor arrays that it uses"};

    SlotLayout slot = {original.room, .probe = choose_probe(device, original.has_base)};
    RewriteReplyRecord reply;
    void *payload = ask(device, slot, original.entry, code->pCode, code->codeSize, &reply, scratch);
    if (!payload) return refused(REWRITE_NO_ANSWER);
    if (!reply.rewritten) return (Rewritten){REWRITE_DECLINED, .refusal = payload};
    code->pCode = payload;
    code->codeSize = reply.payload_bytes;
    slot.row_words = reply.row_words;
    memcpy(slot.offsets, reply.address_offsets, sizeof slot.offsets);
    return (Rewritten){REWRITE_DONE, .slot = slot};
}

/* Points `info`, which is the layer's copy, at rewritten code if there is any to be had. */
Rewritten rewrite_stage(Device *device, VkComputePipelineCreateInfo *info, Scratch *scratch) {
    const PushRoom *room = STATE(device, PIPELINE_LAYOUT, info->layout);
    const VkPipelineCreateFlags2CreateInfo *wide =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO);
    Original original = {info->stage.stage, info->stage.pName, room ? *room : (PushRoom){0},
                         (wide ? wide->flags : info->flags) & VK_PIPELINE_CREATE_DISPATCH_BASE_BIT};
    VkShaderModuleCreateInfo own = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    const Module *module = STATE(device, SHADER_MODULE, info->stage.module);
    if (module) {
        own.pCode = module->code;
        own.codeSize = module->code_bytes;
    }
    VkShaderModuleCreateInfo *code =
        info->stage.module ? &own : chain_edit(&info->stage.pNext, own.sType, scratch);
    Rewritten rewritten = rewrite(device, original, code, scratch);
    if (rewritten.outcome != REWRITE_DONE || !info->stage.module) return rewritten;
    if (device->next.CreateShaderModule(device->handle, code, NULL, &rewritten.module))
        return refused(REWRITE_DRIVER_REFUSED);
    info->stage.module = rewritten.module;
    return rewritten;
}

/* The program keeps a shader object of its own code, since it may save that one's binary for a run
   in which nobody pushes an address. A rewritten one stands in for it. `info` has `room` in it. */
Rewritten rewrite_shader(Device *device, const VkShaderCreateInfoEXT *info, PushRoom room,
                         Scratch *scratch) {
    if (info->stage != VK_SHADER_STAGE_COMPUTE_BIT) return refused(REWRITE_NOT_ASKED);
    if (room.stages)
        room.layout =
            layout_with_ranges(device, info->pPushConstantRanges, info->pushConstantRangeCount);
    Original original = {info->stage, info->pName, room,
                         info->flags & VK_SHADER_CREATE_DISPATCH_BASE_BIT_EXT};
    VkShaderModuleCreateInfo code = {.codeSize = info->codeSize, .pCode = info->pCode};
    bool is_spirv = info->codeType == VK_SHADER_CODE_TYPE_SPIRV_EXT;
    Rewritten rewritten = rewrite(device, original, is_spirv ? &code : NULL, scratch);
    if (rewritten.outcome != REWRITE_DONE) return rewritten;
    VkShaderCreateInfoEXT changed = *info;
    changed.pCode = code.pCode;
    changed.codeSize = code.codeSize;
    if (device->next.CreateShadersEXT(device->handle, 1, &changed, NULL, &rewritten.stand_in))
        return refused(REWRITE_DRIVER_REFUSED);
    return rewritten;
}
