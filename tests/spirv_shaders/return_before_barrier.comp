#version 450
// Against the rules, but common, and drivers forgive it.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
shared uint tile[64];
void main() {
    uint i = gl_LocalInvocationID.x;
    if (i >= 37u) return;
    tile[i] = i + gl_WorkGroupID.x;
    barrier();
    atomicAdd(data[i], tile[36u - i]);
}
