/* The program's own labels in command buffers. The layer below may lack these calls. */
#include "recording/buffer.h"

static void add_label_command(Buffer *buffer, Operation operation, uint32_t text_offset) {
    CommandRecord command = untimed_command(operation);
    command.size[0] = text_offset;
    add_command(buffer, command);
}

void hook_CmdBeginDebugUtilsLabelEXT(VkCommandBuffer handle, const VkDebugUtilsLabelEXT *label) {
    Buffer *buffer = find_buffer(handle);
    Recording *recording = buffer->recording;
    const char *text = label->pLabelName ? label->pLabelName : "";
    size_t bytes = strlen(text) + 1;
    buffer->state.open_labels++;
    if (recording && RESERVE(recording->label_texts, bytes)) {
        add_label_command(buffer, OPERATION_CmdBeginDebugUtilsLabelEXT,
                          recording->label_texts.count);
        memcpy(recording->label_texts.items + recording->label_texts.count, text, bytes);
        recording->label_texts.count += bytes;
    }
    if (buffer->device->next.CmdBeginDebugUtilsLabelEXT)
        buffer->device->next.CmdBeginDebugUtilsLabelEXT(handle, label);
}

void hook_CmdEndDebugUtilsLabelEXT(VkCommandBuffer handle) {
    Buffer *buffer = find_buffer(handle);
    add_label_command(buffer, OPERATION_CmdEndDebugUtilsLabelEXT, 0);
    /* Older Mesa drivers crash on a label that begins after one from another buffer has ended. */
    if (buffer->state.open_labels) buffer->state.open_labels--;
    else if (buffer->device->quirks & QUIRK_FRAGILE_LABELS) buffer->state.labels = false;
    if (buffer->device->next.CmdEndDebugUtilsLabelEXT) end_label(buffer);
}
