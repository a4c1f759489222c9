#version 450
layout(local_size_x = 3) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint group = gl_WorkGroupID.x + gl_NumWorkGroups.x * (gl_WorkGroupID.y + 7u * gl_WorkGroupID.z);
    atomicAdd(data[group % 4096u], gl_LocalInvocationIndex + 1u);
}
