#version 450
layout(local_size_x = 8) in;
struct Range { uvec3 low; uint high; };
layout(push_constant) uniform Push {
    layout(offset = 16) Range ranges[2];
    layout(row_major) mat4x2 view;
    mat2 turn;
    uvec4 last;
} push;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    Range range = push.ranges[gl_LocalInvocationID.x & 1u];
    uint bits = floatBitsToUint(push.view[3][1]) ^ floatBitsToUint(push.turn[1][0]);
    atomicAdd(data[gl_LocalInvocationID.x], range.low.y + range.high + bits + push.last.w);
}
