/* Kernels of particular shapes, for shader timing and the compiler's statistics. */
#include "rig.h"

/* GROUPS_X GROUPS_Y ROUNDS DISPATCHES BARRIERS RUNS. Returns the rig, still open. */
static Rig *launch(const char *shader) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, new_kernel(rig, shader), (Push){0, argument(2, 1)});
    REPEAT(i, argument(3, 1)) {
        vkCmdDispatch(commands, argument(0, 1), argument(1, 1), 1);
        if (argument(4, 1)) barrier(commands);
    }
    barrier(commands);
    end(commands);
    REPEAT(i, argument(5, 1)) run(rig, rig->queues, commands);
    return rig;
}

CASE(spin) { rig_finish(launch("spin.comp")); }
CASE(straggler) { rig_finish(launch("straggler.comp")); }
CASE(heavy) { rig_finish(launch("heavy.comp")); }

/* DISPATCHES DISTINCT: the work of a buffer's dispatches comes round again after so many. */
CASE(branching) {
    Rig *rig = rig_open((Options){0});
    VkPipeline kernel = new_kernel(rig, "branching.comp");
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, argument(0, 1)) {
        bind_kernel(rig, commands, kernel, (Push){0, i % argument(1, 1)});
        vkCmdDispatch(commands, 1, 1, 1);
    }
    barrier(commands);
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}

CASE(reduce) {
    Rig *rig = launch("reduce.comp");
    uint32_t checksum = 0;
    REPEAT(i, RIG_WORDS) checksum = checksum * 31 + rig->data.words[i];
    report("checksum", checksum);
    report("dispatches", argument(3, 1) * argument(5, 1));
    rig_close(rig);
}

/* A kernel whose push constants fill the device's room runs on each side of one that has none.
   The values are pushed only once, so they must outlast whatever the layer pushes. */
CASE(full_push_constants) {
    Rig *rig = rig_open((Options){0});
    uint32_t bytes = rig->properties.limits.maxPushConstantsSize < 256 ? 128 : 256, values[64];
    REPEAT(i, 64) values[i] = i + 1 == bytes / 4 ? 7 : 1000;
    VkPipelineLayout layouts[] = {new_layout(rig, bytes), new_layout(rig, 0)};
    VkPipeline kernels[] = {
        new_pipeline(rig, new_module(rig, bytes == 128 ? "last_of_128.comp" : "last_of_256.comp"), "main", layouts[0]),
        new_pipeline(rig, new_module(rig, "fixed.comp"), "main", layouts[1])};
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdPushConstants(commands, layouts[0], VK_SHADER_STAGE_COMPUTE_BIT, 0, bytes, values);
    REPEAT(i, 3) {
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernels[i % 2]);
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layouts[i % 2], 0, 1, &rig->set, 0, NULL);
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
    end(commands);
    run(rig, rig->queues, commands);
    REQUIRE(rig->data.words[1] == 14);
    report("dispatches", 2);
    rig_finish(rig);
}
