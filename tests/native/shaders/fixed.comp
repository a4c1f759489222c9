#version 450
// Counts in word 0, without push constants.
#define OWN_PUSH
#include "rig.glsl"

void main() {
    if (is_first()) atomicAdd(words[0], 1);
}
