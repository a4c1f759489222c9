#version 450
// Only the last invocation of workgroup 5 is slow.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    if (gl_WorkGroupID.x != 5u || gl_LocalInvocationID.x != 63u) return;
    uint x = data[0];
    for (int i = 0; i < 60000; i++) { x = x * 1664525u + 1013904223u; x ^= x >> 13; }
    data[1] = x;
}
