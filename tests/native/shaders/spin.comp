#version 450
#include "rig.glsl"

void main() {
    if (churn(rounds) == 0 != is_first()) atomicAdd(words[word], 1);
}
