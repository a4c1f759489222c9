#version 450
// Shared memory, barriers and early returns, with a result from most invocations.
#include "rig.glsl"

shared uint partial[32];

void main() {
    if (gl_WorkGroupID.x % 7 == 3) return;
    uint lane = gl_LocalInvocationIndex, place = word + gl_GlobalInvocationID.x;
    partial[lane] = churn(rounds + gl_WorkGroupID.x) + words[place];
    barrier();
    if (lane % 5 == 0) return;
    words[place] = partial[31 - lane] ^ partial[0];
}
