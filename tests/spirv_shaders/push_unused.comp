#version 450
layout(push_constant) uniform Push { uint never_read[32]; };
layout(binding = 0) buffer Data { uint data[]; };
void main() { atomicAdd(data[0], 1u); }
