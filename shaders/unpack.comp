#version 450
// Turns 8-bit pixels into floats.
#include "image.glsl"
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };

void main() {
    int index = at(here());
    target[index] = unpackUnorm4x8(source[index / 4])[index % 4];
}
