#version 450
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    atomicAdd(data[gl_LocalInvocationID.x], 3u, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
              gl_SemanticsAcquireRelease);
}
