#version 450
// Keeps 96 values alive through a loop.
#include "rig.glsl"

void main() {
    uvec4 v[24];
#define EIGHT(STEP, i) STEP(i) STEP(i + 1) STEP(i + 2) STEP(i + 3) STEP(i + 4) STEP(i + 5) STEP(i + 6) STEP(i + 7)
#define ALL(STEP) EIGHT(STEP, 0) EIGHT(STEP, 8) EIGHT(STEP, 16)
#define LOAD(i) v[i] = uvec4(words[at++], words[at++], words[at++], words[at++]);
#define MIX(i) v[i] = v[i].yzwx * v[(i + 7) % 24] + round;
#define SUM(i) sum ^= v[i];
    uint at = 64 + gl_LocalInvocationIndex * 96;
    uvec4 sum = uvec4(0);
    ALL(LOAD)
    for (uint round = 0; round < rounds; round++) { ALL(MIX) }
    ALL(SUM)
    words[32 + gl_LocalInvocationIndex] = sum.x + sum.y + sum.z + sum.w;
    if (is_first()) atomicAdd(words[word], 1);
}
