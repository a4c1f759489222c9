#version 450
// Darkens an image along its edges, and packs it four 8-bit pixels to an invocation.
#include "image.glsl"
layout(binding = 0) readonly buffer Image { vec4 image[]; };
layout(binding = 1) readonly buffer Edges { vec4 edges[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Push { float strength; };

void main() {
    int index = at(here() * ivec2(4, 1)) / 4;
    target[index] = packUnorm4x8(image[index] * exp(-strength * edges[index]));
}
