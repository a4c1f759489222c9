/* Runs one program through core functions, or through their KHR aliases on Vulkan 1.1. */
#pragma once
#include "rig.h"

#define CALL(rig, name) ((PFN_##name)rig_function(rig, (rig)->api < VK_API_VERSION_1_2 ? #name "KHR" : #name))

static inline Rig *open_spelled(bool aliases) {
    if (!aliases) return rig_open((Options){0});
    return rig_open((Options){
        VK_API_VERSION_1_1,
        .extensions = {"VK_KHR_create_renderpass2", "VK_KHR_copy_commands2", "VK_KHR_synchronization2",
                       "VK_KHR_timeline_semaphore", "VK_KHR_depth_stencil_resolve",
                       "VK_KHR_dynamic_rendering", "VK_KHR_device_group"},
        .chain = INFO(VkPhysicalDeviceTimelineSemaphoreFeatures, PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES,
            INFO(VkPhysicalDeviceSynchronization2Features, PHYSICAL_DEVICE_SYNCHRONIZATION_2_FEATURES,
                INFO(VkPhysicalDeviceDynamicRenderingFeatures, PHYSICAL_DEVICE_DYNAMIC_RENDERING_FEATURES,
                     NULL, VK_TRUE), VK_TRUE), VK_TRUE)});
}
