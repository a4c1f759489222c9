/* The program's own labels and object names. The layer below may lack any of these calls. */
#include "layer.h"

static void add_label_command(Buffer *buffer, Operation operation, uint32_t text_offset) {
    add_command(buffer,
                (CommandRecord){operation, .begin_stamp = NO_INDEX, .end_stamp = NO_INDEX,
                                .statistic = NO_INDEX, .slot = NO_INDEX, .size = {text_offset}});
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
    else if (buffer->device->fragile_labels) buffer->state.labels = false;
    if (buffer->device->next.CmdEndDebugUtilsLabelEXT) end_label(buffer);
}

/* Ends a label if given none. The lock is for llama.cpp, whose threads may label one queue at
   once, and only because vktrace asked it for names. Mesa would crash. */
static void label_queue(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    Device *device = find_device(handle);
    Queue *queue = STATE(device, QUEUE, handle);
    if (queue) pthread_mutex_lock(&queue->submit_lock);
    if (queue && tracing_at(now_ns()))
        CAPTURE(STREAM_QUEUE_LABEL, QueueLabelRecord, LOAD(queue->submitted_serial) + 1,
                capture_text(label ? label->pLabelName : NULL), queue->id, label != NULL);
    if (label && device->next.QueueBeginDebugUtilsLabelEXT)
        device->next.QueueBeginDebugUtilsLabelEXT(handle, label);
    if (!label && device->next.QueueEndDebugUtilsLabelEXT)
        device->next.QueueEndDebugUtilsLabelEXT(handle);
    if (queue) pthread_mutex_unlock(&queue->submit_lock);
}

void hook_QueueBeginDebugUtilsLabelEXT(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    label_queue(handle, label);
}

void hook_QueueEndDebugUtilsLabelEXT(VkQueue handle) { label_queue(handle, NULL); }

/* Returns the id under which the capture knows the object, or 0. */
static uint32_t name_object(Device *device, VkObjectType type, uint64_t key, const char *name) {
    void *state = handle_find(type == VK_OBJECT_TYPE_COMMAND_BUFFER ? NULL : device, type, key);
    if (!state) return 0;
    switch (type) {
    case VK_OBJECT_TYPE_QUEUE: return ((Queue *)state)->id;
    case VK_OBJECT_TYPE_SHADER_MODULE: return ((Module *)state)->id;
    case VK_OBJECT_TYPE_PIPELINE:
    case VK_OBJECT_TYPE_SHADER_EXT: kernel_set_label(state, name); return ((Kernel *)state)->id;
    case VK_OBJECT_TYPE_COMMAND_BUFFER: {
        /* These may be renamed for every submission, so the name is written only with one. */
        Buffer *buffer = state;
        pthread_mutex_lock(&device->lock);
        free(buffer->name);
        buffer->name = strdup(name);
        pthread_mutex_unlock(&device->lock);
        return 0;
    }
    default: return 0;
    }
}

VkResult hook_SetDebugUtilsObjectNameEXT(VkDevice handle,
                                         const VkDebugUtilsObjectNameInfoEXT *info) {
    Device *device = find_device(handle);
    const char *name = info->pObjectName ? info->pObjectName : "";
    uint32_t id = name_object(device, info->objectType, info->objectHandle, name);
    if (id && *name) CAPTURE(STREAM_NAME, NameRecord, capture_text(name), id);
    if (!device->next.SetDebugUtilsObjectNameEXT) return VK_SUCCESS;
    return device->next.SetDebugUtilsObjectNameEXT(handle, info);
}
