#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Push { uint words, rounds; uvec2 first; int salt; float scale; };

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < words; i += gl_NumWorkGroups.x * 64) {
        uint state = source[first.x + i] + i + uint(salt * scale);
        for (uint round = 0; round <= rounds; round++) state = (state ^ state >> 15) * 0x2C1B3C6Du;
        target[first.y + i] = state;
    }
}
