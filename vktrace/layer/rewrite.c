/* Asks the rewriter, in another process, for a version of a kernel that reads the clock. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "layer.h"

#define PATIENCE_S 5
#define MOST_REPLY_BYTES (256u << 20)

/* After one time-out no other pipeline waits. */
static bool rewriter_stuck;

static bool transfer(int connection, void *data, size_t bytes, bool sending) {
    for (char *at = data; bytes;) {
        ssize_t moved =
            sending ? send(connection, at, bytes, MSG_NOSIGNAL) : recv(connection, at, bytes, 0);
        if (moved < 0 && errno == EINTR) continue;
        if (moved < 0 && errno == EAGAIN) STORE(rewriter_stuck, true);
        if (moved <= 0) return false;
        at += moved;
        bytes -= moved;
    }
    return true;
}

/* Returns the reply's payload, followed by a zero byte, or NULL if no whole reply came. */
static void *ask(const Device *device, uint32_t offset, const char *entry, const void *code,
                 size_t code_bytes, RewriteReplyRecord *reply, Scratch *scratch) {
    int connection = LOAD(rewriter_stuck) ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0) return NULL;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, control->rewriter_socket, sizeof address.sun_path - 1);
    RewriteRequestRecord request = {offset, device->abilities, strlen(entry), code_bytes};
    bool answered = *address.sun_path &&
                    !connect(connection, (struct sockaddr *)&address, sizeof address) &&
                    transfer(connection, &request, sizeof request, true) &&
                    transfer(connection, (void *)entry, request.entry_bytes, true) &&
                    transfer(connection, (void *)code, code_bytes, true) &&
                    transfer(connection, reply, sizeof *reply, false) &&
                    reply->payload_bytes < MOST_REPLY_BYTES;
    void *payload = answered ? scratch_copy(scratch, NULL, 0, reply->payload_bytes + 1) : NULL;
    if (payload && !transfer(connection, payload, reply->payload_bytes, false)) payload = NULL;
    close(connection);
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
