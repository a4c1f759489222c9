#version 450
// Reads the same few bytes of a buffer, which each compute unit then has in its own cache.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Source { uvec4 source[]; };
layout(binding = 1) writeonly buffer Sink { uvec4 sink; };
#include "reread.glsl"

void main() { reread(); }
