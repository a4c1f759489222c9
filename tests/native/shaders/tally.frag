#version 450
// Blended by addition, so that each texel counts the draws.
layout(location = 0) out vec4 colour;

void main() { colour = vec4(1.0 / 255); }
