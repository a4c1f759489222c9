/* Shader modules, pipelines and shader objects, and their rewritten versions. */
#pragma once
#include "device/device.h"

#define LABEL_BYTES 256

/* The bytes of a layout's push constants that may take a slot's address. */
typedef struct {
    VkPipelineLayout layout; /* the layer's own, with the same ranges */
    VkShaderStageFlags stages;
    uint32_t offset, end;
    bool added; /* by the layer; or else they are the program's */
} PushRoom;

/* How to push a slot's address to a rewritten kernel. All zero for any other. */
typedef struct {
    PushRoom room;
    uint32_t offsets[2]; /* of the address's low and high half */
    Probe probe;
    uint32_t row_words; /* of the counting probe's slot */
} SlotLayout;

typedef struct Label {
    struct Label *older;
    char text[];
} Label;
/* The stage that a pipeline is named after and described by, with its places in the capture. */
typedef struct {
    VkShaderStageFlagBits stage;
    uint32_t module_id;
    uint64_t entry_text, constant_map_blob, constant_data_blob;
} Lead;
typedef struct {
    uint32_t id;
    uint64_t hash;
    Label *label, *labels; /* the one in use, and the newest of all that it has had */
    SlotLayout slot;
    Lead lead;
    Device *device;
    VkShaderEXT stand_in; /* the rewritten shader object that is bound in its place */
} Kernel;

/* layouts.c */
PushRoom make_room(const Device *device, const VkPushConstantRange **ranges, uint32_t *count,
                   Scratch *scratch);
VkPipelineLayout layout_with_ranges(Device *device, const VkPushConstantRange *ranges,
                                    uint32_t count);

/* kernels.c, rewrite.c */
typedef struct {
    uint32_t id;
    uint64_t hash;
    size_t code_bytes; /* 0 unless shaders are timed */
    uint32_t code[];
} Module;
typedef struct {
    Rewrite outcome;
    const char *refusal;
    SlotLayout slot;
    VkShaderModule module; /* the layer's own, to destroy after the call */
    VkShaderEXT stand_in;
} Rewritten;
void kernel_set_label(Kernel *kernel, const char *text);
Rewritten rewrite_stage(Device *device, VkComputePipelineCreateInfo *info, Scratch *scratch);
Rewritten rewrite_shader(Device *device, const VkShaderCreateInfoEXT *info, PushRoom room,
                         Scratch *scratch);
Module *module_new(Device *device, const void *code, size_t bytes);
typedef struct {
    const void *chain;
    const VkPipelineShaderStageCreateInfo *stages;
    uint32_t stage_count;
    Rewritten rewritten;
} KernelSource;
Kernel *kernel_new(Device *device, KernelSource source); /* NULL if there is no memory for it */
void kernel_free(void *kernel);
/* Takes the kernel over. Returns its id, or 0 if it or the handle is null or could not be kept. */
uint32_t keep_kernel(Device *device, VkObjectType type, uint64_t handle, Kernel *kernel);
