#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
shared uint partial[64];
void main() {
    uint i = gl_LocalInvocationID.x;
    if (gl_WorkGroupID.x % 3u == 1u) return;
    partial[i] = i * gl_WorkGroupID.x;
    for (uint reach = 32u; reach > 0u; reach >>= 1) {
        barrier();
        if (i < reach) partial[i] += partial[i + reach];
    }
    if (i != 0u) return;
    atomicAdd(data[gl_WorkGroupID.x % 4096u], partial[0]);
}
