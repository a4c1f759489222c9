#version 450
layout(local_size_x = 16, local_size_y = 2) in;
layout(binding = 0) buffer Data { uint data[]; };
uint scramble(uint x) { return x * 1664525u + 1013904223u; }
void main() { atomicAdd(data[gl_GlobalInvocationID.x % 4096u], scramble(gl_GlobalInvocationID.y)); }
