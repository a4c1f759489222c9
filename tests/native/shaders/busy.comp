#version 450
#include "rig.glsl"

// Takes time and touches no memory, so dispatches of it can overlap freely.
void main() {
    if (churn(rounds) == 0) words[word] = 1;
}
