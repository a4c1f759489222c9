#version 450
// Reads a buffer. `coherent` keeps each compute unit's own small cache out of the figure.
#include "stream.glsl"
layout(binding = 0) coherent readonly buffer Source { uvec4 source[]; };
layout(binding = 1) writeonly buffer Sink { uvec4 sink; };

void main() {
    uvec4 sum = uvec4(0);
    for (uint turn = 0; turn < TURNS; turn++) sum += source[place(turn)];
    if (sum == uvec4(1)) sink = sum; // almost never, but the compiler must keep the reads
}
