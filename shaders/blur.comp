#version 450
// One direction of a Gaussian blur.
#include "image.glsl"
layout(constant_id = 1) const int RADIUS = 8;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Push { ivec2 direction; float falloff; };

void main() {
    float sum = 0.0, weights = 0.0;
    for (int offset = -RADIUS; offset <= RADIUS; offset++) {
        float weight = exp(-falloff * offset * offset);
        sum += weight * source[at(here() + offset * direction)];
        weights += weight;
    }
    target[at(here())] = sum / weights;
}
