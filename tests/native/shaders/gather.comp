#version 450
/* Reads every word of its buffer once, and writes none unless they add up to a number that zeros do not. */
layout(local_size_x = 256) in;
layout(binding = 0) buffer Data { uvec4 quads[]; };

void main() {
    uvec4 sum = uvec4(0);
    for (uint i = gl_GlobalInvocationID.x; i < quads.length(); i += gl_NumWorkGroups.x * 256) sum += quads[i];
    if (sum.x + sum.y + sum.z + sum.w == 12345) quads[0] = sum;
}
