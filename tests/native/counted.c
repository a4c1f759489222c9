/* Runs kernels whose work is known, for tests of --inspect. */
#include "images.h"

#define BUFFER_WORDS (1 << 18)
#define COMPUTE VK_SHADER_STAGE_COMPUTE_BIT
#define STORAGE VK_DESCRIPTOR_TYPE_STORAGE_BUFFER

typedef struct {
    VkPipelineLayout layout;
    VkDescriptorSet set;
    uint32_t *words; /* of three buffers, one after the other */
    VkDeviceAddress addresses[3];
} Resources;

/* LEVEL 1 adds halves, integer dot products and cooperative matrices, and 2 NVIDIA's tensors. */
static Rig *open_level(long level) {
    void *tensors = INFO(VkPhysicalDeviceCooperativeMatrix2FeaturesNV, PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV,
        .cooperativeMatrixWorkgroupScope = VK_TRUE, .cooperativeMatrixFlexibleDimensions = VK_TRUE,
        .cooperativeMatrixTensorAddressing = VK_TRUE, .cooperativeMatrixBlockLoads = VK_TRUE);
    void *newer = INFO(VkPhysicalDeviceCooperativeMatrixFeaturesKHR, PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        level > 1 ? tensors : NULL, .cooperativeMatrix = VK_TRUE);
    newer = INFO(VkPhysicalDeviceShaderFloat16Int8Features, PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, newer, .shaderFloat16 = VK_TRUE);
    newer = INFO(VkPhysicalDevice16BitStorageFeatures, PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, newer, .storageBuffer16BitAccess = VK_TRUE);
    newer = INFO(VkPhysicalDeviceVulkanMemoryModelFeatures, PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, newer, .vulkanMemoryModel = VK_TRUE);
    newer = INFO(VkPhysicalDeviceShaderIntegerDotProductFeatures, PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, newer, .shaderIntegerDotProduct = VK_TRUE);
    return rig_open((Options){.labels = true, .features = &(VkPhysicalDeviceFeatures){.shaderFloat64 = VK_TRUE},
        .extensions = {level > 0 ? "VK_KHR_cooperative_matrix" : NULL, level > 1 ? "VK_NV_cooperative_matrix2" : NULL},
        .chain = INFO(VkPhysicalDeviceBufferDeviceAddressFeatures, PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
                      level ? newer : NULL, .bufferDeviceAddress = VK_TRUE)});
}

static VkBuffer addressed_buffer(Rig *rig, Resources *resources) {
    VkBuffer buffer;
    CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 3 * BUFFER_WORDS * 4,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT), NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(rig->device, buffer, &needs);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
        INFO(VkMemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT), needs.size,
        memory_type(rig, needs.memoryTypeBits, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)), NULL, &memory));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_BUFFER, buffer);
    CHECK(vkBindBufferMemory(rig->device, buffer, memory, 0));
    CHECK(vkMapMemory(rig->device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&resources->words));
    VkDeviceAddress first = vkGetBufferDeviceAddress(rig->device, INFO(VkBufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer));
    REPEAT(i, 3) resources->addresses[i] = first + i * BUFFER_WORDS * 4;
    return buffer;
}

static VkImageView storage_view(Rig *rig) {
    VkImage image = bare_image(rig, RGBA, VK_SAMPLE_COUNT_1_BIT, VK_IMAGE_USAGE_STORAGE_BIT);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL,
        0, NULL, 1, INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .newLayout = GENERAL, .image = image,
                         .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT, .subresourceRange = whole(COLOUR)));
    VkImageSubresourceRange range = whole(COLOUR);
    vkCmdClearColorImage(commands, image, GENERAL, &(VkClearColorValue){{1, 0, 1, 0}}, 1, &range);
    barrier(commands);
    end(commands);
    run(rig, rig->queues, commands);
    VkImageView view;
    CHECK(vkCreateImageView(rig->device, INFO(VkImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = image,
        .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY, .format = RGBA, .subresourceRange = range), NULL, &view));
    rig_own(rig, VK_OBJECT_TYPE_IMAGE_VIEW, view);
    return view;
}

/* Bindings 0 to 2 are the buffers, 3 is an image, and 4 is an array of the first two buffers. */
static Resources new_resources(Rig *rig) {
    Resources resources;
    VkBuffer buffer = addressed_buffer(rig, &resources);
    VkDescriptorBufferInfo parts[3];
    REPEAT(i, 3) parts[i] = (VkDescriptorBufferInfo){buffer, i * BUFFER_WORDS * 4, BUFFER_WORDS * 4};
    VkDescriptorSetLayoutBinding bindings[] = {{0, STORAGE, 1, COMPUTE, NULL}, {1, STORAGE, 1, COMPUTE, NULL},
        {2, STORAGE, 1, COMPUTE, NULL}, {3, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1, COMPUTE, NULL}, {4, STORAGE, 2, COMPUTE, NULL}};
    VkDescriptorSetLayout set_layout;
    CHECK(vkCreateDescriptorSetLayout(rig->device, INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = LENGTH(bindings), .pBindings = bindings), NULL, &set_layout));
    rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_SET_LAYOUT, set_layout);
    CHECK(vkCreatePipelineLayout(rig->device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
        .pSetLayouts = &set_layout, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){COMPUTE, 0, sizeof resources.addresses}), NULL, &resources.layout));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE_LAYOUT, resources.layout);
    VkDescriptorPoolSize sizes[] = {{STORAGE, 5}, {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1}};
    VkDescriptorPool pool;
    CHECK(vkCreateDescriptorPool(rig->device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1,
        .poolSizeCount = LENGTH(sizes), .pPoolSizes = sizes), NULL, &pool));
    rig_own(rig, VK_OBJECT_TYPE_DESCRIPTOR_POOL, pool);
    CHECK(vkAllocateDescriptorSets(rig->device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = pool, .descriptorSetCount = 1, .pSetLayouts = &set_layout), &resources.set));
    VkDescriptorImageInfo image = {.imageView = storage_view(rig), .imageLayout = GENERAL};
    REPEAT(i, LENGTH(bindings))
        vkUpdateDescriptorSets(rig->device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = resources.set,
            .dstBinding = i, .descriptorCount = bindings[i].descriptorCount, .descriptorType = bindings[i].descriptorType,
            .pImageInfo = &image, .pBufferInfo = &parts[i < 3 ? i : 0]), 0, NULL);
    return resources;
}

static VkPipeline load_kernel(Rig *rig, const char *name, VkPipelineLayout layout, uint32_t constant) {
    static uint32_t code[1 << 18];
    FILE *file = fopen(name, "rb");
    REQUIRE(file);
    size_t bytes = fread(code, 1, sizeof code, file);
    fclose(file);
    VkShaderModule module;
    CHECK(vkCreateShaderModule(rig->device, INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .codeSize = bytes, .pCode = code), NULL, &module));
    rig_own(rig, VK_OBJECT_TYPE_SHADER_MODULE, module);
    VkSpecializationInfo constants = {1, &(VkSpecializationMapEntry){0, 0, sizeof constant}, sizeof constant, &constant};
    VkPipeline pipeline;
    CHECK(vkCreateComputePipelines(rig->device, VK_NULL_HANDLE, 1, INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
        .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = COMPUTE, .module = module,
                       .pName = "main", .pSpecializationInfo = &constants), .layout = layout), NULL, &pipeline));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE, pipeline);
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, pipeline, strrchr(name, '/') + 1);
    return pipeline;
}

/* LEVEL: each line of the file that KERNELS names has a path, two counts of workgroups and the
   constant 0. Buffer 0 holds the floats i % 5, buffer 1 the integers i % 7, and buffer 2 results. */
CASE(listed) {
    Rig *rig = open_level(argument(0, 0));
    Resources resources = new_resources(rig);
    uint32_t *results = resources.words + 2 * BUFFER_WORDS, x, y, constant;
    REPEAT(i, BUFFER_WORDS) {
        ((float *)resources.words)[i] = i % 5;
        resources.words[BUFFER_WORDS + i] = i % 7;
    }
    FILE *list = fopen(getenv("KERNELS"), "r");
    REQUIRE(list);
    for (char path[512]; fscanf(list, "%511s %u %u %u", path, &x, &y, &constant) == 4;) {
        memset(results, 0, BUFFER_WORDS * 4);
        VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, load_kernel(rig, path, resources.layout, constant));
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, resources.layout, 0, 1, &resources.set, 0, NULL);
        vkCmdPushConstants(commands, resources.layout, COMPUTE, 0, sizeof resources.addresses, resources.addresses);
        vkCmdDispatch(commands, x, y, 1);
        barrier(commands);
        end(commands);
        run(rig, rig->queues, commands);
        uint64_t hash = 0;
        REPEAT(i, BUFFER_WORDS) hash = (hash * 31 + results[i]) % 1000000000039;
        report(strrchr(path, '/') + 1, hash);
    }
    fclose(list);
    rig_close(rig);
}
