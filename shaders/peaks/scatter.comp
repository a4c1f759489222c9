#version 450
// Fills a buffer with noise, which no memory can compress or map to a shared page of zeros.
#include "stream.glsl"
layout(binding = 0) writeonly buffer Target { uvec4 target[]; };

void main() {
    for (uint turn = 0; turn < TURNS; turn++) {
        uvec4 noise = (4 * place(turn) + uvec4(1, 2, 3, 4)) * 0x9E3779B1u;
        target[place(turn)] = (noise ^ noise >> 15) * 0x85EBCA77u;
    }
}
