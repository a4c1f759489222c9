#version 450
// Copies a buffer's first half to its second. Some memories move more when writes join the reads.
#include "stream.glsl"
layout(binding = 0) buffer Halves { uvec4 halves[]; };

void main() {
    uvec4 held[TURNS];
    for (uint turn = 0; turn < TURNS; turn++) held[turn] = halves[place(turn)];
    uint second_half = gl_NumWorkGroups.x * TURNS * gl_WorkGroupSize.x;
    for (uint turn = 0; turn < TURNS; turn++) halves[second_half + place(turn)] = held[turn];
}
