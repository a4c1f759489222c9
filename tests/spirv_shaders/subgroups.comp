#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint total = subgroupAdd(gl_LocalInvocationID.x);
    if (subgroupElect()) atomicAdd(data[gl_SubgroupID], total);
}
