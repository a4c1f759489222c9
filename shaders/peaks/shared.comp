#version 450
// Reads shared memory.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Noise { uvec4 noise[]; };
layout(binding = 1) writeonly buffer Sink { uvec4 sink; };
shared uvec4 source[640];
#include "reread.glsl"

void main() {
    for (uint at = gl_LocalInvocationID.x; at < source.length(); at += 128) source[at] = noise[at];
    barrier();
    reread();
}
