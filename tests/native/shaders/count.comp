#version 450
#include "rig.glsl"

void main() {
    if (is_first()) atomicAdd(words[word], 1);
}
