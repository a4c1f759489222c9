#version 450
// Removes noise and keeps edges: a mean of the neighbours, weighted by nearness and likeness.
#include "image.glsl"
layout(constant_id = 1) const int RADIUS = 4;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Push { float distance_falloff; float contrast_falloff; };

void main() {
    float centre = source[at(here())], sum = 0.0, weights = 0.0;
    for (int y = -RADIUS; y <= RADIUS; y++) {
        for (int x = -RADIUS; x <= RADIUS; x++) {
            float value = source[at(here() + ivec2(x, y))], contrast = value - centre;
            float weight = exp(-distance_falloff * (x * x + y * y)
                               - contrast_falloff * contrast * contrast);
            sum += weight * value;
            weights += weight;
        }
    }
    target[at(here())] = sum / weights;
}
