#version 450
// The strength of the edge at each pixel.
#include "image.glsl"
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };

void main() {
    vec2 gradient = vec2(0.0);
    for (int y = -1; y <= 1; y++) {
        for (int x = -1; x <= 1; x++) {
            vec2 weight = vec2(x * (2 - abs(y)), y * (2 - abs(x)));
            gradient += weight * source[at(here() + ivec2(x, y))];
        }
    }
    target[at(here())] = length(gradient);
}
