#version 450
#include "rig.glsl"

// Its counts take a wide slot. The driver drops the branches, and so compiles it quickly.
layout(constant_id = 0) const bool BRANCHES = false;
#define FOUR(code) code code code code

void main() {
    if (BRANCHES) {
        FOUR(FOUR(FOUR(FOUR(FOUR(if (rounds == 7) return;)))))
    }
    if (churn(rounds) == 0 != is_first()) atomicAdd(words[word], 1);
}
