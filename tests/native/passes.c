/* Render passes. Every draw adds 1 to each texel, which is how the draws are counted. */
#include "images.h"
#include "spelling.h"

#define AREA {{0, 0}, {SIDE, SIDE}}
#define FROM_SECONDARIES VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT
#define SUSPENDS VK_RENDERING_SUSPENDING_BIT
#define RESUMES VK_RENDERING_RESUMING_BIT

static Rig *rig;
static uint32_t view_mask;
static VkImage image;
static VkImageView view;
static Buffer arguments;
static const void *more_inheritance;

static void open_canvas(bool aliases, uint32_t views) {
    if (!rig) rig = open_spelled(aliases);
    view_mask = views;
    arguments = new_buffer(rig, 64);
    memcpy(arguments.words, (uint32_t[]){0, 1, 2, /* indirect */ 3, 1, 0, 0, 0}, 32);
    VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
    image = new_image(rig, commands, RGBA, 1);
    VkImageSubresourceRange range = whole(COLOUR);
    vkCmdClearColorImage(commands, image, GENERAL, &(VkClearColorValue){0}, 1, &range);
    barrier(commands);
    end(commands);
    run(rig, rig->queues, commands);
    CHECK(vkCreateImageView(rig->device, INFO(VkImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = image,
        .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY, .format = RGBA, .subresourceRange = range), NULL, &view));
    rig_own(rig, VK_OBJECT_TYPE_IMAGE_VIEW, view);
}

static void close_canvas(void) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
    barrier(commands);
    vkCmdCopyImageToBuffer(commands, image, GENERAL, rig->data.handle, 1,
                           &(VkBufferImageCopy){4, .imageSubresource = {COLOUR, 0, 0, 1}, .imageExtent = {1, 1, 1}});
    barrier(commands);
    end(commands);
    run(rig, rig->queues, commands);
    report("transfers", 2);
    report("dispatches", rig->data.words[0]);
    report("painted", rig->data.words[1] & 0xFF);
    rig_close(rig);
}

static VkPipeline new_painter(VkRenderPass pass, uint32_t subpass) {
    VkPipelineShaderStageCreateInfo stages[2];
    REPEAT(i, 2)
        stages[i] = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .pName = "main",
                          .stage = i ? VK_SHADER_STAGE_FRAGMENT_BIT : VK_SHADER_STAGE_VERTEX_BIT,
                          .module = new_module(rig, i ? "tally.frag" : "cover.vert"));
    const void *rendering = INFO(VkPipelineRenderingCreateInfo, PIPELINE_RENDERING_CREATE_INFO, .viewMask = view_mask,
                                 .colorAttachmentCount = 1, .pColorAttachmentFormats = &(VkFormat){RGBA});
    VkPipeline pipeline;
    CHECK(vkCreateGraphicsPipelines(rig->device, VK_NULL_HANDLE, 1, INFO(VkGraphicsPipelineCreateInfo,
        GRAPHICS_PIPELINE_CREATE_INFO, .pNext = pass ? NULL : rendering, .stageCount = 2, .pStages = stages,
        .pVertexInputState = INFO(VkPipelineVertexInputStateCreateInfo, PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO),
        .pInputAssemblyState = INFO(VkPipelineInputAssemblyStateCreateInfo, PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
                                    .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST),
        .pViewportState = INFO(VkPipelineViewportStateCreateInfo, PIPELINE_VIEWPORT_STATE_CREATE_INFO, NULL, 0,
                               1, &(VkViewport){0, 0, SIDE, SIDE, 0, 1}, 1, &(VkRect2D)AREA),
        .pRasterizationState = INFO(VkPipelineRasterizationStateCreateInfo, PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
                                    .lineWidth = 1),
        .pMultisampleState = INFO(VkPipelineMultisampleStateCreateInfo, PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
                                  .rasterizationSamples = 1),
        .pColorBlendState = INFO(VkPipelineColorBlendStateCreateInfo, PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
            .attachmentCount = 1, .pAttachments = &(VkPipelineColorBlendAttachmentState){
                VK_TRUE, VK_BLEND_FACTOR_ONE, VK_BLEND_FACTOR_ONE, .colorWriteMask = 15}),
        .layout = rig->layout, .renderPass = pass, .subpass = subpass), NULL, &pipeline));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE, pipeline);
    return pipeline;
}

/* Takes the four kinds of draw in turn. */
static void draw(VkCommandBuffer commands, VkPipeline painter, uint32_t times) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, painter);
    vkCmdBindIndexBuffer(commands, arguments.handle, 0, VK_INDEX_TYPE_UINT32);
    REPEAT(i, times) {
        if (i % 4 == 0) vkCmdDraw(commands, 3, 1, 0, 0);
        if (i % 4 == 1) vkCmdDrawIndexed(commands, 3, 1, 0, 0, 0);
        if (i % 4 == 2) vkCmdDrawIndirect(commands, arguments.handle, 12, 1, 0);
        if (i % 4 == 3) vkCmdDrawIndexedIndirect(commands, arguments.handle, 12, 1, 0);
    }
}

static VkCommandBuffer drawing(VkRenderPass pass, VkRenderingFlags flags, VkCommandBufferUsageFlags usage,
                               uint32_t times) {
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, true);
    const void *rendering = INFO(VkCommandBufferInheritanceRenderingInfo, COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
                                 more_inheritance, flags, view_mask, 1, &(VkFormat){RGBA}, .rasterizationSamples = 1);
    CHECK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
        .flags = usage | VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
        .pInheritanceInfo = INFO(VkCommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO,
                                 .pNext = pass ? NULL : rendering, .renderPass = pass, .subpass = !!pass))));
    draw(commands, new_painter(pass, !!pass), times);
    end(commands);
    return commands;
}

/* 2 draws from an ordinary secondary, then 3 twice from a shared one. */
static void draw_from_secondaries(VkCommandBuffer commands, VkRenderPass pass) {
    VkCommandBuffer shared = drawing(pass, 0, SIMULTANEOUS, 3);
    vkCmdExecuteCommands(commands, 3, (VkCommandBuffer[]){drawing(pass, 0, 0, 2), shared, shared});
}

#define ATTACHMENT .format = RGBA, .samples = 1, .initialLayout = GENERAL, .finalLayout = GENERAL
#define DEPENDENCY .srcSubpass = 0, .dstSubpass = 1, \
    .srcStageMask = VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT, .dstStageMask = VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT, \
    .srcAccessMask = VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT, \
    .dstAccessMask = VK_ACCESS_COLOR_ATTACHMENT_READ_BIT | VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT

static VkRenderPass new_pass(int version) {
    VkRenderPass pass;
    VkSubpassDescription one = {.colorAttachmentCount = 1, .pColorAttachments = &(VkAttachmentReference){0, GENERAL}};
    VkSubpassDescription2 two = *INFO(VkSubpassDescription2, SUBPASS_DESCRIPTION_2, .viewMask = view_mask,
        .colorAttachmentCount = 1,
        .pColorAttachments = INFO(VkAttachmentReference2, ATTACHMENT_REFERENCE_2, .layout = GENERAL));
    if (version == 1)
        CHECK(vkCreateRenderPass(rig->device, INFO(VkRenderPassCreateInfo, RENDER_PASS_CREATE_INFO,
            INFO(VkRenderPassMultiviewCreateInfo, RENDER_PASS_MULTIVIEW_CREATE_INFO,
                 .subpassCount = view_mask ? 2 : 0, .pViewMasks = (uint32_t[]){view_mask, view_mask}),
            0, 1, &(VkAttachmentDescription){ATTACHMENT}, 2, (VkSubpassDescription[]){one, one},
            1, &(VkSubpassDependency){DEPENDENCY}), NULL, &pass));
    else
        CHECK(CALL(rig, vkCreateRenderPass2)(rig->device, INFO(VkRenderPassCreateInfo2, RENDER_PASS_CREATE_INFO_2,
            .attachmentCount = 1, INFO(VkAttachmentDescription2, ATTACHMENT_DESCRIPTION_2, ATTACHMENT),
            2, (VkSubpassDescription2[]){two, two},
            1, INFO(VkSubpassDependency2, SUBPASS_DEPENDENCY_2, DEPENDENCY)), NULL, &pass));
    rig_own(rig, VK_OBJECT_TYPE_RENDER_PASS, pass);
    return pass;
}

/* 40 draws, enough to cross a chunk of the layer's queries, then a subpass of secondaries. */
static void record_pass(VkCommandBuffer commands, int version) {
    VkRenderPass pass = new_pass(version);
    VkFramebuffer framebuffer;
    CHECK(vkCreateFramebuffer(rig->device, INFO(VkFramebufferCreateInfo, FRAMEBUFFER_CREATE_INFO,
        NULL, 0, pass, 1, &view, SIDE, SIDE, 1), NULL, &framebuffer));
    rig_own(rig, VK_OBJECT_TYPE_FRAMEBUFFER, framebuffer);
    const VkRenderPassBeginInfo *info = INFO(VkRenderPassBeginInfo, RENDER_PASS_BEGIN_INFO,
                                             .renderPass = pass, .framebuffer = framebuffer, .renderArea = AREA);
    VkSubpassBeginInfo next = *INFO(VkSubpassBeginInfo, SUBPASS_BEGIN_INFO);
    VkSubpassEndInfo done = *INFO(VkSubpassEndInfo, SUBPASS_END_INFO);
    if (version == 1) vkCmdBeginRenderPass(commands, info, next.contents);
    else CALL(rig, vkCmdBeginRenderPass2)(commands, info, &next);
    draw(commands, new_painter(pass, 0), 40);
    next.contents = VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS;
    if (version == 1) vkCmdNextSubpass(commands, next.contents);
    else CALL(rig, vkCmdNextSubpass2)(commands, &next, &done);
    draw_from_secondaries(commands, pass);
    if (version == 1) vkCmdEndRenderPass(commands);
    else CALL(rig, vkCmdEndRenderPass2)(commands, &done);
    barrier(commands);
}

static void begin_rendering(VkCommandBuffer commands, VkRenderingFlags flags) {
    CALL(rig, vkCmdBeginRendering)(commands, INFO(VkRenderingInfo, RENDERING_INFO, .flags = flags,
        .renderArea = AREA, .layerCount = 1, .viewMask = view_mask, .colorAttachmentCount = 1,
        .pColorAttachments = INFO(VkRenderingAttachmentInfo, RENDERING_ATTACHMENT_INFO,
                                  .imageView = view, .imageLayout = GENERAL)));
}

static void render(VkCommandBuffer commands, VkRenderingFlags flags, uint32_t draws) {
    begin_rendering(commands, flags);
    if (flags & FROM_SECONDARIES)
        vkCmdExecuteCommands(commands, 1, (VkCommandBuffer[]){drawing(NULL, flags & ~FROM_SECONDARIES, 0, draws)});
    else draw(commands, new_painter(NULL, 0), draws);
    CALL(rig, vkCmdEndRendering)(commands);
    if (!(flags & SUSPENDS)) barrier(commands);
}

/* ALIASES VIEW_MASK: two runs of passes with 48, 48, 20 and 8 draws, between two dispatches. */
CASE(passes) {
    open_canvas(argument(0, 0), argument(1, 0));
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    record_pass(commands, 1);
    record_pass(commands, 2);
    render(commands, 0, 20);
    begin_rendering(commands, FROM_SECONDARIES);
    draw_from_secondaries(commands, NULL);
    CALL(rig, vkCmdEndRendering)(commands);
    barrier(commands);
    count_up(rig, commands, 0, 1);
    end(commands);
    REPEAT(i, 2) run(rig, rig->queues, commands);
    close_canvas();
}

enum { PLAIN, TWICE_IN_A_BATCH, IN_SECONDARIES, CONTENTS_IN_SECONDARIES };

/* VARIANT: two runs of a pass that is suspended across three buffers with 1, 2 and 3 draws.
   An empty buffer sits in the first gap, and a dispatch at each end. */
CASE(suspended) {
    open_canvas(false, 0);
    long variant = argument(0, PLAIN);
    VkRenderingFlags contents = variant == CONTENTS_IN_SECONDARIES ? FROM_SECONDARIES : 0;
    VkCommandBuffer parts[8];
    REPEAT(i, 4) {
        parts[i] = parts[4 + i] = new_commands(rig, rig->queues->pool, variant == IN_SECONDARIES);
        begin(parts[i], variant == TWICE_IN_A_BATCH ? SIMULTANEOUS : 0);
    }
    count_up(rig, parts[0], 0, 1);
    render(parts[0], contents | SUSPENDS, 1);
    render(parts[2], contents | RESUMES | SUSPENDS, 2);
    render(parts[3], contents | RESUMES, 3);
    count_up(rig, parts[3], 0, 1);
    REPEAT(i, 4) end(parts[i]);
    Batch batch = {parts, variant == TWICE_IN_A_BATCH ? 8 : 4, .fence = new_fence(rig)};
    if (variant == IN_SECONDARIES) {
        VkCommandBuffer primary = begin_new(rig, rig->queues, 0);
        vkCmdExecuteCommands(primary, 4, parts);
        end(primary);
        parts[0] = primary;
        batch.count = 1;
    }
    REPEAT(i, variant == TWICE_IN_A_BATCH ? 1 : 2) {
        submit(rig->queues, batch);
        wait_fence(rig, batch.fence);
    }
    close_canvas();
}

/* Five runs of a pass that clears a corner, then a short kernel, a long one and a short one. */
CASE(kernels_after_a_pass) {
    open_canvas(false, 0);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    begin_rendering(commands, 0);
    draw(commands, new_painter(NULL, 0), 1);
    vkCmdClearAttachments(commands, 1, &(VkClearAttachment){.aspectMask = COLOUR},
                          1, &(VkClearRect){{{8, 8}, {2, 2}}, 0, 1});
    CALL(rig, vkCmdEndRendering)(commands);
    barrier(commands);
    REPEAT(i, 3) {
        bind_kernel(rig, commands, rig->spin, (Push){0, i == 1 ? 15000 : 1});
        vkCmdDispatch(commands, 64, 1, 1);
        barrier(commands);
    }
    end(commands);
    REPEAT(i, 5) run(rig, rig->queues, commands);
    close_canvas();
}

/* Two passes, each of a secondary with 2 draws. The second secondary is to run once for each tile. */
CASE(per_tile_secondary) {
    open_canvas(false, 0);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    render(commands, FROM_SECONDARIES, 2);
    more_inheritance = INFO(VkRenderPassTileShadingCreateInfoQCOM, RENDER_PASS_TILE_SHADING_CREATE_INFO_QCOM,
                            .flags = VK_TILE_SHADING_RENDER_PASS_PER_TILE_EXECUTION_BIT_QCOM);
    render(commands, FROM_SECONDARIES, 2);
    end(commands);
    run(rig, rig->queues, commands);
    close_canvas();
}

static void begin_condition(VkCommandBuffer commands, VkBuffer predicate, bool inverted) {
    FN(rig, vkCmdBeginConditionalRenderingEXT)(commands, INFO(VkConditionalRenderingBeginInfoEXT,
        CONDITIONAL_RENDERING_BEGIN_INFO_EXT, .buffer = predicate,
        .flags = inverted ? VK_CONDITIONAL_RENDERING_INVERTED_BIT_EXT : 0));
}

/* One recording runs three times, and its condition holds only in the second. It has a dispatch of 1
   workgroup that always runs, two of 2 under the condition and one of 3 under its opposite. Then comes
   a pass with one draw that always runs, and two under the condition. */
CASE(conditions) {
    rig = rig_open((Options){.extensions = {"VK_EXT_conditional_rendering"},
        .chain = INFO(VkPhysicalDeviceConditionalRenderingFeaturesEXT,
                      PHYSICAL_DEVICE_CONDITIONAL_RENDERING_FEATURES_EXT, .conditionalRendering = VK_TRUE)});
    open_canvas(false, 0);
    Buffer predicate = new_buffer_for(rig, 4, VK_BUFFER_USAGE_CONDITIONAL_RENDERING_BIT_EXT);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    REPEAT(inverted, 2) {
        begin_condition(commands, predicate.handle, inverted);
        REPEAT(i, 2 - inverted) vkCmdDispatch(commands, 2 + inverted, 1, 1), barrier(commands);
        FN(rig, vkCmdEndConditionalRenderingEXT)(commands);
    }
    VkPipeline painter = new_painter(NULL, 0);
    begin_rendering(commands, 0);
    draw(commands, painter, 1);
    begin_condition(commands, predicate.handle, false);
    draw(commands, painter, 2);
    FN(rig, vkCmdEndConditionalRenderingEXT)(commands);
    CALL(rig, vkCmdEndRendering)(commands);
    barrier(commands);
    end(commands);
    REPEAT(i, 3) predicate.words[0] = i == 1, run(rig, rig->queues, commands);
    close_canvas();
}
