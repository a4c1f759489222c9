#version 450
// The result depends on the order of dispatches.
#include "rig.glsl"

void main() {
    if (is_first()) words[word] = words[word] * 31 + rounds;
}
